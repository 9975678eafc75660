"""Fetch VisDial's dialogs, its dense labels and, if asked, its photos."""

import argparse
from pathlib import Path

from ..data.download import download_visdial


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="vdbert download", description=__doc__)
    parser.add_argument(
        "splits", nargs="+", choices=("train", "val", "test"), metavar="SPLIT", help="train, val or test"
    )
    parser.add_argument("--output_dir", required=True, type=Path, metavar="DIR")
    parser.add_argument("--version", choices=("1.0", "0.9"), default="1.0")
    parser.add_argument("--images", action="store_true", help="the photos too; those of train are COCO's, and large")
    return parser.parse_args(argv)


def run(args: argparse.Namespace) -> str:
    return "\n".join(map(str, download_visdial(args.splits, args.output_dir, args.version, args.images)))
