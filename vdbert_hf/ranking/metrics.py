"""The VisDial challenge's metrics, their chance level and their uncertainty."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

METRICS = ("mrr", "r@1", "r@5", "r@10", "mean", "ndcg")
_RESAMPLES = 2000


class RankedRound(NamedTuple):
    """One round's ranks beside its labels, either of which may be missing."""

    ranks: np.ndarray
    gt_index: int | None
    relevance: ArrayLike | None = None
    dialog: Hashable = None
    round_id: int = 1


def ndcg(ranks: ArrayLike, relevance: ArrayLike) -> float:
    """With linear gain, over as many ranks as there are relevant options. NaN if there are none.

    >>> round(ndcg([5, 1, 2, 3, 4], [1, 0, 0.6, 0.2, 0]), 6)
    0.323665
    """
    gains = np.asarray(relevance, dtype=np.float64)
    return _ndcg_of_gains(gains[np.argsort(ranks)], gains)


def per_round(rounds: Sequence[RankedRound]) -> dict[str, np.ndarray]:
    """Each metric for each round, NaN where the round lacks the label. Metrics that no round has are left out."""
    true_ranks = np.array([np.nan if r.gt_index is None else r.ranks[r.gt_index] for r in rounds], dtype=np.float64)
    values = _of_true_ranks(true_ranks)
    values["ndcg"] = np.array([np.nan if r.relevance is None else ndcg(r.ranks, r.relevance) for r in rounds])
    return {name: column for name, column in values.items() if not np.isnan(column).all()}


def visdial_metrics(rounds: Sequence[RankedRound]) -> dict[str, float]:
    """MRR, recall at 1, 5 and 10, mean rank and NDCG, as far as the labels allow."""
    return {name: float(np.nanmean(column)) for name, column in per_round(rounds).items()}


def chance_metrics(rounds: Sequence[RankedRound]) -> dict[str, float]:
    """What a random order would score on average."""
    counts = np.array([len(r.ranks) for r in rounds if r.gt_index is not None])
    chance: dict[str, float] = {}
    for count, frequency in zip(*np.unique(counts, return_counts=True), strict=True):
        for name, column in _of_true_ranks(np.arange(1.0, count + 1)).items():
            chance[name] = chance.get(name, 0.0) + float(column.mean() * frequency / len(counts))
    gains = [np.asarray(r.relevance) for r in rounds if r.relevance is not None and np.any(r.relevance)]
    if gains:
        chance["ndcg"] = float(np.mean([_ndcg_of_gains(np.full(len(row), row.mean()), row) for row in gains]))
    return chance


def interval(values: np.ndarray, dialogs: Sequence[Hashable]) -> tuple[float, float]:
    """The 95% bootstrap interval of the mean of per-round `values`, NaN apart; of differences, the paired interval.

    Whole dialogs are resampled, since the rounds of one are not independent.
    """
    numbers: dict[Hashable, int] = {}
    kept = np.flatnonzero(~np.isnan(values))
    groups = [numbers.setdefault(dialogs[index], len(numbers)) for index in kept.tolist()]
    sums, counts = np.bincount(groups, values[kept]), np.bincount(groups)
    drawn = _times_drawn(len(sums))
    low, high = np.quantile(np.einsum("rd,d", drawn, sums) / np.einsum("rd,d", drawn, counts), [0.025, 0.975])
    return float(low), float(high)


def report(rounds: Sequence[RankedRound]) -> dict[str, Any]:
    """The metrics, with `intervals`, `chance`, `by_round` and the counts of rounds behind them."""
    values = per_round(rounds)
    if not values:
        raise ValueError("These dialogs have no true answers or relevance to evaluate against, like the test split.")
    dialogs = [r.dialog for r in rounds]
    dense = [bool(np.any(r.relevance)) for r in rounds if r.relevance is not None]
    groups: dict[int, list[RankedRound]] = {}
    for ranked in rounds:
        groups.setdefault(ranked.round_id, []).append(ranked)
    return visdial_metrics(rounds) | {
        "intervals": {name: interval(column, dialogs) for name, column in values.items()},
        "chance": chance_metrics(rounds),
        "by_round": {key: {"rounds": len(groups[key])} | visdial_metrics(groups[key]) for key in sorted(groups)},
        "rounds": sum(r.gt_index is not None for r in rounds),
        "dense_rounds": sum(dense),
        "dense_rounds_without_relevant_option": len(dense) - sum(dense),
    }


@lru_cache(maxsize=1)
def _times_drawn(dialogs: int) -> np.ndarray:
    """How often each resample holds each dialog, as (resamples, dialogs)."""
    rng = np.random.default_rng(0)
    draws = (rng.integers(dialogs, size=dialogs) for _ in range(_RESAMPLES))
    return np.array([np.bincount(draw, minlength=dialogs).astype(np.uint8) for draw in draws])


def _of_true_ranks(ranks: np.ndarray) -> dict[str, np.ndarray]:
    recalls = {f"r@{k}": np.where(np.isnan(ranks), np.nan, ranks <= k) for k in (1, 5, 10)}
    return {"mrr": 1 / ranks, **recalls, "mean": ranks}


def _ndcg_of_gains(gains: np.ndarray, relevance: np.ndarray) -> float:
    """The NDCG of an order whose options, from the best rank on, are worth `gains`."""
    count = np.count_nonzero(relevance)
    discounts = 1 / np.log2(np.arange(count) + 2)
    return float(gains[:count] @ discounts / (np.sort(relevance)[::-1][:count] @ discounts)) if count else np.nan
