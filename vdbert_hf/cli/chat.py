"""Talk about a picture: a question a line. /new forgets the history, and /quit or the end of input leaves."""

import argparse
import sys
from collections.abc import Iterator

from transformers import pipeline

from .checkpoints import load_checkpoint


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="vdbert chat", description=__doc__)
    parser.add_argument("--model", required=True, metavar="ID_OR_DIR")
    parser.add_argument("image", nargs="?", metavar="IMAGE", help="a text-only model takes none")
    parser.add_argument("--caption", help="VisDial's models are trained with one, and answer better with it")
    return parser.parse_args(argv)


def run(args: argparse.Namespace) -> Iterator[str]:
    model, processor = load_checkpoint(args.model)
    model.config.check_head("mlm")
    pipe = pipeline("visual-dialog", model=model, processor=processor)
    regions = pipe.regions(args.image)
    history: list[tuple[str, str]] = []
    for question in _lines():
        if question == "/quit":
            return
        if question == "/new":
            history.clear()
            continue
        try:
            [written] = pipe(image=regions, question=question, caption=args.caption, history=history)
        except ValueError as error:
            print(error, file=sys.stderr)
        else:
            history.append((question, written["answer"]))
            yield written["answer"]


def _lines() -> Iterator[str]:
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        if line.strip():
            yield line.strip()
