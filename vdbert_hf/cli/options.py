"""Flags and checks that several commands share."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path

from ..ranking.predictions import Predictions, write_predictions


def add_picture_flags(parser: argparse.ArgumentParser) -> argparse._MutuallyExclusiveGroup:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--regions", nargs="+", metavar="FILE", help="region files")
    group.add_argument("--images", metavar="DIR", help="the pictures' folder; regions are extracted once and cached")
    return group


def add_output_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", required=True, metavar="FILE", help="where to write ranks and scores")
    parser.add_argument("--submission", metavar="FILE", help="where to write the ranks alone, for the challenge")


def check_outputs(args: argparse.Namespace, inputs: Iterable[str]) -> None:
    """Refuse, before any long work, an output that cannot be written or that would replace another file in use."""
    taken = {Path(path).resolve() for path in inputs}
    for output in filter(None, (args.output, args.submission)):
        path = Path(output).resolve()
        if path in taken:
            raise ValueError(f"{output} is given twice, and writing it would lose data. Choose another output.")
        folder = next(parent for parent in path.parents if parent.exists())
        if path.is_dir() or not folder.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
            raise ValueError(f"Cannot write the file {output}.")
        taken.add(path)


def write_outputs(args: argparse.Namespace, predictions: Predictions) -> str:
    write_predictions(args.output, predictions)
    if args.submission:
        write_predictions(args.submission, predictions, submission=True)
    return f"Wrote {len(predictions):,} rounds to {' and '.join(filter(None, (args.output, args.submission)))}."
