"""Ranking losses.

Each takes `scores` and `relevance` (rounds, options) and an optional boolean `mask` of the options that exist, computes
in float32, and returns one loss a round. What stands in padded places, even NaN, has no effect.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits


def listnet(scores: Tensor, relevance: Tensor, mask: Tensor | None = None, temperature: float = 1.0) -> Tensor:
    """Top-1 ListNet (Cao et al., 2007): cross-entropy between softmax(relevance / temperature) and softmax(scores).

    >>> listnet(torch.zeros(1, 2), torch.tensor([[1.0, 0.0]]))
    tensor([0.6931])
    """
    scores, relevance, mask = _prepare(scores, relevance, mask)
    target = (relevance / temperature).masked_fill(~mask, -torch.inf).softmax(-1)
    return -(target * _log_softmax(scores, mask)).sum(-1)


def listmle(scores: Tensor, relevance: Tensor, mask: Tensor | None = None) -> Tensor:
    """ListMLE (Xia et al., 2008): the negative log-likelihood of the order of `relevance`, under Plackett-Luce.

    Ties stay in list order, so shuffle the lists, as training does.
    """
    scores, relevance, mask = _prepare(scores, relevance, mask)
    # Padding goes first, where it is in no real option's remainder of the list.
    order = relevance.masked_fill(~mask, torch.inf).argsort(dim=-1, descending=True, stable=True)
    scores = scores.gather(-1, order)
    remainders = scores.flip(-1).logcumsumexp(-1).flip(-1)
    return ((remainders - scores) * mask.gather(-1, order)).sum(-1)


def approx_ndcg(scores: Tensor, relevance: Tensor, mask: Tensor | None = None) -> Tensor:
    """ApproxNDCG (Qin et al., 2010): minus the NDCG with sigmoid ranks and gain 2^relevance - 1, or 0 with no gain."""
    scores, relevance, mask = _prepare(scores, relevance, mask)
    # An option's comparison with itself adds 0.5, so this is 1 plus the soft count of those that beat it.
    ranks = 0.5 + ((scores[:, None, :] - scores[:, :, None]).sigmoid() * mask[:, None, :]).sum(-1)
    gains = 2**relevance - 1
    best_ranks = torch.arange(1, scores.shape[1] + 1, device=scores.device)
    ideal = (gains.sort(descending=True).values / (best_ranks + 1).log2()).sum(-1)
    return -(gains / (ranks + 1).log2()).sum(-1) / ideal.where(ideal > 0, 1)


def pointwise(scores: Tensor, relevance: Tensor, mask: Tensor | None = None) -> Tensor:
    """The mean binary cross-entropy between each option's sigmoid and its relevance."""
    scores, relevance, mask = _prepare(scores, relevance, mask)
    return (binary_cross_entropy_with_logits(scores, relevance, reduction="none") * mask).sum(-1) / mask.sum(-1)


def true_answer(scores: Tensor, gt_index: Tensor, mask: Tensor | None = None) -> Tensor:
    """The cross-entropy of softmax(scores) with the option at `gt_index` (rounds,)."""
    scores, _, mask = _prepare(scores, scores, mask)
    return -_log_softmax(scores, mask).gather(-1, gt_index[:, None])[:, 0]


DENSE_LOSSES: dict[str, Callable[..., Tensor]] = {
    "listnet": listnet,
    "listmle": listmle,
    "approx_ndcg": approx_ndcg,
    "pointwise": pointwise,
}


def _prepare(scores: Tensor, relevance: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    mask = torch.ones_like(scores, dtype=torch.bool) if mask is None else mask.bool()
    return scores.float().masked_fill(~mask, 0), relevance.float().masked_fill(~mask, 0), mask


def _log_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    return scores.masked_fill(~mask, -torch.inf).log_softmax(-1).masked_fill(~mask, 0)
