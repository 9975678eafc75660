"""Checkpoints of the original code (salesforce/VD-BERT) as this package's.

The original's habits become weights and saved settings here, so that a converted model takes the same code path as any.
"""

import pickle
import re

import torch
from torch import Tensor

from .common.files import FilePath, located
from .model.bert import config_from_bert
from .model.geometry import CLASS_COLUMN, CLASS_SCALE
from .model.modeling import VDBertForVisualDialog
from .model.processor import History, VDBertProcessor

# Our key: the original's, wherever the two differ.
_ORIGINAL_NAMES = {
    "bert.embeddings.regions.features.weight": "vis_embed.0.weight",
    "bert.embeddings.regions.features.bias": "vis_embed.0.bias",
    "bert.embeddings.regions.geometry.weight": "vis_pe_embed.0.weight",
    "bert.embeddings.regions.geometry.bias": "vis_pe_embed.0.bias",
    "cls.predictions.decoder.bias": "cls.predictions.bias",
}
# Of these the original has more rows: (how many, which of them it uses).
_ROWS = {
    "bert.embeddings.token_type_embeddings.weight": (6, slice(0, 2)),
    "cls.seq_relationship.weight": (2, slice(1, 2)),
    "cls.seq_relationship.bias": (2, slice(1, 2)),
}
_LIMITS = {
    "max_context_length": 239,  # [CLS], 36 regions, [SEP], 200 tokens of text, [PRED]
    "max_answer_tokens": 10,
    "max_caption_tokens": 20,
    "max_past_answer_tokens": 8,
    "max_past_round_tokens": 20,
}


def convert_original(
    path: FilePath, bert: str, history: History = "all"
) -> tuple[VDBertForVisualDialog, VDBertProcessor]:
    """Convert a state dict that was built on `bert` and trained with that `history` mode."""
    processor = VDBertProcessor.from_bert(bert, history=history, **_LIMITS)
    with located(path):
        original = _load_weights(path)
        words, decoder = map(original.get, ("bert.embeddings.word_embeddings.weight", "cls.predictions.decoder.weight"))
        is_tied = words is not None and decoder is not None and words.equal(decoder)
        config = config_from_bert(
            bert, layer_norm_eps=1e-5, type_vocab_size=2, tie_word_embeddings=is_tied, stages=["original"]
        )
        model = VDBertForVisualDialog(config)
        model.load_state_dict(_translate(original, model.state_dict(), bert))
    return model.eval(), processor


def _load_weights(path: FilePath) -> dict[str, Tensor]:
    with open(path, "rb") as file:
        try:
            weights = torch.load(file, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, OSError):
            raise ValueError("it is damaged, or holds more than weights, which would not be safe to load.") from None
    if not isinstance(weights, dict) or not all(isinstance(value, Tensor) for value in weights.values()):
        raise ValueError("expected a flat state dict of tensors.")
    return {re.sub(r"^module\.", "", str(key)): value for key, value in weights.items()}


def _translate(original: dict[str, Tensor], ours: dict[str, Tensor], bert: str) -> dict[str, Tensor]:
    names = {key: _ORIGINAL_NAMES.get(key, key) for key in ours}
    for kind, keys in (("missing", {*names.values()} - {*original}), ("unknown", {*original} - {*names.values()})):
        if keys:
            raise ValueError(f"{len(keys)} {kind} key(s) for a VD-BERT on {bert}, such as {min(keys)}.")
    weights = {}
    for key, name in names.items():
        rows, used = _ROWS.get(key, (len(ours[key]), slice(None)))
        if original[name].shape != (expected := (rows, *ours[key].shape[1:])):
            raise ValueError(f"{name} must be {expected} for a VD-BERT on {bert}; got {tuple(original[name].shape)}.")
        if not original[name].isfinite().all():
            raise ValueError(f"{name} holds NaN or infinity.")
        weights[key] = original[name][used].float().clone()
    weights["bert.embeddings.regions.geometry.weight"][:, CLASS_COLUMN] *= CLASS_SCALE
    return weights
