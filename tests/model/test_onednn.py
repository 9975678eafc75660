"""Inference keeps a copy of the weights in oneDNN's layout, which must never outlive a change to them."""

import copy
import gc
import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from vdbert_hf.model import linear, onednn
from vdbert_hf.model.linear import Linear

from .. import tiny

pytestmark = pytest.mark.skipif(not onednn.DTYPES, reason="this CPU does not take oneDNN's kernels")

EDITS = {
    "in place": lambda layer: layer.weight.mul_(2),
    "two values swapped": lambda layer: layer.weight[0, :8].copy_(layer.weight[0, :8].roll(4)),
    "through data": lambda layer: layer.weight.data.add_(0.5),
    "signs": lambda layer: layer.weight.data.neg_(),
    "signs of some columns": lambda layer: layer.weight.data[:, 3::4].neg_(),
    "two rows swapped": lambda layer: layer.weight.data[:2].copy_(layer.weight[:2].flip(0)),
    "columns moved": lambda layer: layer.weight.data.copy_(layer.weight.roll(64, 1)),
    "new data": lambda layer: setattr(layer.weight, "data", layer.weight * 2),
    "strided data": lambda layer: setattr(layer.weight, "data", (layer.weight.T * 2).contiguous().T),
    "new parameter": lambda layer: setattr(layer, "weight", nn.Parameter(layer.weight * 2)),
    "loading": lambda layer: layer.load_state_dict(Linear(512, 1024).state_dict()),
}


def used_layer(dtype=torch.float32):
    torch.manual_seed(0)
    layer = Linear(512, 1024, dtype=dtype).eval()
    assert_reads_its_weights(layer)
    assert layer in onednn._copies
    return layer


@torch.no_grad()
def assert_reads_its_weights(layer):
    layer.bias.zero_()
    assert layer(torch.eye(layer.in_features, dtype=layer.weight.dtype)).equal(layer.weight.T)


@pytest.mark.parametrize("dtype", onednn.DTYPES, ids=str)
@pytest.mark.parametrize("edit", EDITS)
@torch.no_grad()
def test_every_way_of_changing_the_weights_is_followed(edit, dtype):
    layer = used_layer(dtype)
    EDITS[edit](layer)
    assert_reads_its_weights(layer)


@given(st.integers(-600, 600) | st.integers(0, 512 * 1024 - 1))
def test_a_change_to_any_one_weight_is_followed(index):
    layer = used_layer()
    layer.weight.detach().numpy().reshape(-1)[index] += 1e-6
    assert_reads_its_weights(layer)


def test_unchanged_weights_are_not_copied_again():
    layer = used_layer()
    assert onednn.blocked_weight(layer) is onednn.blocked_weight(layer)


def test_a_used_layer_can_be_copied_pickled_and_made_in_inference_mode():
    layer = used_layer()
    with torch.inference_mode():
        for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), used_layer()):
            twin.weight.mul_(2)
            assert_reads_its_weights(twin)


def test_the_copy_is_freed_by_training_converting_and_deleting():
    for change in (Linear.train, Linear.double):
        assert change(used_layer()) not in onednn._copies
    gc.collect()
    before = len(onednn._copies)
    used_layer()
    gc.collect()
    assert len(onednn._copies) == before


def test_each_call_of_a_model_sees_the_weights_of_its_time(bert, monkeypatch):
    monkeypatch.setattr(linear, "_MIN_WORK", 0)
    monkeypatch.setattr(onednn, "_WORDS_PER_SUM", 7)
    model, processor = tiny.load(bert, "seq2seq", max_tree_nodes=5)
    ranking, asking = (processor(**tiny.request(1, options)) for options in (6, 0))

    @torch.no_grad()
    def results():
        written = model.generate(**asking, max_new_tokens=3, return_dict_in_generate=True, output_logits=True)
        return model(**ranking, scoring="likelihood").logits, written.logits

    for _ in range(2):
        with monkeypatch.context() as patch:
            patch.setattr(onednn, "DTYPES", ())
            expected = results()
        assert_close(results(), expected, atol=1e-4, rtol=1e-4)
        assert model.cls.predictions.decoder in onednn._copies
        for weight in model.parameters():
            weight.data.mul_(-1.1)


@pytest.mark.parametrize("dtype", onednn.DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(7, 16), (7, 333), (127, 4)], ids=str)
@torch.no_grad()
def test_small_and_odd_layers_take_many_rows(shape, dtype):
    torch.manual_seed(0)
    layer = Linear(*shape, dtype=dtype).eval()
    inputs = torch.randn(linear._MIN_WORK // layer.weight.numel() + 1, shape[0], dtype=dtype)
    assert layer.suits_onednn(inputs)
    assert_close(layer(inputs), nn.functional.linear(inputs, layer.weight, layer.bias), atol=2e-2, rtol=2e-2)
