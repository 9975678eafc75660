"""Fetching VisDial from the addresses that public code names. No checksums are published for them."""

import shutil
import zipfile
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from aiohttp import ClientError
from datasets import DownloadConfig, DownloadManager

from ..common.files import read_json_values

_DROPBOX = "https://www.dropbox.com/s/{}?dl=1".format
_COCO = "http://images.cocodataset.org/zips/{}2014.zip".format
_OLD = "https://s3.amazonaws.com/visual-dialog/v0.9/visdial_0.9_{}.zip".format

# Version and split: the addresses of its dialogs and labels, and those of its photos.
ADDRESSES = {
    ("1.0", "train"): (
        [
            _DROPBOX("ix8keeudqrd8hn8/visdial_1.0_train.zip"),
            _DROPBOX("1ajjfpepzyt3q4m/visdial_1.0_train_dense_sample.json"),
        ],
        [_COCO("train"), _COCO("val")],
    ),
    ("1.0", "val"): (
        [
            _DROPBOX("ibs3a0zhw74zisc/visdial_1.0_val.zip"),
            _DROPBOX("3knyk09ko4xekmc/visdial_1.0_val_dense_annotations.json"),
        ],
        [_DROPBOX("twmtutniktom7tu/VisualDialog_val2018.zip")],
    ),
    ("1.0", "test"): (
        [_DROPBOX("o7mucbre2zm7i5n/visdial_1.0_test.zip")],
        [_DROPBOX("mwlrg31hx0430mt/VisualDialog_test2018.zip")],
    ),
    ("0.9", "train"): ([_OLD("train")], [_COCO("train")]),
    ("0.9", "val"): ([_OLD("val")], [_COCO("val")]),
}


def download_visdial(splits: list[str], folder: Path, version: str = "1.0", images: bool = False) -> list[Path]:
    """Put the splits' JSON files into `folder`, and their photos under `folder/images`. What is there is kept."""
    if unknown := [split for split in splits if (version, split) not in ADDRESSES]:
        raise ValueError(f"VisDial v{version} has no split {unknown[0]}.")
    wanted: dict[str, Path] = {}
    for split in splits:
        texts, photos = ADDRESSES[version, split]
        wanted |= {url: folder / f"{_name(url).stem}.json" for url in texts}
        wanted |= {url: folder / "images" / _name(url).stem for url in photos if images}
    for url, target in wanted.items():
        if not target.exists():
            _fetch(url, target, folder / ".downloads")
    return list(wanted.values())


def _name(url: str) -> PurePosixPath:
    return PurePosixPath(PurePosixPath(urlsplit(url).path).name)


def _fetch(url: str, target: Path, scratch: Path) -> None:
    try:
        path = Path(DownloadManager(download_config=DownloadConfig(cache_dir=scratch)).download(url))
        if _name(url).suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                archive.extractall(path := scratch / "unpacked")  # It keeps every member inside this folder.
            if target.suffix == ".json":
                path = next(path.rglob(target.name), path / target.name)
        if target.suffix == ".json":
            read_json_values(path)  # A dead link often answers with a page instead of an error.
        target.parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)
    except (OSError, ValueError, zipfile.BadZipFile, ClientError) as error:
        raise ValueError(
            f"Could not fetch {url} ({type(error).__name__}). Get {_name(url)} by hand, through "
            f"https://visualdialog.org/data, save or unpack it as {target}, and run this again."
        ) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
