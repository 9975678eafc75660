"""Write dialog files as a Parquet dataset with a card, which plain `datasets.load_dataset` reads."""

import argparse

from ..data.export import export_parquet

_SPLITS = ("train", "validation", "test")


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="vdbert export", description=__doc__)
    parser.add_argument("--output_dir", required=True, metavar="DIR")
    for split in _SPLITS:
        parser.add_argument(f"--{split}", metavar="FILE", help="that split's dialogs")
        parser.add_argument(f"--{split}_dense", metavar="FILE", help="their relevance labels")
    args = parser.parse_args(argv)
    files = {split: (getattr(args, split), getattr(args, f"{split}_dense")) for split in _SPLITS}
    args.splits = {split: pair for split, pair in files.items() if any(pair)}
    if not args.splits or not all(dialogs for dialogs, _ in args.splits.values()):
        parser.error("give the dialogs of --train, --validation or --test, and those of each dense file")
    return args


def run(args: argparse.Namespace) -> str:
    export_parquet(args.splits, args.output_dir)
    return f"Wrote {' and '.join(args.splits)} to {args.output_dir}."
