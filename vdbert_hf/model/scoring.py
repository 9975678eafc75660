"""Option scores and token likelihoods, as probes of the encoder followed by a head."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..common.cycles import without_cycle_collection
from .config import Scoring
from .devices import unpack, upload
from .encoder import VDBertModel
from .heads import VDBertHeads
from .onednn import checking_weights_once
from .probes import Contexts, Probes
from .tree import Answer

IGNORED = -100

# Turns the states of all probes into one result, once they have been read.
Readout = Callable[[Tensor], Tensor]


class Scorer:
    """Serves all that is asked of one batch from a single reading of the encoder."""

    def __init__(
        self, encoder: VDBertModel, heads: VDBertHeads, contexts: Contexts, seq2seq_rounds: Tensor | None
    ) -> None:
        self.encoder, self.heads = encoder, heads
        self.contexts = Contexts(contexts.input_ids.cpu(), contexts.mask.cpu(), contexts.regions)
        self.config = encoder.config
        self.probes = Probes()
        forced = [False] * len(contexts.mask) if seq2seq_rounds is None else seq2seq_rounds.tolist()
        self.seq2seq = [flag or self.config.ranking_attention == "seq2seq" for flag in forced]

    @torch.compiler.disable(recursive=False)
    def run(
        self, option_ids: Tensor | None, scoring: Scoring, answer_ids: Tensor | None, mlm_labels: Tensor | None
    ) -> list[Tensor | None]:
        """The options' scores, and the log-probabilities of the answers and of the hidden tokens, where given."""
        option_ids, answer_ids, mlm_labels = (x if x is None else x.cpu() for x in (option_ids, answer_ids, mlm_labels))
        with without_cycle_collection(), checking_weights_once():
            readouts = self._ask(option_ids, scoring, answer_ids, mlm_labels)
            return self._read_out(readouts, self.probes.read(self.encoder, self.contexts))

    # Python's bookkeeping differs for every batch, so `torch.compile` is kept to the encoder between these two.
    @torch.compiler.disable
    def _ask(
        self, option_ids: Tensor | None, scoring: Scoring, answer_ids: Tensor | None, mlm_labels: Tensor | None
    ) -> list[Readout | None]:
        scores = answers = hidden = None
        if option_ids is not None:
            scores = self._nsp(option_ids) if scoring == "nsp" else self._likelihood(option_ids, scoring)
            hidden = None if mlm_labels is None else self._hidden_tokens(option_ids[:, 0], mlm_labels)
        if answer_ids is not None:
            answers = self._answer_tokens(answer_ids, self._real(answer_ids))
        return [scores, answers, hidden]

    @torch.compiler.disable
    def _read_out(self, readouts: list[Readout | None], states: Tensor) -> list[Tensor | None]:
        return [readout(states) if readout else None for readout in readouts]

    def _nsp(self, option_ids: Tensor) -> Readout:
        present = self._real(option_ids[..., 0])
        cls_offsets = (self.contexts.mask.argmax(1) - self.contexts.mask.shape[1]).tolist()
        indices = [
            self.probes.add(row, answer, len(answer) - 1 if self.seq2seq[row] else cls_offsets[row], self.seq2seq[row])
            for row, answer in self._answers(option_ids, self._real(option_ids))
        ]

        def readout(states: Tensor) -> Tensor:
            # Each distinct state is scored once, so that equal options tie exactly.
            distinct, copies = (upload(x, states.device) for x in torch.tensor(indices).unique(return_inverse=True))
            scores = self.heads.seq_relationship(self.encoder.pool(states.index_select(0, distinct)))
            return unpack(scores[:, 0].index_select(0, copies), present, -torch.inf)

        return readout

    def _likelihood(self, option_ids: Tensor, scoring: Scoring) -> Readout:
        real = self._real(option_ids)
        # An empty option has nothing but its [SEP]; without that it would be certain, and always win.
        counted = real.clone()
        if scoring == "likelihood_without_end":
            counted[..., 1:] &= option_ids[..., 1:] != self.config.eos_token_id
        tokens = self._answer_tokens(option_ids, counted)
        lengths = real.sum(-1)

        def readout(states: Tensor) -> Tensor:
            counts = upload(lengths, states.device)
            divisor = counts.clamp(min=1) if scoring == "likelihood_mean" else 1
            return (tokens(states).sum(-1) / divisor).masked_fill(counts == 0, -torch.inf)

        return readout

    def _answer_tokens(self, ids: Tensor, counted: Tensor) -> Readout:
        """Predict each token as decoding would: from a [MASK] after the tokens before it."""
        mask = self.config.mask_token_id
        indices = [
            self.probes.add(row, (*answer[:depth], mask), depth, seq2seq=True)
            for row, answer in self._answers(ids, counted)
            for depth in range(len(answer))
        ]
        return self._log_probs(indices, ids, counted)

    def _hidden_tokens(self, answer_ids: Tensor, labels: Tensor) -> Readout:
        answers = dict(self._answers(answer_ids, self._real(answer_ids)))
        width = self.contexts.mask.shape[1]
        indices = [
            self.probes.add(row, answers[row], column - width, self.seq2seq[row])
            for row, column in (labels != IGNORED).nonzero().tolist()
        ]
        return self._log_probs(indices, labels, labels != IGNORED)

    def _log_probs(self, indices: list[int], ids: Tensor, counted: Tensor) -> Readout:
        return lambda states: unpack(self.heads.log_probs(states, ids.new_tensor(indices), ids[counted]), counted)

    def _real(self, ids: Tensor) -> Tensor:
        return ids != self.config.pad_token_id

    @staticmethod
    def _answers(ids: Tensor, real: Tensor) -> list[tuple[int, Answer]]:
        """The round and the `real` tokens of each answer of `ids` (rounds, ..., length) that has any."""
        per_round = ids[0, ..., 0].numel()
        rows = zip(ids.flatten(0, -2).tolist(), real.sum(-1).flatten().tolist(), strict=True)
        return [(index // per_round, tuple(row[:length])) for index, (row, length) in enumerate(rows) if length]
