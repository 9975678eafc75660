"""Hiding tokens for masked language modelling."""

import random

import torch
from torch import Tensor

from ..model.scoring import IGNORED
from ..model.tokenizer import VDBertTokenizer


class TokenMasker:
    """BERT's corruption: of the chosen tokens, 80% become [MASK], 10% a random word, and 10% stay."""

    def __init__(self, tokenizer: VDBertTokenizer, probability: float) -> None:
        self.probability = probability
        self.mask_id = tokenizer.mask_token_id
        self.words = sorted(set(range(len(tokenizer))) - set(tokenizer.structural_ids()))

    def corrupt(self, token_ids: Tensor, eligible: Tensor, rng: random.Random) -> Tensor:
        """Corrupt some `eligible` tokens in place, and return labels of the same shape: their ids, -100 elsewhere.

        Each token is chosen on its own, so nothing about the result tells one option from another.
        """
        labels = torch.full_like(token_ids, IGNORED)
        for place in map(tuple, eligible.nonzero().tolist()):
            if rng.random() < self.probability:
                labels[place] = token_ids[place]
                if (roll := rng.random()) < 0.9:
                    token_ids[place] = self.mask_id if roll < 0.8 else rng.choice(self.words)
        return labels
