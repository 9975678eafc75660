"""The two heads, under BERT's parameter names."""

import torch
from torch import Tensor, nn
from transformers.models.bert.modeling_bert import BertPredictionHeadTransform

from .config import VDBertConfig
from .linear import Float32Linear, Linear

_STATES_PER_CHUNK = 512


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
        """The log-probability of each token at its state. The vocabulary is scored once a state, a chunk at a time."""
        distinct, places = state_indices.unique(return_inverse=True)
        result = states.new_zeros(len(token_ids), dtype=torch.float32)
        for start in range(0, len(distinct), _STATES_PER_CHUNK):
            chunk = self.predictions(states.index_select(0, distinct[start : start + _STATES_PER_CHUNK]))
            inside = (places >= start) & (places < start + len(chunk))
            picked = chunk.log_softmax(-1)[(places - start) * inside, token_ids]
            result = torch.where(inside, picked, result)
        return result
