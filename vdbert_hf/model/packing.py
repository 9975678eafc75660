"""Tokens without padding.

The layers work on one packed matrix (tokens, hidden). Attention alone needs rows. On a CPU, which pays for every masked
pair, a row is cut into *spans* of queries, each with only the keys that it sees, and spans of similar size share a
padded block. An accelerator, which pays for every call, takes whole rows as one block.
"""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from .devices import places, upload
from .masks import Audience, additive_mask

_DEVICES_WITH_SPANS = ("cpu",)
_ANSWER_TOKENS_PER_SPAN = 64
# A block should stay in the cache, and a span's padding should cost less than a call of its own would.
# Both limits are in queries times keys times hidden size.
_BLOCK_WORK = 2**25
_PADDING_WORK = 2**20


class Blocks:
    """Moves tokens between the packed matrix and one padded block for each group of spans.

    Args:
        chosen: (spans, columns), the tokens of each span.
        token_index: (spans, columns), their places in the packed matrix.
        aligned: Whether gaps stay where they are, as a cache needs, in one block of all spans.
    """

    def __init__(
        self, chosen: Tensor, token_index: Tensor, groups: list[list[int]], aligned: bool, device: torch.device
    ) -> None:
        if aligned:
            self.columns = [torch.arange(chosen.shape[1]).expand_as(chosen)]
        else:
            counts, order = chosen.sum(1).tolist(), chosen.byte().argsort(dim=1, descending=True, stable=True)
            self.columns = [order[spans, : max(counts[span] for span in spans)] for spans in groups]
        self._spans, self._device = [torch.tensor(spans)[:, None] for spans in groups], device
        self._tokens = torch.cat([block.flatten() for block in self.select(token_index)])
        self._is_real = torch.cat([block.flatten() for block in self.select(chosen)])
        # Blocks that list every token in order, as those of a decoding step do, are views of the packed matrix.
        self._is_view = self._tokens.equal(torch.arange(int(token_index.max()) + 1)) and bool(self._is_real.all())

    def select(self, values: Tensor) -> list[Tensor]:
        """Per-column `values` (spans, columns), arranged as the blocks are."""
        return [values[spans, columns] for spans, columns in zip(self._spans, self.columns, strict=True)]

    def split(self, packed: Tensor, heads: int) -> list[Tensor]:
        """(tokens, hidden) to blocks of (spans, heads, length, hidden / heads). Padding repeats some real token."""
        slots = packed if self._is_view else packed.index_select(0, self._token_of_slot)
        parts = slots.split([columns.numel() for columns in self.columns]) if len(self.columns) > 1 else [slots]
        return [
            part.view(*columns.shape, heads, -1).transpose(1, 2)
            for part, columns in zip(parts, self.columns, strict=True)
        ]

    def join(self, blocks: list[Tensor]) -> Tensor:
        """Blocks of (spans, length, heads, hidden / heads) to (tokens, hidden)."""
        parts = [block.reshape(-1, block.shape[2] * block.shape[3]) for block in blocks]
        slots = torch.cat(parts) if len(parts) > 1 else parts[0]
        return slots if self._is_view else slots.index_select(0, self._slot_of_token)

    @cached_property
    def _token_of_slot(self) -> Tensor:
        return upload(self._tokens, self._device)

    @cached_property
    def _slot_of_token(self) -> Tensor:
        slots = self._is_real.nonzero()[:, 0]
        return upload(torch.empty_like(slots).index_copy(0, self._tokens[slots], slots), self._device)


class AttentionPlan(NamedTuple):
    """What one layer attends with. `kept` indexes the tokens whose output is needed, where that is not all."""

    queries: Blocks
    keys: Blocks
    masks: list[Tensor]
    kept: Tensor | None


@torch.compiler.disable
def plan_attention(
    audience: Audience, present: Tensor, wanted: Tensor | None, aligned: bool, hidden: Tensor
) -> AttentionPlan:
    """The plan of a layer that computes, from `hidden`, the `wanted` tokens or all that are `present`.

    Both are on the host and cover the new columns, while `audience` has any cached ones before them.
    """
    device = hidden.device
    asking = present if wanted is None else wanted
    if aligned or device.type not in _DEVICES_WITH_SPANS:
        rows = torch.arange(len(present))
        query_spans, key_spans, groups = asking, present, [list(range(len(present)))]
    else:
        rows, query_spans, key_spans = _cut_spans(audience, asking)
        groups = _group_spans(query_spans.sum(1).tolist(), key_spans.sum(1).tolist(), hidden.shape[1])
    keys = queries = Blocks(key_spans, _token_index(present)[rows], groups, aligned, device)
    if query_spans is not key_spans:
        queries = Blocks(query_spans, _token_index(asking)[rows], groups, aligned and wanted is None, device)

    seen = [audience]
    if not aligned:
        seen = list(map(Audience, keys.select(audience.first[rows]), keys.select(audience.stop[rows] * key_spans)))
    cached = audience.stop.shape[1] - present.shape[1]
    dtype = torch.get_autocast_dtype(device.type) if _is_autocast(device.type) else hidden.dtype
    masks = [
        additive_mask(block, upload(columns + cached, device), dtype)
        for block, columns in zip(seen, queries.columns, strict=True)
    ]
    return AttentionPlan(queries, keys, masks, None if wanted is None else places(wanted[present], device))


def _is_autocast(device_type: str) -> bool:
    return torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type)


def _token_index(chosen: Tensor) -> Tensor:
    return (chosen.flatten().cumsum(0).view_as(chosen) - 1).clamp(min=0)


def _cut_spans(audience: Audience, asking: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each span's row, queries and keys. What all of a row sees is one span, and its seq2seq answers are cut evenly."""
    columns = torch.arange(asking.shape[1])
    in_answer = asking & (audience.first > 0)
    count = in_answer.sum(1, keepdim=True)
    pieces = (count + _ANSWER_TOKENS_PER_SPAN // 2).div(_ANSWER_TOKENS_PER_SPAN, rounding_mode="floor")
    span_of = in_answer * (1 + (in_answer.cumsum(1) - 1) * pieces // count.clamp(min=1)) * (pieces > 0)
    all_spans = asking[:, None] & (span_of[:, None] == torch.arange(int(pieces.max()) + 1)[:, None])
    rows, spans = all_spans.any(2).nonzero(as_tuple=True)
    queries = all_spans[rows, spans]
    first = columns.where(queries, len(columns)).amin(1, keepdim=True)
    last = columns.where(queries, 0).amax(1, keepdim=True)
    return rows, queries, (audience.first[rows] <= last) & (audience.stop[rows] > first)


def _group_spans(queries: list[int], keys: list[int], hidden_size: int) -> list[list[int]]:
    """
    >>> _group_spans(queries=[50, 100, 52, 98], keys=[50, 100, 52, 98], hidden_size=768)
    [[1, 3], [2, 0]]
    """
    groups: list[list[int]] = []
    for span in sorted(range(len(keys)), key=lambda span: (-keys[span], -queries[span])):
        for group in groups[-3:]:
            work = max(queries[member] for member in (*group, span)) * keys[group[0]] * hidden_size
            least = min(queries[member] * keys[member] for member in (group[0], span)) * hidden_size
            if work - least <= _PADDING_WORK and work * len(group) < _BLOCK_WORK:
                group.append(span)
                break
        else:
            groups.append([span])
    return groups
