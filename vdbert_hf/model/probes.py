"""The encoder's states at chosen places of many sequences, computed with as little work as their masks allow.

Each way of scoring, and each training loss, is a list of probes and a head applied to their states.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .devices import upload
from .embeddings import EmbeddedRegions
from .encoder import VDBertModel
from .masks import Audience, sequence_audience
from .tree import Answer, Nodes, answer_trees, bidirectional_row

# A CPU is quickest while a pass's activations stay in its cache; an accelerator needs large passes to keep busy.
_CPU_TOKENS_PER_PASS = 1024
_ACCELERATOR_TOKENS_PER_PASS = 65536


class Contexts(NamedTuple):
    """A batch's contexts: `input_ids` and `mask` (rounds, length), and their regions."""

    input_ids: Tensor
    mask: Tensor
    regions: EmbeddedRegions


class Probe(NamedTuple):
    """One token of the sequence made of a round's context and `answer`.

    `offset` counts from the answer's first token, so the context's columns are negative.
    """

    round_index: int
    answer: Answer
    offset: int
    seq2seq: bool


class _Row(NamedTuple):
    round_index: int
    nodes: Nodes
    reads: list[tuple[int, int]]  # (index of the probe, offset from the first node)


class Probes:
    """Collects probes, each distinct one once, and then reads them all."""

    def __init__(self) -> None:
        self._indices: dict[Probe, int] = {}

    def add(self, round_index: int, answer: Answer, offset: int, seq2seq: bool) -> int:
        """Ask for a state, and return its row in the result of `read`."""
        # Under the seq2seq mask nothing after a token matters to it.
        seen = answer[: max(offset + 1, 0)] if seq2seq else answer
        return self._indices.setdefault(Probe(round_index, seen, offset, seq2seq), len(self._indices))

    @torch.compiler.disable(recursive=False)
    def read(self, encoder: VDBertModel, contexts: Contexts) -> Tensor:
        """The final state of each probe, as (probes, hidden). The contexts' ids and mask are on the host."""
        passes, order = self._plan(encoder, contexts)
        states = [encoder.encode(*_lay_out(contexts, rows)).last_hidden_state for rows in passes]
        return torch.cat(states).index_select(0, order)

    @torch.compiler.disable
    def _plan(self, encoder: VDBertModel, contexts: Contexts) -> tuple[list[list[_Row]], Tensor]:
        """The rows of each pass, and each probe's place among the states that the passes give."""
        lengths, device = contexts.mask.sum(1).tolist(), contexts.regions.device
        rows = self._rows(encoder.config.max_tree_nodes)
        sized = sorted(((lengths[row.round_index] + len(row.nodes.tokens), row) for row in rows), key=lambda x: x[0])
        order = np.argsort([index for _, row in sized for index, _ in row.reads])
        return list(_passes(sized, _token_budget(encoder, device))), upload(torch.from_numpy(order), device)

    def _rows(self, max_nodes: int) -> Iterator[_Row]:
        grouped: dict[tuple[int, bool], dict[Answer, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
        for probe, index in self._indices.items():
            grouped[probe.round_index, probe.seq2seq][probe.answer].append((index, probe.offset))
        for (round_index, seq2seq), reads in grouped.items():
            for nodes in answer_trees(reads, max_nodes) if seq2seq else map(bidirectional_row, sorted(reads)):
                placed = [
                    (index, end if seq2seq and offset >= 0 else offset)
                    for answer, end in nodes.ends.items()
                    for index, offset in reads[answer]
                ]
                yield _Row(round_index, nodes, sorted(placed, key=lambda read: read[1]))


def _token_budget(encoder: VDBertModel, device: torch.device) -> float:
    if encoder.training and torch.is_grad_enabled():
        return float("inf")  # Activations are kept for the backward pass, so splitting would save nothing.
    default = _CPU_TOKENS_PER_PASS if device.type == "cpu" else _ACCELERATOR_TOKENS_PER_PASS
    return encoder.config.max_tokens_per_pass or default


def _passes(sized_rows: list[tuple[int, _Row]], budget: float) -> Iterator[list[_Row]]:
    batch: list[_Row] = []
    tokens = 0
    for length, row in sized_rows:
        if batch and tokens + length > budget:
            yield batch
            batch, tokens = [], 0
        batch.append(row)
        tokens += length
    yield batch


@torch.compiler.disable
def _lay_out(contexts: Contexts, rows: list[_Row]) -> tuple[Tensor, Tensor, Audience, EmbeddedRegions, Tensor]:
    """The arguments with which `VDBertModel.encode` gives the states that `rows` read, in their order."""
    width = contexts.input_ids.shape[1]
    table = np.zeros((4, len(rows), max(len(row.nodes.tokens) for row in rows)), dtype=np.int64)
    wanted = np.zeros((len(rows), width + table.shape[2]), dtype=bool)
    for index, (_, nodes, reads) in enumerate(rows):
        table[:, index, : len(nodes.tokens)] = nodes.tokens, nodes.depths, nodes.first, nodes.stop
        wanted[index, [width + offset for _, offset in reads]] = True

    tokens, depths, first, stop = torch.from_numpy(table)
    rounds = torch.tensor([row.round_index for row in rows])
    mask = contexts.mask[rounds]
    context = sequence_audience(mask)
    return (
        torch.cat([contexts.input_ids[rounds], tokens], dim=1),
        torch.cat([mask.cumsum(1) - 1, mask.sum(1, keepdim=True) + depths], dim=1),
        Audience(
            first=torch.cat([context.first, first + width], dim=1),
            stop=torch.cat([context.stop, (stop + width) * (stop > 0)], dim=1),
        ),
        contexts.regions.of(rounds),
        torch.from_numpy(wanted),
    )
