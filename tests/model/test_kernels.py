"""The ways of computing faster: fused kernels, int8 and compilation."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from transformers import AutoModelForPreTraining, pipeline
from transformers.activations import ACT2FN

from vdbert_hf import VDBertForVisualDialog
from vdbert_hf.model.int8 import Int8Linear, quantize_rows
from vdbert_hf.model.layers import _attend_plainly
from vdbert_hf.model.linear import Linear, activated

from .. import tiny


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
@pytest.mark.parametrize("name", ["gelu", "gelu_new", "relu"])
@torch.no_grad()
def test_a_fused_activation_follows_its_weights_and_its_hooks(name, dtype, tolerance):
    torch.manual_seed(0)
    layer, activation, inputs = Linear(512, 1024, dtype=dtype).eval(), ACT2FN[name], torch.randn(40, 512, dtype=dtype)
    for _ in range(2):
        expected = activation(nn.functional.linear(inputs, layer.weight, layer.bias))
        assert_close(activated(layer, activation, inputs), expected, atol=tolerance, rtol=tolerance)
        layer.weight.data.mul_(-2)
    layer.register_forward_hook(lambda module, inputs, output: output * 0)
    assert not activated(layer, activation, inputs).any()


def test_attention_for_bfloat16_equals_torchs():
    torch.manual_seed(0)
    query, key, value = (torch.randn(2, 3, length, 16).bfloat16() for length in (5, 7, 7))
    mask = (torch.arange(7) > torch.arange(5)[:, None]).bfloat16()[None, None] * torch.finfo(torch.bfloat16).min
    expected = nn.functional.scaled_dot_product_attention(query.float(), key.float(), value.float(), mask.float())
    output, _ = _attend_plainly(None, query, key, value, mask, dropout=0.0)
    assert_close(output.float(), expected.transpose(1, 2), atol=0.03, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_no_greatest_value_overflows_int8(dtype):
    greatest = torch.arange(128, 256).to(dtype)[:, None] * torch.tensor([1, -1], dtype=dtype)
    rows, scales = quantize_rows(greatest)
    assert_close(rows * scales.float(), greatest.float(), atol=0, rtol=0.005)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_int8_products_are_near_whatever_the_size_of_a_row(dtype):
    torch.manual_seed(0)
    layer, inputs = nn.Linear(64, 24), torch.randn(5, 64) * torch.tensor([[0], [1e-3], [1], [10], [1e4]])
    exact, quantized = layer(inputs), Int8Linear(layer).to(dtype)
    allowed = 0.02 * (exact - layer.bias).norm(dim=1) + torch.finfo(dtype).eps * layer.bias.norm()
    assert ((quantized(inputs) - exact).norm(dim=1) <= allowed).all()
    assert quantized(inputs[2:3]).equal(quantized(inputs)[2:3])


def test_int8_is_a_dtype_of_every_way_of_loading(vdbert, talker, tmp_path):
    request = {"image": talker / "images/0.png", "question": "is it", "candidates": ["yes", "no", "a red cat"]}
    exact, quick = (pipeline("visual-dialog", model=str(talker), dtype=d, device="cpu") for d in ("float32", "int8"))
    models = [kind.from_pretrained(talker, dtype="int8") for kind in (VDBertForVisualDialog, AutoModelForPreTraining)]
    for model in (quick.model, *models):
        assert model.bert.encoder["layer"][0].output.dense.weight.dtype == torch.int8
    expected, got = ({answer["answer"]: answer["score"] for answer in pipe(request)} for pipe in (exact, quick))
    assert got == pytest.approx(expected, abs=0.03)
    assert quick(request | {"candidates": None}, max_new_tokens=2)[0]["answer"]
    files = ["--dialogs", talker / "scenes.jsonl", "--output", tmp_path / "ranks.json"]
    assert "Wrote" in vdbert("predict", "--model", talker, "--dtype", "int8", *files)


def test_an_int8_model_is_neither_saved_nor_trained(bert, world, tmp_path):
    model = tiny.load(bert)[0].quantize()
    with pytest.raises(ValueError, match="int8 model cannot be saved"):
        model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="int8 model cannot be trained"):
        tiny.trainer(bert, world, tmp_path, model=model).train()


@pytest.mark.parametrize("attention", tiny.ATTENTIONS)
@torch._dynamo.config.patch(fail_on_recompile_limit_hit=True)
def test_a_compiled_model_agrees_and_stays_compiled_over_many_shapes(bert, attention):
    model, processor = tiny.load(bert, attention)
    graphs = []
    torch.compiler.reset()
    compiled = torch.compile(copy.deepcopy(model), backend=lambda graph, _: graphs.append(graph) or graph)
    for seed in range(20):
        requests = [tiny.request(seed + row, options=3 + seed) | {"regions": tiny.regions(2)} for row in range(2)]
        inputs = tiny.encode(processor, requests)
        assert_close(compiled(**inputs).logits, model(**inputs).logits, atol=1e-4, rtol=1e-4)
    assert any("gelu" in graph.code for graph in graphs)
