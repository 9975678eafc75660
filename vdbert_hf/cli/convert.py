"""Convert a checkpoint of the original code (salesforce/VD-BERT). Only weights are loaded from it."""

import argparse
from typing import get_args

from ..conversion import convert_original
from ..model.processor import History
from .checkpoints import holds_model, load_config, saving_into


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="vdbert convert", description=__doc__)
    parser.add_argument("original", metavar="ORIGINAL.bin")
    parser.add_argument("--bert", required=True, metavar="ID_OR_DIR", help="the BERT that it was built on")
    parser.add_argument("--output_dir", required=True, metavar="DIR")
    parser.add_argument("--history", choices=get_args(History), default="all", help="the mode that it was trained with")
    parser.add_argument("--overwrite_output_dir", action="store_true", help="replace a model that is there")
    return parser.parse_args(argv)


def run(args: argparse.Namespace) -> str:
    if holds_model(args.output_dir) and not args.overwrite_output_dir:
        raise ValueError(f"{args.output_dir} holds a model. Choose another folder, or pass --overwrite_output_dir.")
    load_config(args.bert)
    model, processor = convert_original(args.original, args.bert, args.history)
    with saving_into(args.output_dir) as folder:
        model.save_pretrained(folder)
        processor.save_pretrained(str(folder))
    return f"Saved the model to {args.output_dir}."
