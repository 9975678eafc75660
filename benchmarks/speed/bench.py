"""What the parts share: real rounds, models and the clock."""

import argparse
import contextlib
import copy
import io
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch
from accelerate.state import AcceleratorState
from transformers import pipeline

from vdbert_hf import Rounds, VDBertForVisualDialog, VDBertProcessor, cli, load_visdial
from vdbert_hf.data.rounds import Round

from . import made_up

Table = Iterator[list[str]]  # The header, then the rows.
Jobs = Mapping[Hashable, Callable[[], object]]
DTYPES = ("float32", "bfloat16")


class Bench:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder, self.regions = args, folder, made_up.regions()
        self.device, self.use_cpu = args.device, args.device == "cpu"
        self.rounds = list(Rounds(load_visdial(args.dialogs)))
        self.processor = VDBertProcessor.from_bert(args.bert)

    def sample(self, count: int) -> list[Round]:
        return random.Random(self.args.seed).sample(self.rounds, count)

    def request(self, round: Round) -> dict[str, Any]:
        return {"image": self.regions, "question": round.question, "caption": round.caption, "history": round.history}

    def encode(self, round: Round) -> Any:
        texts = {"caption": round.caption, "history": round.history, "options": round.options}
        return self.processor(round.question, regions=self.regions, **texts)

    def model(self, attention: str, dtype: str = "float32", bert: str | None = None) -> VDBertForVisualDialog:
        model = copy.deepcopy(_from_bert(bert or self.args.bert))
        model.config.ranking_attention = attention
        return model.quantize() if dtype == "int8" else model.to(self.device, getattr(torch, dtype))

    def pipeline(self, model: VDBertForVisualDialog, **settings: Any) -> Any:
        return pipeline("visual-dialog", model=model, processor=self.processor, device=self.device, **settings)


_from_bert = cache(VDBertForVisualDialog.from_bert)


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def interleave(trials: Iterable[Jobs], warm_up: Jobs | None = None) -> dict[Hashable, list[float]]:
    """Each job's seconds in each trial. The jobs take turns, so that a slow spell of the machine hits them alike."""
    for job in (warm_up or {}).values():
        job()
    times = defaultdict(list)
    for jobs in trials:
        for name, job in jobs.items():
            times[name].append(seconds(job))
    return dict(times)


def speed_up(baseline: list[float], ours: list[float]) -> str:
    """The median of the trials' ratios, and their range."""
    ratios = [theirs / own for theirs, own in zip(baseline, ours, strict=True)]
    spread = f" ({min(ratios):.1f} to {max(ratios):.1f})" if len(ratios) > 1 else ""
    return f"{statistics.median(ratios):.2f}x{spread}"


def median(values: Iterable[float]) -> str:
    return f"{statistics.median(values):.3g}"


def command(*words: object) -> str:
    """Run `vdbert` in this process, and return what it prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if cli.main([str(word) for word in words]):
            raise SystemExit(1)
    return printed.getvalue()


def forget_precision() -> None:
    AcceleratorState._reset_state(reset_partial_state=True)  # It would keep the last Trainer's.
