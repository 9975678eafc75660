"""Reading files, growth with size, and start-up. What has a peak of memory runs in a process of its own."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest import mock

from vdbert_hf.cli import COMMANDS
from vdbert_hf.common.cycles import without_cycle_collection
from vdbert_hf.data.mining import OptionMiner

from . import made_up
from .bench import Bench, Table, command, interleave, median, seconds

_CHILD = """
import re, time
{before}
start = time.perf_counter()
{timed}
print(time.perf_counter() - start, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def loading(bench: Bench) -> Table:
    sizes = {name: round(count * bench.args.scale) for name, count in made_up.TRAIN.items()}
    path = str(made_up.official_file(bench.folder / "train.json", **sizes))
    ours = ("from vdbert_hf import load_visdial", f"load_visdial({path!r}, cache_dir={str(bench.folder)!r})")
    jobs = {"`json.load`": ("import json", f"data = json.load(open({path!r}))"), "`load_visdial`": ours}
    results = {name: _child(*code) for name, code in (jobs | {"`load_visdial`, from the cache": ours}).items()}
    yield [f"{sizes['dialogs']:,} dialogs, {os.path.getsize(path) / 1e6:.0f} MB", "Seconds", "Peak memory"]
    base_time, base_memory = results["`json.load`"]
    for name, (time, memory) in results.items():
        yield [name, f"{time:.1f} ({time / base_time:.3f}x)", f"{memory:.1f} GB ({memory / base_memory:.2f}x)"]


def evaluation(bench: Bench) -> Table:
    sizes = {name: round(count * bench.args.scale) for name, count in made_up.VALIDATION.items()}
    dialogs = made_up.official_file(bench.folder / "val.json", **sizes)
    dense, *outputs = made_up.labels_and_predictions(bench.folder, sizes["dialogs"])

    @without_cycle_collection()  # Or its time would depend on how much else this process holds.
    def load(*paths: Path) -> list:
        return [json.loads(path.read_bytes()) for path in paths]

    def evaluate(predictions: Path, is_new: bool) -> None:
        if is_new:
            dialogs.touch()
        with mock.patch("datasets.config.HF_DATASETS_CACHE", bench.folder):
            command("evaluate", predictions, f"--dialogs={dialogs}", f"--dense={dense}")

    yield [f"{sizes['dialogs'] * 10:,} rounds", "`json.load`, seconds", "`vdbert evaluate`", "With the dialogs cached"]
    for output in outputs:
        jobs = {
            "json": partial(load, dialogs, dense, output),
            "new": partial(evaluate, output, True),
            "cached": partial(evaluate, output, False),
        }
        base, *ours = (float(median(own)) for own in interleave([jobs] * bench.args.repeats).values())
        yield [output.name, f"{base:.2f}", *(f"{own:.2f} ({own / base:.1f}x)" for own in ours)]


def scaling(bench: Bench) -> Table:
    def mining(count: int) -> tuple[float, None]:
        questions, answers = made_up.texts(count), made_up.texts(count, 1)

        def job() -> None:
            miner = OptionMiner(questions, answers)
            for index in range(0, count, 10):
                miner.mine(index)

        return seconds(job), None

    def store(count: int) -> tuple[float, float]:
        path = str(made_up.store(bench.folder / "regions.h5", list(range(count))))
        before = f"from vdbert_hf.regions.sources import RegionSource; pictures = [(None, i) for i in range({count})]"
        return _child(before, f"RegionSource.from_files(pictures, {path!r})")

    def options(count: int) -> tuple[float, float]:
        before = f"""
import transformers, vdbert_hf
from benchmarks.speed import made_up
model = vdbert_hf.VDBertForVisualDialog.from_bert({bench.args.bert!r}, ranking_attention="seq2seq")
processor = vdbert_hf.VDBertProcessor.from_bert({bench.args.bert!r})
pipe = transformers.pipeline("visual-dialog", model=model, processor=processor, device="cpu")
request = {{"image": made_up.regions(), "question": "is it", "candidates": made_up.texts({count})}}"""
        return _child(before, "pipe(request)")

    yield ["Job", "Size", "Seconds", "Peak memory"]
    for name, job, usual in (
        ("Indexing rounds for mining, and mining a tenth", mining, 123_287),
        ("Opening and reading a region store", store, 1_000),
        ("Seq2seq NSP on a list of options", options, 500),
    ):
        for count in (round(usual * bench.args.scale * factor) for factor in (1, 10)):
            time, memory = job(count)
            yield [name, f"{count:,}", f"{time:.2f}", "" if memory is None else f"{memory:.2f} GB"]


def start_up(bench: Bench) -> Table:
    yield ["Command", "Seconds to print its help"]
    for name in COMMANDS:
        words = [sys.executable, "-m", "vdbert_hf", name, "--help"]
        yield [name, f"{seconds(partial(subprocess.run, words, check=True, capture_output=True)):.1f}"]


def _child(before: str, timed: str) -> tuple[float, float]:
    """The seconds that the `timed` code takes, and its process's peak memory in GB."""
    code = _CHILD.format(before=before, timed=timed)
    time, kilobytes = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout.split()[-2:]
    return float(time), int(kilobytes) * 1024 / 1e9
