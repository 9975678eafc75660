"""What VD-BERT takes from a plain BERT checkpoint."""

import dataclasses
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, BertConfig, BertForPreTraining, PreTrainedConfig

from ..common.hub import load_quietly
from .config import VDBertConfig
from .tokenizer import VDBertTokenizer


def load_bert_config(name: str) -> BertConfig:
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if config.model_type != "bert":
        advice = " Load it with from_pretrained." if config.model_type == VDBertConfig.model_type else ""
        raise ValueError(f"Expected a BERT, but {name} is a {config.model_type} model.{advice}")
    return config


def config_from_bert(name: str, **fields: Any) -> VDBertConfig:
    """BERT's sizes and its vocabulary's ids, overridden by `fields`."""
    common = {field.name for field in dataclasses.fields(PreTrainedConfig)}
    own = {field.name for field in dataclasses.fields(VDBertConfig)} - common
    if unknown := sorted(fields.keys() - own - common - {"attn_implementation"}):
        raise ValueError(f"VDBertConfig has no field {unknown[0]!r}. Its own are: {', '.join(sorted(own))}.")
    bert, tokenizer = load_bert_config(name), VDBertTokenizer.from_pretrained(name)
    inherited = {key: value for key, value in bert.to_dict().items() if key in own}
    inherited |= tokenizer.config_fields() | {"vocab_size": max(bert.vocab_size, len(tokenizer)), "use_cache": True}
    return VDBertConfig(**inherited | fields)


def load_bert_weights(name: str) -> dict[str, Tensor]:
    """The weights to start from, under VD-BERT's names. The checkpoint may lack heads, but no part of the encoder."""
    bert, missing = load_quietly(BertForPreTraining, name)
    if lacking := sorted(key for key in missing if not key.startswith(("cls.", "bert.pooler."))):
        raise ValueError(f"{name} lacks {len(lacking)} of BERT's weights, such as {lacking[0]}.")
    weights = {key: value for key, value in bert.state_dict().items() if key not in missing}
    if bert.config.tie_word_embeddings:
        weights.pop("cls.predictions.decoder.weight", None)
    # A new vocabulary head starts by comparing states with the word embeddings as they are, and so learns sooner.
    weights.setdefault("cls.predictions.transform.dense.weight", torch.eye(bert.config.hidden_size))
    if "cls.predictions.bias" in weights:
        weights["cls.predictions.decoder.bias"] = weights.pop("cls.predictions.bias")
    for key in weights.keys() & {"cls.seq_relationship.weight", "cls.seq_relationship.bias"}:
        # BERT's class 0 means "is next", so this one logit is the log-odds of a right answer.
        weights[key] = weights[key][:1] - weights[key][1:]
    return weights
