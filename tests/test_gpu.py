"""A GPU gives what the CPU gives, which the other tests hold against the definition."""

import copy
import random

import pytest
import torch
from accelerate.state import AcceleratorState
from torch.testing import assert_close
from transformers import pipeline

from . import tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
WAYS = [("bidirectional", "nsp"), ("seq2seq", "nsp"), ("bidirectional", "likelihood")]


@pytest.fixture
def new_trainer(bert, world, tmp_path):
    def make(*args, **settings):
        AcceleratorState._reset_state(reset_partial_state=True)  # It would keep the last device and precision.
        return tiny.trainer(bert, world, tmp_path, *args, **settings)

    yield make
    AcceleratorState._reset_state(reset_partial_state=True)


def ragged(processor, options):
    return tiny.encode(processor, [tiny.request(seed, options) for seed in range(6)])


@pytest.mark.parametrize(("attention", "scoring"), WAYS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.float16, 0.1), (torch.bfloat16, 0.8)])
@torch.no_grad()
def test_scores(bert, attention, scoring, dtype, tolerance):
    model, processor = tiny.load(bert, attention, max_tokens_per_pass=200)
    inputs = ragged(processor, options=None)
    expected = model(**inputs, scoring=scoring).logits
    scores = model.to("cuda", dtype)(**inputs.to("cuda"), scoring=scoring).logits
    assert_close(scores.cpu(), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize(("attention", "scoring"), WAYS)
def test_once_the_inputs_are_read_nothing_waits_for_the_gpu(bert, attention, scoring):
    model, processor = tiny.load(bert, attention, max_tokens_per_pass=40)
    model, inputs = model.cuda(), tiny.already_read(ragged(processor, options=5), "cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        scores = model(**inputs, scoring=scoring).logits
        scores.sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert scores.isfinite().all()


@pytest.mark.parametrize("settings", [{}, {"num_beams": 3}, {"use_cache": False}], ids=str)
def test_written_answers(talker, settings):
    requests = [{"image": talker / "images/0.png", "question": tiny.text(random.Random(seed))} for seed in range(5)]
    pipes = (pipeline("visual-dialog", model=str(talker), device=device) for device in ("cpu", "cuda"))
    for [expected], [got] in zip(*(pipe(requests, max_new_tokens=6, **settings) for pipe in pipes), strict=True):
        assert got == {"answer": expected["answer"], "score": pytest.approx(expected["score"], rel=1e-2)}


@pytest.mark.parametrize("attention", tiny.ATTENTIONS)
@pytest.mark.parametrize("stage", tiny.STAGES)
def test_updates(new_trainer, stage, attention):
    weights = []
    for use_cpu in (True, False):
        trainer = new_trainer(attention, stage=stage, optim="sgd", learning_rate=0.1, use_cpu=use_cpu)
        trainer.train()
        assert trainer.model.device.type == ("cpu" if use_cpu else "cuda")
        weights.append(trainer.model.cpu().state_dict())
    assert_close(*weights, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("setting", ["bf16", "fp16", "activation_checkpointing", "torch_compile"])
def test_ways_of_training(new_trainer, setting):
    results = []
    for settings in ({}, {setting: True}):
        trainer = new_trainer(stage="joint", optim="sgd", use_cpu=False, **settings)
        results.append([trainer.train().training_loss, trainer.evaluate()["eval_loss"]])
    assert results[1] == pytest.approx(results[0], rel=0.03)


@torch.no_grad()
def test_a_compiled_model(bert):
    model, processor = tiny.load(bert, "seq2seq")
    compiled = torch.compile(copy.deepcopy(model).cuda())
    for options in (3, 8, 20):
        inputs = ragged(processor, options)
        expected = model(**inputs).logits
        assert_close(compiled(**inputs.to("cuda")).logits.cpu(), expected, atol=1e-3, rtol=0)
