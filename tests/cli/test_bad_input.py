"""Damaged and oversized input, through the program: one line that names the cause, and no output touched."""

import json
import shutil
import struct
import subprocess
import sys
import zlib

import h5py
import numpy as np
import pytest

from vdbert_hf import VDBertTrainer

from .. import tiny


@pytest.fixture
def refused(vdbert, talker, tmp_path, monkeypatch):
    """Run `predict` or `train` with some flags replaced, and return its message."""
    monkeypatch.setattr(VDBertTrainer, "compute_loss", None)  # Neither is reached.
    monkeypatch.setattr(VDBertTrainer, "prediction_step", None)

    def run(command, **flags):
        (output := tmp_path / "earlier.json").write_text("earlier")
        own = {"output": output} if command == "predict" else {"stage": "joint", "output_dir": tmp_path / "run"}
        flags = {"model": talker, "dialogs": talker / "scenes.jsonl"} | own | flags
        message = vdbert(command, *(f"--{name}={value}" for name, value in flags.items()), fails=True)
        assert output.read_text() == "earlier"
        assert not list(tmp_path.glob("run/*"))
        assert message.startswith(f"vdbert {command}: ")
        assert len(message.replace(str(tmp_path), "")) < 300
        return message

    return run


@pytest.mark.parametrize("damage", ["cut", "missing"])
@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "processor_config.json", "tokenizer.json"])
def test_a_damaged_checkpoint(refused, talker, tmp_path, name, damage):
    path = shutil.copytree(talker, tmp_path / "damaged") / name
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]) if damage == "cut" else path.unlink()
    assert str(path.parent) in refused("predict", model=path.parent)


def test_a_checkpoint_from_a_later_release(refused, talker, tmp_path):
    path = shutil.copytree(talker, tmp_path / "later") / "config.json"
    config = json.loads(path.read_text())
    assert config["format_version"] == 1
    path.write_text(json.dumps(config | {"format_version": 2, "ranking_attention": "new"}))
    assert "format version 2" in refused("predict", model=path.parent)


@pytest.mark.parametrize("cause", ["image 8: its features hold NaN", "image 8: it has no regions", "not a readable"])
def test_damaged_regions_are_found_before_training(refused, bert, world, tmp_path, cause):
    path = tiny.write_regions(tmp_path / "regions.h5", range(9))
    with h5py.File(path, "a") as file:
        file["features"][8, 0, 0] = np.nan if "NaN" in cause else 0
        file["num_boxes"] = [3] * 8 + [0 if "no regions" in cause else 3]
    if cause == "not a readable":
        path.write_bytes(path.read_bytes()[:-100])
    assert f"regions.h5: {cause}" in refused("train", model=bert, dialogs=world / "train.jsonl", regions=path)


@pytest.mark.parametrize("command", ["predict", "train"])
@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        ({"question": "a " * 10_001}, "dialog 2: round 1: A text may have 20,000 characters"),
        ({"answer_options": ["yes"] * 100_001}, "dialog 2: round 1: A round needs 1 to 100,000 options"),
        ({"question": "a " * 450}, "image 1, round 1: A question of 451 tokens"),
    ],
    ids=["characters", "options", "tokens"],
)
def test_input_past_a_limit(refused, talker, tmp_path, command, turn, cause):
    usual = {"question": "is it", "answer": "yes"}
    dialogs = [{"image_id": 0, "dialog": [usual]}, {"image_id": 1, "dialog": [usual | turn]}]
    path = tiny.write_lines(tmp_path / "big.jsonl", dialogs)
    assert f"big.jsonl: {cause}" in refused(command, dialogs=path, images=talker / "images")


def png_header(side):
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)), (b"IDAT", zlib.compress(b"\0" * 99))]
    framed = (
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)) for kind, data in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


CAPPED = """
import resource, sys
from transformers import pipeline
import vdbert_hf

model, picture, huge = sys.argv[1:]
pipe = pipeline("visual-dialog", model=model, device="cpu")
usual = {"image": picture, "question": "is it", "candidates": ["yes"]}
pipe(usual)
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**29, -1))
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2])) + 20, -1))
for change in ({"image": huge}, {"question": "a " * 10**7}, {"candidates": ["a"] * 10**7}):
    try:
        pipe(usual | change)
    except ValueError as error:
        print(error)
print(len(pipe(usual, history=[(f"is it {n}", "a " * 9000) for n in range(10_000)])))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_refusals_come_under_a_cap_on_memory_and_time(talker, tmp_path):
    (tmp_path / "huge.png").write_bytes(png_header(100_000))
    command = [sys.executable, "-c", CAPPED, talker, talker / "images/0.png", tmp_path / "huge.png"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr[-2000:]
    picture, text, options, answered = result.stdout.splitlines()
    assert "huge.png" in picture
    assert "exceeds limit" in picture
    assert "20,000 characters" in text
    assert "100,000 options" in options
    assert answered == "1"


def test_commands_without_a_model_start_without_torch():
    command = [sys.executable, "-X", "importtime", "-m", "vdbert_hf", "ensemble", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "numpy" in imported
    assert "torch" not in imported
