import json
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vdbert_hf.ranking.losses import DENSE_LOSSES, listnet, true_answer


def softmax(values):
    return [math.exp(value) / sum(map(math.exp, values)) for value in values]


def sigmoid(value):
    return 1 / (1 + math.exp(-value))


def by_definition(name, scores, relevance):
    if name == "listnet":
        return -sum(p * math.log(q) for p, q in zip(softmax(relevance), softmax(scores), strict=True))
    if name == "listmle":
        ordered = [scores[i] for i in sorted(range(len(scores)), key=lambda i: -relevance[i])]
        return -sum(math.log(softmax(ordered[i:])[0]) for i in range(len(ordered)))
    if name == "pointwise":
        pairs = zip(map(sigmoid, scores), relevance, strict=True)
        return -sum(r * math.log(p) + (1 - r) * math.log(1 - p) for p, r in pairs) / len(scores)
    ranks = [1 + sum(sigmoid(t - s) for j, t in enumerate(scores) if j != i) for i, s in enumerate(scores)]
    ideal = sum((2**r - 1) / math.log2(i + 2) for i, r in enumerate(sorted(relevance, reverse=True)))
    return -sum((2**r - 1) / math.log2(1 + rank) for r, rank in zip(relevance, ranks, strict=True)) / (ideal or 1)


@pytest.mark.parametrize("name", DENSE_LOSSES)
@given(st.lists(st.tuples(st.floats(-5, 5), st.sampled_from([0.0, 0.2, 1.0])), min_size=1, max_size=8))
def test_losses_follow_their_definitions_and_ignore_padding(name, pairs):
    scores, relevance = map(list, zip(*pairs, strict=True))
    padded = torch.tensor([[math.nan, *scores, -math.inf]], requires_grad=True)
    mask = torch.tensor([[False, *[True] * len(scores), False]])
    loss = DENSE_LOSSES[name](padded, torch.tensor([[1.0, *relevance, -100]]), mask)
    assert loss.item() == pytest.approx(by_definition(name, scores, relevance), abs=1e-4)
    loss.backward()
    assert padded.grad.isfinite().all()
    assert not padded.grad[~mask].any()


@pytest.mark.parametrize("name", DENSE_LOSSES)
@pytest.mark.parametrize("size", [1e4, 1e30])
def test_extreme_bfloat16_scores_stay_finite(name, size):
    scores = torch.tensor([[size, -size, 0, size]], dtype=torch.bfloat16, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        loss = DENSE_LOSSES[name](scores, torch.tensor([[0, 1, 0.5, 0.2]], dtype=torch.bfloat16))
    loss.backward()
    assert loss.dtype == torch.float32
    assert loss.isfinite().all()
    assert scores.grad.isfinite().all()


def test_a_cold_listnet_is_the_true_answer_loss():
    scores, expected = torch.tensor([[0.5, 2.0, -1.0]]), -math.log(softmax([0.5, 2.0, -1.0])[2])
    assert listnet(scores, torch.tensor([[0, 0.5, 1]]), temperature=0.01).item() == pytest.approx(expected)
    assert true_answer(scores, torch.tensor([2])).item() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["listnet", "listmle", "approx_ndcg"])
def test_losses_equal_the_originals(real_data, name):
    case = json.loads((real_data / "metrics/losses.json").read_text())
    loss = DENSE_LOSSES[name](torch.tensor(case["scores"]), torch.tensor(case["relevance"])).mean()
    assert loss.item() == pytest.approx(case[name], abs=1e-6)
