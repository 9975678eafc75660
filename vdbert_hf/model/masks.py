"""Who attends to whom.

Every mask of this model has one form: a token is seen by a contiguous span of columns, its *audience*. The context is
seen by all, a seq2seq answer token by itself and all that follow, a node of an answer tree by its own subtree, and
padding by none. So a mask takes two numbers a token, and is expanded on the device, one block at a time.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .devices import upload

EVERYONE = torch.iinfo(torch.int32).max


class Audience(NamedTuple):
    """The columns from `first` up to but excluding `stop` see a token. Both are (rows, columns)."""

    first: Tensor
    stop: Tensor

    @property
    def present(self) -> Tensor:
        """Which columns are not padding."""
        return self.stop > 0


def sequence_audience(attention_mask: Tensor, context_length: Tensor | int = EVERYONE) -> Audience:
    """The seq2seq mask whose answer starts at column `context_length`; by default, the bidirectional mask.

    >>> audience = sequence_audience(torch.tensor([[0, 1, 1, 1, 1]]), context_length=3)
    >>> columns = torch.arange(5)[None]
    >>> (additive_mask(audience, columns[:, 1:], torch.float32)[0, 0] == 0).int().tolist()
    [[0, 1, 1, 0, 0], [0, 1, 1, 0, 0], [0, 1, 1, 1, 0], [0, 1, 1, 1, 1]]
    """
    columns = torch.arange(attention_mask.shape[1], device=attention_mask.device).expand_as(attention_mask)
    return Audience(columns * (columns >= context_length), attention_mask.bool() * EVERYONE)


def additive_mask(keys: Audience, query_columns: Tensor, dtype: torch.dtype) -> Tensor:
    """The mask (rows, 1, queries, keys) to add to attention scores, for queries at `query_columns` (rows, queries).

    It is made on the device of `query_columns`.
    """
    columns = query_columns[:, None, :, None]
    first, stop = (upload(bound, columns.device)[:, None, None] for bound in keys)
    return ((columns < first) | (columns >= stop)).to(dtype) * torch.finfo(dtype).min
