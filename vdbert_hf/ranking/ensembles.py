"""Several models' predictions combined into one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..common.files import located
from .predictions import Predictions, check_same_rounds, from_scores
from .ranks import ranks_from_scores

METHODS = ("softmax", "rank", "two_step")


class TwoStep(NamedTuple):
    """The cut-offs of `two_step`."""

    agreed_top: int = 3
    first_top: int = 1
    near_top: int = 10
    ndcg_top: int = 5
    ndcg_weight: float = 3.0


def summed_softmax(scores: np.ndarray) -> np.ndarray:
    """The paper's ensemble of (models, options) scores, as the log of the mean softmax, which keeps small ones apart.

    >>> np.exp(summed_softmax(np.log([[0.9, 0.1], [0.3, 0.7]]))).round(2).tolist()
    [0.6, 0.4]
    """
    log_probs = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
    return np.logaddexp.reduce(log_probs, axis=0) - np.log(len(scores))


def two_step(ranks: np.ndarray, cutoffs: TwoStep) -> np.ndarray:
    """Schwartz's ensemble (NAACL 2021) of (models, options) ranks, the last model NDCG-trained, as negated ranks.

    The options that the MRR models are sure of come first, by the product of those models' ranks. The rest follow by
    the weighted NDCG rank plus the mean MRR rank.
    """
    mrr, ndcg = ranks[:-1], ranks[-1]
    in_head = (
        (mrr.max(0) <= cutoffs.agreed_top)
        | (mrr.min(0) <= cutoffs.first_top)
        | ((mrr.min(0) <= cutoffs.near_top) & (ndcg <= cutoffs.ndcg_top))
    )
    head = ranks_from_scores(-mrr.prod(0, dtype=np.float64))
    rest = ranks_from_scores(-(cutoffs.ndcg_weight * ndcg + mrr.mean(0)))
    return -ranks_from_scores(-np.where(in_head, head, len(ndcg) + rest)).astype(np.float64)


def ensemble(
    members: Sequence[tuple[str, Predictions]], method: str = "softmax", cutoffs: TwoStep | None = None
) -> Predictions:
    """Combine named predictions of the same rounds, in the first one's order."""
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}; got {method!r}.")
    if method == "two_step" and len(members) < 2:
        raise ValueError("two_step needs at least one MRR-trained file, and an NDCG-trained one last.")
    first_name, first = members[0]
    for name, member in members:
        with located(name):
            check_same_rounds(first, member, first_name)
            for key, (ranks, scores, options) in member.items():
                known = first[key].options
                if len(ranks) != len(first[key].ranks) or (options and known and options != known):
                    raise ValueError(f"{key} has other options than in {first_name}.")
                if method == "softmax" and scores is None:
                    raise ValueError("it has no scores, which the softmax method needs. Use the rank method.")

    combined = {}
    for key, prediction in first.items():
        if method == "softmax":
            scores = summed_softmax(np.array([member[key].scores for _, member in members]))
        else:
            ranks = np.array([member[key].ranks for _, member in members])
            scores = -ranks.mean(0) if method == "rank" else two_step(ranks, cutoffs or TwoStep())
        combined[key] = from_scores(scores, prediction.options)
    return combined
