"""Each dialog's regions, from feature files or from its picture."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import h5py
from tqdm.auto import tqdm

from ..common.files import FilePath, Picture
from .extraction import extract_cached
from .extractors import Extractor, Identity, Regions
from .file import RegionFile
from .hdf5 import Hdf5File
from .pictures import PictureIndex, list_pictures
from .tsv import TsvFile


def open_region_file(path: FilePath) -> RegionFile:
    return Hdf5File(path) if h5py.is_hdf5(path) else TsvFile(path)


class RegionSource:
    """Maps a dialog's (`image`, `image_id`) to its regions.

    Building one reads them all once, so that missing or damaged ones are refused before any long work.
    """

    def __init__(self, places: dict[Picture, tuple[RegionFile, int]]) -> None:
        self._places = places
        self.feature_size, self.fields, self.extractor = _kind(next(file for file, _ in places.values()))
        rows = sorted(set(places.values()), key=lambda place: (place[0].path, place[1]))
        progress = tqdm(rows, "Checking regions", unit="picture", delay=2)
        self.most_regions = max(len(file[row]["features"]) for file, row in progress)

    def __getitem__(self, picture: Picture) -> Regions:
        file, row = self._places[picture]
        return file[row]

    @classmethod
    def from_files(cls, pictures: Iterable[Picture], paths: FilePath | Sequence[FilePath]) -> "RegionSource":
        files = [open_region_file(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        for file in files[1:]:
            if _kind(file) != _kind(files[0]):
                raise ValueError(f"{files[0].path} and {file.path} hold different kinds of regions.")
        rows = [(file, row) for file in files for row in range(len(file.names))]
        index = PictureIndex(name for file in files for name in file.names)
        places = {}
        for picture in dict.fromkeys(pictures):
            if (place := index.find(*picture)) is None:
                raise ValueError(f"{', '.join(file.path for file in files)}: no regions for {_name(picture)}.")
            places[picture] = rows[place]
        return cls(places)

    @classmethod
    def from_pictures(
        cls, pictures: Iterable[Picture], folder: FilePath | None, extractor: Extractor
    ) -> "RegionSource":
        """A picture is taken from where its dialog says, or else looked for in `folder`."""
        listed = [] if folder is None else list_pictures(folder)
        index = PictureIndex(path.relative_to(folder or "").as_posix() for path in listed)
        paths = {}
        for picture in dict.fromkeys(pictures):
            if picture[0] is not None and Path(picture[0]).is_file():
                paths[picture] = Path(picture[0])
            elif (place := index.find(*picture)) is not None:
                paths[picture] = listed[place]
            else:
                where = "; give the pictures' folder with --images" if folder is None else f" in {folder}"
                raise ValueError(f"Found no picture for {_name(picture)}{where}.")
        rows = {path: row for row, path in enumerate(sorted(set(paths.values())))}
        store = extract_cached(list(rows), extractor)
        return cls({picture: (store, rows[path]) for picture, path in paths.items()})


def _kind(file: RegionFile) -> tuple[int, list[str], Identity | None]:
    return file.feature_size, file.fields, file.extractor


def _name(picture: Picture) -> str:
    image, image_id = picture
    return image or ("a dialog that has neither image nor image_id" if image_id is None else f"image {image_id}")
