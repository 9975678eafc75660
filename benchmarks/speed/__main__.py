"""Time every job beside its baseline, in one run, and print the tables of docs/performance.md.

    python -m benchmarks.speed val.json [PART ...]

It needs the `benchmarks` extra, about 20 GB of memory and 3 GB of temporary files.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from datasets import disable_progress_bars
from transformers.utils import logging

from . import epochs, files, inference, ranking, training
from .bench import Bench

PARTS = {
    "ranking": ranking.hundred_options,
    "lists": ranking.lists,
    "small": ranking.small_cases,
    "interfaces": inference.interfaces,
    "generation": inference.generation,
    "steps": training.steps,
    "dense": training.dense_steps,
    "epochs": epochs.hours,
    "loading": files.loading,
    "evaluation": files.evaluation,
    "scaling": files.scaling,
    "start_up": files.start_up,
}
# A CPU would take hours for the first two, and a GPU has no part in the rest.
LEFT_OUT = {"cpu": ("lists", "epochs"), "cuda": ("loading", "evaluation", "scaling", "start_up")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dialogs", type=Path, help="a VisDial file with 100 options a round")
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"by default those that suit the device, of: {' '.join(PARTS)}"
    )
    parser.add_argument("--device", choices=LEFT_OUT, default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--bert", default="google-bert/bert-base-uncased")
    parser.add_argument("--small_bert", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--rounds", type=int, default=20, help="how many rounds are ranked")
    parser.add_argument("--repeats", type=int, default=3, help="how often longer jobs are run")
    parser.add_argument("--scale", type=float, default=1, help="the size of made-up files, as a share of VisDial's")
    parser.add_argument("--seed", type=int, default=0, help="draws the rounds")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    disable_progress_bars()

    hardware = torch.cuda.get_device_name() if args.device == "cuda" else f"{torch.get_num_threads()} CPU threads"
    print(f"{args.bert}, {hardware}, torch {torch.__version__}")
    for name in args.parts or [part for part in PARTS if part not in LEFT_OUT[args.device]]:
        with tempfile.TemporaryDirectory() as folder:
            header, *rows = PARTS[name](Bench(args, Path(folder)))
        lines = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
        print(f"\n## {name}\n", *lines, sep="\n", flush=True)


main()
