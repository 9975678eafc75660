"""Rank the options of every round that has some, or mined options for dialogs that have none."""

import argparse
import sys
import tempfile
from typing import get_args

from ..data.builder import load_visdial
from ..data.rounds import Rounds
from ..model.config import Scoring
from ..results import collect_predictions
from ..training.arguments import VDBertTrainingArguments
from ..training.trainer import VDBertTrainer
from .checkpoints import load_checkpoint
from .options import add_output_flags, add_picture_flags, check_outputs, write_outputs


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="vdbert predict", description=__doc__)
    parser.add_argument("--model", required=True, metavar="ID_OR_DIR")
    parser.add_argument("--dialogs", required=True, metavar="FILE")
    add_output_flags(parser)
    add_picture_flags(parser)
    parser.add_argument("--scoring", choices=get_args(Scoring), help="by default, as suits the model's last stage")
    parser.add_argument("--dtype", choices=("float32", "bfloat16", "float16", "int8"), default="float32")
    parser.add_argument("--batch_size", type=int, default=16, help="rounds at a time on each device")
    parser.add_argument("--use_cpu", action="store_true")
    return parser.parse_args(argv)


def run(args: argparse.Namespace) -> str | None:
    check_outputs(args, [args.dialogs, *(args.regions or [])])
    rounds = Rounds(load_visdial(args.dialogs))
    model, processor = load_checkpoint(args.model, dtype=args.dtype)
    model.config.choose_scoring(args.scoring)
    with tempfile.TemporaryDirectory() as unused:
        settings = VDBertTrainingArguments(
            unused,
            scoring=args.scoring,
            use_cpu=args.use_cpu or args.dtype == "int8",
            per_device_eval_batch_size=args.batch_size,
            disable_tqdm=False,
        )
        trainer = VDBertTrainer(model, settings, processing_class=processor, regions=args.regions, images=args.images)
        scores = trainer.predict(rounds).predictions
    if processor.cuts:
        print("Cut to the limits:", ", ".join(f"{kind} ({n:,})" for kind, n in processor.cuts.items()), file=sys.stderr)
    return write_outputs(args, collect_predictions(rounds, scores)) if trainer.is_world_process_zero() else None
