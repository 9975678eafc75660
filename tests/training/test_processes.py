import json

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from vdbert_hf import Rounds, load_visdial

from ..launching import start
from .processes import run_stages


def test_two_processes_with_accumulation_equal_one_in_every_stage(bert, world, tmp_path):
    assert len(Rounds(load_visdial(world / "train.jsonl"))) % 2, "the last batch must not divide evenly"
    start(2, "tests.training.processes", bert, world, tmp_path)
    _, expected = run_stages(bert, world, tmp_path)
    for rank in range(2):
        world_size, results = torch.load(tmp_path / f"{rank}.pt")
        assert world_size == 2
        assert_close(results, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("processes", [1, 2])
def test_a_run_killed_while_saving_ends_as_an_unbroken_one(vdbert, bert, world, tmp_path, processes):
    flags = ["--stage", "pretrain", "--model", bert, "--dialogs", world / "train.jsonl", "--use_cpu"]
    flags += ["--regions", world / "regions.h5", "--per_device_train_batch_size", 4 // processes, "--dropout", 0.1]
    flags += ["--max_steps", 10, "--save_steps", 1, "--save_total_limit", 1, "--learning_rate", 1e-2]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    start(processes, "vdbert_hf", "train", *flags, "--output_dir", whole)
    start(processes, "tests.training.killed", "train", *flags, "--output_dir", broken, fails=True)
    assert sorted(path.name for path in broken.iterdir()) == ["checkpoint-6", "checkpoint-7", "run.json"]
    assert "other settings" in vdbert("train", *flags, "--output_dir", broken, "--seed", 1, fails=True)

    start(processes, "vdbert_hf", "train", *flags, "--output_dir", broken)
    assert_close(load_file(broken / "model.safetensors"), load_file(whole / "model.safetensors"), atol=0, rtol=0)
    record = json.loads((broken / "run.json").read_text())
    assert (record["world_size"], record["resumed_from"]) == (processes, "checkpoint-6")


def test_predict_on_two_processes_writes_what_one_does(vdbert, bert, world, tmp_path):
    data = ["--dialogs", world / "train.jsonl", "--regions", world / "regions.h5", "--use_cpu"]
    vdbert("train", "--stage", "joint", "--model", bert, *data, "--max_steps", 1, "--output_dir", tmp_path / "model")
    flags = ["predict", "--model", tmp_path / "model", *data, "--batch_size", 2, "--output"]
    vdbert(*flags, tmp_path / "1.json")
    assert start(2, "vdbert_hf", *flags, tmp_path / "2.json").count("Wrote") == 1
    one, two = (json.loads((tmp_path / f"{n}.json").read_text()) for n in (1, 2))
    assert_close(two, one, atol=1e-5, rtol=0)
