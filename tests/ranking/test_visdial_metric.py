import json

import evaluate
import pytest

from vdbert_hf import METRIC_PATH, Rounds, load_visdial


@pytest.fixture
def metric():
    return evaluate.load(METRIC_PATH)


def test_true_indices_alone(metric):
    results = metric.compute(predictions=[[0.1, 0.9, 0.5], [2, 2]], references=[0, 1])
    assert results == pytest.approx({"mrr": (1 / 3 + 1 / 2) / 2, "r@1": 0, "r@5": 1, "r@10": 1, "mean": 2.5})


def test_batches_with_partial_labels(metric):
    metric.add_batch(predictions=[[1.0, 0.0]], references=[{"gt_index": 0, "relevance": None}])
    labels = {"gt_index": None, "relevance": [1, 0, 0.6, 0.2, 0]}
    metric.add_batch(predictions=[[0.1, 0.9, 0.5, 0.3, 0.2]], references=[labels])
    results = metric.compute()
    assert (results["mrr"], results["ndcg"]) == pytest.approx((1, 0.323665), abs=1e-6)


@pytest.mark.parametrize(
    ("scores", "reference", "cause"),
    [
        ([0.0], -1, "gt_index"),
        ([float("nan")], 0, "finite"),
        ([0.0], {"gt_index": 0, "relevance": [1, 0]}, "1 numbers"),
    ],
)
def test_a_bad_round_is_named(metric, scores, reference, cause):
    with pytest.raises(ValueError, match=f"round 1: .*{cause}"):
        metric.compute(predictions=[scores], references=[reference])


def test_it_gives_the_official_values(metric, real_data):
    records = json.loads((real_data / "metrics/val_ranks.json").read_text())
    scores = {(record["image_id"], record["round_id"]): [-rank for rank in record["ranks"]] for record in records}
    rounds = list(Rounds(load_visdial(real_data / "visdial/val.json", real_data / "visdial/val_dense.json")))
    results = metric.compute(
        predictions=[scores[round.image_id, round.round_id] for round in rounds],
        references=[{"gt_index": round.gt_index, "relevance": round.relevance} for round in rounds],
    )
    expected = json.loads((real_data / "metrics/expected.json").read_text())
    assert results == pytest.approx({name: expected[name] for name in ("mrr", "r@1", "r@5", "r@10", "mean", "ndcg")})
