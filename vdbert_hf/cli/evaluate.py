"""Score predictions, or a submission, with the official VisDial metrics."""

import argparse
import json
from typing import Any

from ..common.cycles import without_cycle_collection
from ..common.files import located
from ..data.builder import load_visdial
from ..data.rounds import Rounds
from ..ranking.metrics import METRICS, report
from ..ranking.predictions import read_predictions
from ..results import match_labels


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="vdbert evaluate", description=__doc__)
    parser.add_argument("predictions", metavar="PREDICTIONS")
    parser.add_argument("--dialogs", required=True, metavar="FILE")
    parser.add_argument("--dense", metavar="FILE", help="relevance labels, for NDCG")
    parser.add_argument("--json", action="store_true", help="print one JSON object in place of tables")
    return parser.parse_args(argv)


@without_cycle_collection()
def run(args: argparse.Namespace) -> str:
    predictions = read_predictions(args.predictions)
    rounds = Rounds(load_visdial(args.dialogs, args.dense))
    with located(args.predictions):
        matched = match_labels(predictions, rounds)
    results = report(matched)
    return json.dumps(results) if args.json else _tables(results)


def _tables(results: dict[str, Any]) -> str:
    names = [name for name in METRICS if name in results]
    lines = [f"{'metric':8}{'value':>9}{'95% interval':>22}{'chance':>10}"]
    for name in names:
        interval = "{:.4f} to {:.4f}".format(*results["intervals"][name])
        lines.append(f"{name:8}{results[name]:9.4f}{interval:>22}{results['chance'][name]:10.4f}")

    lines += ["", f"{'round':8}{'count':>9}" + "".join(f"{name:>9}" for name in names)]
    for round_id, row in results["by_round"].items():
        cells = "".join(f"{row[name]:9.4f}" if name in row else f"{'-':>9}" for name in names)
        lines.append(f"{round_id:<8}{row['rounds']:9}{cells}")

    lines += ["", f"{results['rounds']:,} rounds with a true answer, {results['dense_rounds']:,} with relevance."]
    if left_out := results["dense_rounds_without_relevant_option"]:
        lines.append(f"NDCG leaves out {left_out:,} more, where no option is relevant.")
    return "\n".join(lines)
