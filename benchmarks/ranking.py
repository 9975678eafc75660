"""Time the ranking of real rounds through the pipeline, beside stock BERT, in one interleaved run.

The baseline is `BertModel` with SDPA, on batches of 32 options sorted by length. Its inputs are made before the clock
starts, whereas the pipeline's time includes tokenizing. Regions are random, since their values do not change the work.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import BertModel, pipeline

from vdbert_hf import Rounds, VDBertForVisualDialog, VDBertProcessor, load_visdial

JOBS = {
    "Seq2seq NSP": ("seq2seq", "nsp"),
    "Likelihood": ("bidirectional", "likelihood"),
    "Bidirectional NSP": ("bidirectional", "nsp"),
}


def baseline_batches(inputs: dict[str, torch.Tensor]) -> list[torch.Tensor]:
    sequences = [torch.cat([inputs["input_ids"][0], option[option != 0]]) for option in inputs["option_ids"][0]]
    sequences.sort(key=len)
    return [pad_sequence(sequences[start : start + 32], batch_first=True) for start in range(0, len(sequences), 32)]


@torch.inference_mode()
def run_baseline(bert: BertModel, batches: list[torch.Tensor]) -> None:
    for input_ids in batches:
        bert(input_ids, attention_mask=input_ids != 0)


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialogs", help="a VisDial file with options")
    parser.add_argument("--bert", default="google-bert/bert-base-uncased")
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16"])
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    dtype, processor = getattr(torch, args.dtype), VDBertProcessor.from_bert(args.bert)
    bert = BertModel.from_pretrained(args.bert, dtype=dtype, attn_implementation="sdpa")
    pipes = {}
    for name, (attention, scoring) in JOBS.items():
        model = VDBertForVisualDialog.from_bert(args.bert, ranking_attention=attention).to(dtype)
        pipes[name] = pipeline("visual-dialog", model=model, processor=processor, scoring=scoring, device="cpu")

    rng = np.random.default_rng(args.seed)
    shapes = {"features": (36, 2048), "boxes": (36, 4), "classes": 36, "scores": 36}
    regions = {name: rng.random(shape, dtype=np.float32) for name, shape in shapes.items()}
    rounds = Rounds(load_visdial(args.dialogs))
    times: dict[str, list[float]] = {name: [] for name in ("Baseline", *JOBS)}
    for number, index in enumerate(random.Random(args.seed).sample(range(len(rounds)), args.rounds + 1)):
        round = rounds.get(index)
        texts = {"question": round.question, "caption": round.caption, "history": round.history}
        options = round.options if number else round.options[:10]  # The first round only warms up.
        batches = baseline_batches(processor(regions=regions, options=options, **texts))
        jobs = {name: partial(pipe, image=regions, candidates=options, **texts) for name, pipe in pipes.items()}
        for name, job in ({"Baseline": partial(run_baseline, bert, batches)} | jobs).items():
            times[name].append(seconds(job))

    print(f"{args.bert}, {args.dtype}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print("| Job | Seconds a round | Speed-up over all rounds | Median | Least | Most |\n" + "| --- " * 6 + "|")
    for name, (_, *values) in times.items():
        ratios = [base / value for base, value in zip(times["Baseline"][1:], values, strict=True)]
        speedups = (sum(times["Baseline"][1:]) / sum(values), statistics.median(ratios), min(ratios), max(ratios))
        print(f"| {name} | {statistics.mean(values):.2f} | " + " | ".join(f"{x:.1f}x" for x in speedups) + " |")


if __name__ == "__main__":
    main()
