"""The two heads, under BERT's parameter names."""

import torch
from torch import Tensor, nn
from transformers.models.bert.modeling_bert import BertPredictionHeadTransform

from .config import VDBertConfig
from .devices import upload
from .linear import Float32Linear, Linear

# A CPU is quickest while a chunk's logits stay in its cache, unless each chunk adds to the weights' gradient.
_CACHED_STATES_PER_CHUNK = 96
_STATES_PER_CHUNK = 4096


class VocabularyHead(nn.Module):
    def __init__(self, config: VDBertConfig) -> None:
        super().__init__()
        self.transform = BertPredictionHeadTransform(config)
        self.decoder: nn.Linear = Linear(config.hidden_size, config.vocab_size)

    def forward(self, states: Tensor) -> Tensor:
        return self.decoder(self.transform(states)).float()


class VDBertHeads(nn.Module):
    def __init__(self, config: VDBertConfig) -> None:
        super().__init__()
        self.predictions = VocabularyHead(config)
        self.seq_relationship = Float32Linear(config.hidden_size, 1)

    def log_probs(self, states: Tensor, state_indices: Tensor, token_ids: Tensor) -> Tensor:
        """The log-probability of each token at its state, both named on the host.

        The vocabulary is scored once a state, a chunk of states at a time.
        """
        if not len(token_ids):
            return states.new_zeros(0, dtype=torch.float32)
        size = _CACHED_STATES_PER_CHUNK if states.is_cpu and not states.requires_grad else _STATES_PER_CHUNK
        state_indices, order = state_indices.sort(stable=True)
        distinct, rows = state_indices.unique_consecutive(return_inverse=True)
        picks = upload(torch.stack([rows % size, token_ids[order]]), states.device)
        chunks = states.index_select(0, upload(distinct, states.device)).split(size)
        values = [
            _log_softmax(self.predictions(chunk))[row, token]
            for chunk, (row, token) in zip(chunks, picks.split((rows // size).bincount().tolist(), 1), strict=True)
        ]
        return torch.cat(values).index_select(0, upload(order.argsort(), states.device))


def _log_softmax(logits: Tensor) -> Tensor:
    return logits.log_softmax(-1) if logits.requires_grad else torch.log_softmax(logits, -1, out=logits)
