"""Ranking through the pipeline, beside stock BERT.

The baseline is `BertModel` with SDPA, on batches of 32 options sorted by length. Its inputs are made before the clock
starts, whereas the pipeline's time includes tokenizing.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import onnxruntime
import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.nn.utils.rnn import pad_sequence
from transformers import BertModel

from vdbert_hf.data.rounds import Round

from .bench import DTYPES, Bench, Jobs, Table, interleave, median, seconds, speed_up

WAYS = {
    "Seq2seq NSP": ("seq2seq", "nsp"),
    "Likelihood": ("bidirectional", "likelihood"),
    "Bidirectional NSP": ("bidirectional", "nsp"),
}
_ROUNDS_A_LIST = 32
Baseline = Callable[[Tensor], object]


def hundred_options(bench: Bench) -> Table:
    """A call a round."""
    first, *rounds = bench.sample(bench.args.rounds + 1)
    return _compare(bench, [replace(first, options=first.options[:10])], [[round] for round in rounds])


def lists(bench: Bench) -> Table:
    """A call for many rounds, which is what keeps a GPU busy."""
    rounds = bench.sample(_ROUNDS_A_LIST * (bench.args.repeats + 1))
    first, *rest = (rounds[start : start + _ROUNDS_A_LIST] for start in range(0, len(rounds), _ROUNDS_A_LIST))
    return _compare(bench, first, rest)


def _compare(bench: Bench, warm_up: list[Round], trials: list[list[Round]]) -> Table:
    pipes = {(way, dtype): _pipeline(bench, way, dtype) for dtype in DTYPES for way in WAYS}
    baselines = {("Baseline", dtype): _stock(bench.args.bert, dtype, bench.device) for dtype in DTYPES}
    if bench.use_cpu:
        pipes["Bidirectional NSP", "int8"] = _pipeline(bench, "Bidirectional NSP", "int8")
        baselines["ONNX Runtime", "float32"] = _onnx(bench)
    interleave([], _jobs(bench, warm_up, baselines, pipes))
    work = {kind: _count_work(pipe.model) for kind, pipe in pipes.items()}
    times = interleave(_jobs(bench, rounds, baselines, pipes) for rounds in trials)
    limits = {dtype: _product_limit(dtype, bench.device) for dtype in {dtype for _, dtype in pipes}}

    others = [name for name in baselines if name[0] != "Baseline"]
    over = ["Over the baseline", *(f"Over {job}" for job, _ in others)]
    yield ["Job", "dtype", "Seconds a round", *over, "Share of the product limit"]
    for (job, dtype), own in times.items():
        baseline = times["Baseline", "bfloat16" if dtype == "int8" else dtype]
        row = [job, dtype, median(value / len(trials[0]) for value in own)]
        row.append("" if own is baseline else speed_up(baseline, own))
        if (job, dtype) in work:
            row += [speed_up(times[name], own) for name in others]
            row.append(f"{sum(work[job, dtype]) / sum(own) / limits[dtype]:.0%} of {limits[dtype] / 1e9:,.0f} GFLOP/s")
        yield row + [""] * (4 + len(over) - len(row))


def small_cases(bench: Bench) -> Table:
    cases: dict[str, tuple[str, Callable[[Round], Round]]] = {
        "2 options": (bench.args.bert, lambda round: replace(round, options=round.options[:2])),
        "10 options, no history": (bench.args.bert, lambda r: replace(r, options=r.options[:10], history=[])),
        "100 options, the small BERT": (bench.args.small_bert, lambda round: round),
    }
    yield ["Case, in float32", "Baseline's seconds", *WAYS]
    for case, (bert, change) in cases.items():
        pipes = {way: _pipeline(bench, way, "float32", bert) for way in WAYS}
        baselines = {"Baseline": _stock(bert, "float32", bench.device)}
        rounds = bench.sample(bench.args.rounds + 1)
        first, *rest = (_jobs(bench, [change(round)], baselines, pipes) for round in rounds)
        times = interleave(rest, first)
        yield [case, median(times["Baseline"]), *(speed_up(times["Baseline"], times[way]) for way in WAYS)]


def _pipeline(bench: Bench, way: str, dtype: str, bert: str | None = None) -> Any:
    attention, scoring = WAYS[way]
    return bench.pipeline(bench.model(attention, dtype, bert), scoring=scoring)


def _jobs(bench: Bench, rounds: list[Round], baselines: dict[Any, Baseline], pipes: dict[Any, Any]) -> Jobs:
    batches = [batch.to(bench.device) for round in rounds for batch in _batches(bench.encode(round))]
    requests = [bench.request(round) | {"candidates": round.options} for round in rounds]
    jobs = {name: partial(_run, baseline, batches) for name, baseline in baselines.items()}
    return jobs | {name: partial(pipe, requests) for name, pipe in pipes.items()}


def _batches(inputs: Any) -> list[Tensor]:
    whole = sorted((torch.cat([inputs["input_ids"][0], ids[ids != 0]]) for ids in inputs["option_ids"][0]), key=len)
    return [pad_sequence(whole[start : start + 32], batch_first=True) for start in range(0, len(whole), 32)]


@torch.inference_mode()
def _run(baseline: Baseline, batches: list[Tensor]) -> None:
    for input_ids in batches:
        baseline(input_ids)


def _stock(name: str, dtype: str, device: str) -> Baseline:
    bert = BertModel.from_pretrained(name, dtype=dtype, attn_implementation="sdpa").to(device)
    return lambda input_ids: bert(input_ids, attention_mask=input_ids != 0)


def _onnx(bench: Bench) -> Baseline:
    bert, path = BertModel.from_pretrained(bench.args.bert, attn_implementation="eager"), bench.folder / "bert.onnx"
    ids = torch.arange(12).view(2, 6)
    inputs = {"input_ids": ids, "attention_mask": (ids != 0).long()}
    shapes = dict.fromkeys(inputs, {0: "batch", 1: "length"})  # noqa: RUF024
    torch.onnx.export(bert, (), path, kwargs=inputs, dynamic_shapes=shapes, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or its threads slow the next job.
    session = onnxruntime.InferenceSession(path, options)
    return lambda ids: session.run(None, {"input_ids": ids.numpy(), "attention_mask": (ids != 0).long().numpy()})


def _count_work(model: torch.nn.Module) -> list[int]:
    """A list that grows by the operations of each linear layer that the model runs."""
    operations: list[int] = []
    for name, module in model.named_modules():
        # A hook would stop the fusing of the feed-forward block's first product, so its second counts for both.
        if "Linear" in type(module).__name__ and "intermediate" not in name:
            per_row = (
                2 * module.weight.numel() * (2 if name.endswith("output.dense") and "attention" not in name else 1)
            )
            module.register_forward_pre_hook(lambda _, inputs, n=per_row: operations.append(n * len(inputs[0])))
    return operations


def _product_limit(dtype: str, device: str) -> float:
    """Operations a second of the quickest of torch's kernels, on one large product."""
    sizes = (4096, 768) if device == "cpu" else (65536, 3072)
    rows, weight = (torch.randn(size, 3072, device=device).mul(30).to(getattr(torch, dtype)) for size in sizes)
    kernels = [partial(torch._int_mm, rows, weight.T) if dtype == "int8" else partial(linear, rows, weight)]
    if dtype != "int8" and device == "cpu":
        kernels.append(partial(torch.ops.mkldnn._linear_pointwise, rows, weight, None, "none", [], ""))
    return 2 * rows.numel() * len(weight) / min(seconds(kernel) for kernel in kernels for _ in range(8))
