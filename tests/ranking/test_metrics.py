import math
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vdbert_hf.ranking.metrics import RankedRound, chance_metrics, interval, report, visdial_metrics
from vdbert_hf.ranking.ranks import ranks_from_scores

options = st.lists(st.tuples(st.integers(0, 4), st.sampled_from([0, 0.2, 1])), min_size=1, max_size=14)


@given(options.filter(lambda pairs: any(relevance for _, relevance in pairs)))
def test_metrics_follow_their_definitions(pairs):
    scores, relevance = zip(*pairs, strict=True)
    order = sorted(range(len(scores)), key=lambda option: (-scores[option], option))
    rank, top = order.index(len(scores) // 2) + 1, sum(value > 0 for value in relevance)

    def dcg(gains):
        return sum(gain / math.log2(place + 2) for place, gain in enumerate(gains[:top]))

    expected = {"mrr": 1 / rank, "r@1": rank <= 1, "r@5": rank <= 5, "r@10": rank <= 10, "mean": rank}
    expected["ndcg"] = dcg([relevance[option] for option in order]) / dcg(sorted(relevance, reverse=True))
    actual = visdial_metrics([RankedRound(ranks_from_scores(scores), len(scores) // 2, relevance)])
    assert actual == pytest.approx({name: float(value) for name, value in expected.items()})


def test_chance_is_the_mean_over_all_orders():
    rounds = [RankedRound(np.array(ranks), 2, [1, 0, 0.4, 0, 0, 0.2]) for ranks in permutations(range(1, 7))]
    assert chance_metrics(rounds[:1]) == pytest.approx(visdial_metrics(rounds))


def test_a_round_with_nothing_relevant_is_left_out_and_counted():
    ranks = np.array([1, 2])
    results = report([RankedRound(ranks, 0, [1, 0]), RankedRound(ranks, 1, [0, 0], round_id=2)])
    assert (results["ndcg"], results["mrr"], results["dense_rounds_without_relevant_option"]) == (1, 0.75, 1)
    assert results["by_round"][2]["mrr"] == 0.5
    assert "ndcg" not in report([RankedRound(ranks, 0)])


def test_intervals_count_dialogs_not_rounds():
    values = np.random.default_rng(0).normal(size=400)
    margin = 1.96 * values.std() / 20
    expected = (values.mean() - margin, values.mean() + margin)
    assert interval(values.repeat(10), np.arange(400).repeat(10)) == pytest.approx(expected, abs=0.01)


def test_non_finite_scores_are_refused():
    with pytest.raises(ValueError, match="finite"):
        ranks_from_scores([0, np.nan])
