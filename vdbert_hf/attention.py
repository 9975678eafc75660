"""Where a model looked in one round. `plots` draws it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .pipeline import VisualDialogPipeline


@dataclass
class RoundAttention:
    """`weights` is (layers, heads, tokens, tokens), from query to key. Region i is token i + 1, with `boxes[i]`."""

    tokens: list[str]
    weights: np.ndarray
    boxes: np.ndarray

    def on_regions(self, word: str | int | None = None, layer: int = -1) -> np.ndarray:
        """The attention on each region, averaged over a layer's heads.

        Args:
            word: Whose attention: the last token with that text, the token at that index, or by default the mean over
                the answer's tokens.
        """
        if word is None:
            queries = list(range(self.tokens.index("[PRED]") + 1, len(self.tokens)))
        elif isinstance(word, int):
            queries = [word]
        else:
            queries = [index for index, token in enumerate(self.tokens) if token.lower() == word.lower()][-1:]
            if not queries:
                raise ValueError(f"{word!r} is not among the tokens: {' '.join(self.tokens[len(self.boxes) + 1 :])}.")
        return self.weights[layer][:, queries, 1 : len(self.boxes) + 1].mean(axis=(0, 1))


@torch.no_grad()
def round_attention(
    pipe: VisualDialogPipeline,
    image: Any,
    question: str,
    answer: str,
    caption: str | None = None,
    history: Sequence[tuple[str, str]] = (),
) -> RoundAttention:
    """The attention over the round's whole sequence, under the mask of the model's default scoring."""
    regions = pipe.regions(image)
    if regions is None or regions.get("boxes") is None:
        raise ValueError("Showing where a model looked needs a picture, or regions with boxes.")
    inputs = pipe.processor(question, regions=regions, caption=caption, history=history, options=[answer])
    attentions = pipe.model(**inputs.to(pipe.device), output_attentions=True).attentions
    tokens = pipe.processor.tokenizer.convert_ids_to_tokens([*inputs["input_ids"][0], *inputs["option_ids"][0, 0]])
    boxes = np.asarray(regions["boxes"])
    tokens[1 : len(boxes) + 1] = [f"region {number}" for number in range(1, len(boxes) + 1)]
    return RoundAttention(tokens, torch.cat(attentions).float().cpu().numpy(), boxes)
