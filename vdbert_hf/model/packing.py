"""Tokens without padding.

The layers work on one packed matrix (tokens, hidden). Attention alone needs rows, and gets them in blocks of rows of
similar length.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .masks import Audience, additive_mask

# A CPU pays for every padded position and little for each call; an accelerator the other way round.
_CPU_ROWS_PER_BLOCK = 4
_CPU_MAX_PADDING = 1.15


class Blocks:
    """Moves the `chosen` tokens (rows, columns) between the packed matrix and one padded block per group of rows.

    A block closes the gaps in its rows, unless it must stay `aligned` with the columns, as a cache must.
    """

    def __init__(self, chosen: Tensor, groups: list[list[int]], aligned: bool = False) -> None:
        counts = chosen.sum(1).tolist()
        token_index = (chosen.flatten().cumsum(0).view_as(chosen) - 1).clamp(min=0)
        if aligned:
            self.columns = [torch.arange(chosen.shape[1], device=chosen.device).expand_as(chosen)]
        else:
            order = chosen.argsort(dim=1, descending=True, stable=True)
            self.columns = [order[rows, : max(counts[row] for row in rows)] for rows in groups]
        self.groups = groups
        real = torch.cat([block.flatten() for block in self.select(chosen)])
        self.token_of_slot = torch.cat([block.flatten() for block in self.select(token_index)])
        slots = real.nonzero()[:, 0]
        self.slot_of_token = slots[self.token_of_slot[slots].argsort()]

    def select(self, values: Tensor) -> list[Tensor]:
        """Per-column `values` (rows, columns), arranged as the blocks are."""
        return [values[rows].gather(1, columns) for rows, columns in zip(self.groups, self.columns, strict=True)]

    def split(self, packed: Tensor, heads: int) -> list[Tensor]:
        """(tokens, hidden) to blocks of (rows, heads, length, hidden / heads). Padding repeats some real token."""
        parts = packed.index_select(0, self.token_of_slot).split([columns.numel() for columns in self.columns])
        return [
            part.view(*columns.shape, heads, packed.shape[1] // heads).transpose(1, 2)
            for part, columns in zip(parts, self.columns, strict=True)
        ]

    def join(self, blocks: list[Tensor]) -> Tensor:
        """Blocks of (rows, length, heads, hidden / heads) to (tokens, hidden)."""
        return torch.cat([block.flatten(2).flatten(0, 1) for block in blocks]).index_select(0, self.slot_of_token)


class AttentionPlan(NamedTuple):
    """What one layer attends with. `kept` indexes the tokens whose output is needed, where that is not all."""

    queries: Blocks
    keys: Blocks
    masks: list[Tensor]
    kept: Tensor | None = None


def plan_attention(
    audience: Audience, present: Tensor, wanted: Tensor | None, aligned: bool, dtype: torch.dtype
) -> tuple[AttentionPlan, AttentionPlan]:
    """The plans of the inner layers and of the last, which computes the `wanted` tokens alone.

    `present` and `wanted` cover the new columns; `audience` has any cached ones before them.
    """
    cached = audience.stop.shape[1] - present.shape[1]
    in_one_block = aligned or not present.is_cpu
    groups = [list(range(len(present)))] if in_one_block else _group_by_length(present.sum(1).tolist())
    keys = Blocks(present, groups, aligned)
    audiences = [audience] if aligned else list(map(Audience, keys.select(audience.first), keys.select(audience.stop)))

    def plan(queries: Blocks, kept: Tensor | None = None) -> AttentionPlan:
        pairs = zip(audiences, queries.columns, strict=True)
        return AttentionPlan(queries, keys, [additive_mask(seen, at + cached, dtype) for seen, at in pairs], kept)

    inner = plan(keys)
    return inner, inner if wanted is None else plan(Blocks(wanted, groups), wanted[present].nonzero()[:, 0])


def unpack(packed: Tensor, present: Tensor) -> Tensor:
    """(tokens, hidden) to (rows, columns, hidden), with zeros for padding."""
    return packed.new_zeros(*present.shape, packed.shape[-1]).index_put((present,), packed)


def _group_by_length(lengths: list[int]) -> list[list[int]]:
    """
    >>> _group_by_length([50, 100, 52, 98])
    [[1, 3], [2, 0]]
    """
    groups: list[list[int]] = []
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        if (
            groups
            and len(groups[-1]) < _CPU_ROWS_PER_BLOCK
            and lengths[groups[-1][0]] <= lengths[row] * _CPU_MAX_PADDING
        ):
            groups[-1].append(row)
        else:
            groups.append([row])
    return groups
