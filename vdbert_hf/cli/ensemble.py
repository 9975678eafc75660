"""Combine several models' predictions for the same rounds."""

import argparse

from ..ranking.ensembles import METHODS, TwoStep, ensemble
from ..ranking.predictions import read_predictions
from .options import add_output_flags, check_outputs, write_outputs

_CUTOFFS = {
    "agreed_top": "the head takes options that all MRR models rank this high",
    "first_top": "and those that any of them ranks this high",
    "near_top": "and those that any ranks this high, if the NDCG model agrees",
    "ndcg_top": "by ranking them this high",
    "ndcg_weight": "the weight of the NDCG model's rank after the head",
}


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="vdbert ensemble", description=__doc__)
    parser.add_argument("predictions", nargs="+", metavar="PREDICTIONS")
    add_output_flags(parser)
    parser.add_argument(
        "--method",
        choices=METHODS,
        default="softmax",
        help="summed softmax (the paper's), mean rank, or two-step, whose last file is the NDCG-trained model's",
    )
    group = parser.add_argument_group("cut-offs of two_step")
    for name, default in TwoStep._field_defaults.items():
        group.add_argument(f"--{name}", type=type(default), default=default, help=f"{_CUTOFFS[name]} ({default:g})")
    return parser.parse_args(argv)


def run(args: argparse.Namespace) -> str:
    check_outputs(args, args.predictions)
    members = [(path, read_predictions(path)) for path in args.predictions]
    cutoffs = TwoStep(*(getattr(args, name) for name in TwoStep._fields))
    return write_outputs(args, ensemble(members, args.method, cutoffs))
