import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from vdbert_hf.model.linear import Linear
from vdbert_hf.model.tree import answer_trees

from .. import tiny
from ..definition import Definition

WAYS = [
    ("bidirectional", "nsp"),
    ("seq2seq", "nsp"),
    ("bidirectional", "likelihood"),
    ("seq2seq", "likelihood_mean"),
    ("seq2seq", "likelihood_without_end"),
]
CLOSE = {"atol": 1e-4, "rtol": 1e-4}


@pytest.fixture(scope="module", params=WAYS, ids="-".join)
def way(request, bert):
    attention, scoring = request.param
    return *tiny.load(bert, attention), scoring


def gradients(model, total):
    model.zero_grad()
    total.backward()
    return {name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None}


@pytest.mark.parametrize("max_tree_nodes", [1024, 5])
def test_a_ragged_batch_equals_each_option_alone_in_value_and_gradient(way, max_tree_nodes, monkeypatch):
    model, processor, scoring = way
    monkeypatch.setattr(model.config, "max_tree_nodes", max_tree_nodes)
    requests = [tiny.request(seed) for seed in range(6)]
    scores = model(**tiny.encode(processor, requests), scoring=scoring).logits
    alone = torch.cat([Definition(model, processor(**request)).scores(scoring) for request in requests])
    assert scores.isfinite().sum(1).tolist() == [len(request["options"]) for request in requests]
    fast = scores[scores.isfinite()]
    assert_close(fast, alone, **CLOSE)
    mix = torch.linspace(-1, 2, len(alone))
    assert_close(gradients(model, fast @ mix), gradients(model, alone @ mix), atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_a_tree_of_many_spans_equals_each_option_alone(way):
    model, processor, scoring = way
    rng = random.Random(0)
    inputs = processor(**tiny.request(1) | {"options": [tiny.text(rng, 8) for _ in range(150)]})
    scores = model(**inputs, scoring=scoring).logits[0]
    inputs["option_ids"] = inputs["option_ids"][:, ::5]
    assert_close(scores[::5], Definition(model, inputs).scores(scoring), **CLOSE)


@given(st.lists(st.integers(0, 999), min_size=1, max_size=4), st.integers(1, 40), st.integers(1, 200), st.randoms())
def test_scores_ignore_padding_batching_chunking_and_option_order(way, seeds, nodes, tokens, rng):
    model, processor, scoring = way
    first, *others = [tiny.request(seed) for seed in seeds]
    order = rng.sample(range(len(first["options"])), len(first["options"]))
    inputs = tiny.encode(processor, [*others, first | {"options": [first["options"][index] for index in order]}])
    for name, padding in (("input_ids", (3, 2)), ("attention_mask", (3, 2)), ("option_ids", (0, 2))):
        inputs[name] = torch.nn.functional.pad(inputs[name], padding)
    with torch.no_grad(), pytest.MonkeyPatch.context() as patch:
        plain = model(**processor(**first), scoring=scoring).logits[0]
        patch.setattr(model.config, "max_tree_nodes", nodes)
        patch.setattr(model.config, "max_tokens_per_pass", tokens)
        assert_close(model(**inputs, scoring=scoring).logits[-1, : len(order)], plain[order], **CLOSE)


def test_the_accelerators_single_block_equals_the_cpus_spans(way, monkeypatch):
    model, processor, scoring = way
    inputs = tiny.encode(processor, [tiny.request(seed, options=60) for seed in range(3)])
    in_spans = model(**inputs, scoring=scoring).logits
    monkeypatch.setattr("vdbert_hf.model.packing._DEVICES_WITH_SPANS", ())
    assert_close(model(**inputs, scoring=scoring).logits, in_spans, **CLOSE)


@torch.no_grad()
def test_equal_options_tie_exactly_and_an_empty_one_is_scored(way):
    model, processor, scoring = way
    scores = model(**processor("what", options=["yes it", "", "no", "Yes  it"]), scoring=scoring).logits[0]
    assert scores[0] == scores[3]
    assert scores.isfinite().all()
    assert scores[1] != 0


@torch.no_grad()
def test_the_context_is_encoded_once_and_passes_are_bounded(bert):
    model, processor = tiny.load(bert, "seq2seq")
    sizes = []
    model.bert.encoder["layer"][0].register_forward_pre_hook(lambda _, args: sizes.append(len(args[0])))
    inputs = processor("what is it", options=["yes it is", "yes it", "no"])
    model(**inputs)
    assert sizes == [inputs["input_ids"].shape[1] + len(["yes", "it", "is", "no", "[SEP]", "[SEP]", "[SEP]"])]

    rng = random.Random(0)
    model(**processor("what", options=[tiny.text(rng, 8) for _ in range(3000)]))
    assert max(sizes) <= 2048 < sum(sizes)


@pytest.mark.parametrize("attention", tiny.ATTENTIONS)
def test_answer_and_hidden_token_log_probs_follow_the_definition(bert, attention):
    model, processor = tiny.load(bert, attention)
    inputs = processor("what is it", regions=tiny.regions(2), options=["a red cat", "no"])
    answer = inputs["option_ids"][0, 0].tolist()
    width = inputs["input_ids"].shape[1]
    labels = torch.full((1, width + len(answer)), -100)
    labels[0, [5, width + 1]] = 20
    output = model(**inputs, answer_ids=inputs["option_ids"][:, 0], mlm_labels=labels)

    definition = Definition(model, inputs)
    expected = torch.stack([definition.next_token(answer[:depth])[token] for depth, token in enumerate(answer)])
    assert_close(output.answer_log_probs[0], expected, **CLOSE)
    hidden = definition.log_probs(definition.states(answer, attention == "seq2seq"))[:, 20]
    assert_close(output.mlm_log_probs[0], hidden * (labels[0] >= 0), **CLOSE)
    assert_close(output.logits[0], definition.scores("nsp"), **CLOSE)

    forced = model(**inputs, mlm_labels=labels, seq2seq_rounds=torch.tensor([True])).mlm_log_probs[0]
    assert_close(forced, definition.log_probs(definition.states(answer, True))[:, 20] * (labels[0] >= 0), **CLOSE)


def test_an_emoji_is_not_taken_for_a_region(bert):
    model, processor = tiny.load(bert)
    inputs = processor("is it 🐈", regions=tiny.regions(3), caption="🐕 on a sofa", options=["🙂", "no"])
    assert (inputs["input_ids"] == processor.tokenizer.unk_token_id).sum() == 3 + 2
    assert_close(model(**inputs).logits[0], Definition(model, inputs).scores("nsp"), **CLOSE)


@torch.no_grad()
def test_bfloat16_scores_are_float32_and_near(bert):
    model, processor = tiny.load(bert, "seq2seq")
    inputs = processor(**tiny.request(3, options=6))
    exact = model(**inputs).logits
    rounded = model.to(torch.bfloat16)(**inputs).logits
    assert_close(rounded, exact, atol=0.2, rtol=0)
    assert (rounded != rounded.bfloat16().float()).any()


@given(st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=5).map(tuple), min_size=1), st.integers(1, 30))
def test_a_node_is_seen_by_exactly_its_subtree(answers, limit):
    trees = list(answer_trees(answers, limit))
    assert sorted(answer for tree in trees for answer in tree.ends) == sorted(set(answers))
    for tree in trees:
        assert len(tree.tokens) == len({answer[: n + 1] for answer in tree.ends for n in range(len(answer))})
        assert len(tree.tokens) <= limit or len(tree.ends) == 1
        for answer, end in tree.ends.items():
            seen = [node for node in range(len(tree.tokens)) if tree.first[node] <= end < tree.stop[node]]
            assert [(tree.depths[node], tree.tokens[node]) for node in seen] == list(enumerate(answer))


def test_large_linear_layers_equal_torchs_and_follow_their_weights():
    torch.manual_seed(0)
    layer, inputs, mix = Linear(256, 512), torch.randn(300, 256, requires_grad=True), torch.randn(300, 512)
    for _ in range(2):
        outputs = layer(inputs), torch.nn.functional.linear(inputs, layer.weight, layer.bias)
        assert_close(*outputs, **CLOSE)
        assert_close(*(torch.autograd.grad(y, (inputs, *layer.parameters()), mix) for y in outputs), **CLOSE)
        layer.weight.data *= -2
