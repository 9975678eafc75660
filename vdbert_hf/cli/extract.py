"""Extract the regions of a folder of pictures into one HDF5 store. Running a killed command again resumes it."""

import argparse
from contextlib import suppress
from pathlib import Path

import torch
from accelerate import PartialState

from ..regions.extraction import Extraction
from ..regions.extractors import DEFAULT_EXTRACTOR, Identity, load_extractor
from ..regions.hdf5 import Hdf5File
from ..regions.pictures import list_pictures


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="vdbert extract", description=__doc__)
    parser.add_argument("images", type=Path, metavar="IMAGES_DIR")
    parser.add_argument("--output", required=True, type=Path, metavar="FILE.h5")
    parser.add_argument(
        "--extractor",
        default=DEFAULT_EXTRACTOR,
        metavar="NAME",
        help="grid (the default), detr, faster_rcnn, patches or a Hub id, with any settings: detr,size=800",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an output that holds other regions")
    parser.add_argument("--use_cpu", action="store_true")
    return parser.parse_args(argv)


def run(args: argparse.Namespace) -> str | None:
    pictures = {path.relative_to(args.images).as_posix(): path for path in list_pictures(args.images)}
    if not pictures:
        raise ValueError(f"There are no pictures in {args.images}.")
    state = PartialState(cpu=args.use_cpu or not torch.accelerator.is_available())
    extractor = load_extractor(args.extractor, state.device)
    if args.output.is_dir():
        raise ValueError(f"{args.output} is a folder; the output is one file.")
    if args.output.exists() and not args.overwrite and not _is_outgrown(args.output, set(pictures), extractor.identity):
        raise ValueError(f"{args.output} holds something else. Choose another output, or pass --overwrite.")

    job = Extraction(pictures, extractor, args.output)
    job.work(state.process_index, state.num_processes)
    state.wait_for_everyone()
    if not state.is_main_process:
        return None
    errors = job.errors()
    job.finish()
    summary = f"{args.output} has the regions of {len(pictures) - len(errors):,} pictures."
    if errors:
        print(*errors.values(), sep="\n")
        raise ValueError(f"{len(errors):,} picture(s) are unreadable. {summary if len(errors) < len(pictures) else ''}")
    return summary


def _is_outgrown(path: Path, names: set[str], extractor: Identity) -> bool:
    """Whether the file is a store that the new one will cover, so that replacing it loses nothing."""
    with suppress(ValueError):
        store = Hdf5File(path)
        return store.extractor == extractor and set(store.names) <= names
    return False
