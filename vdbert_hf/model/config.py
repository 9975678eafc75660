"""The model's saved settings."""

import os
from typing import Any, Literal, get_args

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

from .sharing import STUB, Installed, write_stub

FORMAT_VERSION = 1

Attention = Literal["bidirectional", "seq2seq"]
Scoring = Literal["nsp", "likelihood", "likelihood_mean", "likelihood_without_end"]
Head = Literal["nsp", "mlm"]

HEADS_TRAINED_BY: dict[str, tuple[Head, ...]] = {
    "pretrain": ("nsp", "mlm"),
    "discriminative": ("nsp",),
    "generative": ("mlm",),
    "joint": ("nsp", "mlm"),
    "dense": ("nsp",),
    # A converted checkpoint does not say how it was trained, and the original always begins with `pretrain`.
    "original": ("nsp", "mlm"),
}


def check_choice(name: str, value: object, choices: object) -> None:
    """Refuse a `value` that is not one of the `Literal` type `choices`."""
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {', '.join(get_args(choices))}; got {value!r}.")


@strict
class VDBertConfig(Installed, PreTrainedConfig):
    """BERT's fields, with bert-base-uncased's values as defaults, and the following.

    Args:
        region_feature_size: Features per region, or `None` for a text-only model.
        ranking_attention: The mask of NSP ranking. `"bidirectional"` is the paper's and reads the score at [CLS];
            `"seq2seq"` reads it at the option's closing [SEP], so that all options share one encoding of the context.
        max_tree_nodes: Nodes of one answer tree. More options than fit are spread over several trees.
        max_tokens_per_pass: Tokens encoded together when no gradient is needed, which bounds memory.
            `None` suits the device.
        initialized_from: The BERT whose weights training began with, or `None` for random weights.
        stages: The training stages that the weights have been through, oldest first.
        training_log: For each run of the Trainer, its stage, data and evaluations. The model card is written from it.
        format_version: The layout of the checkpoint. One from a later release is refused.
        eos_token_id: The id of [SEP], which closes an answer.
    """

    model_type = "vdbert"

    vocab_size: int = 30522
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    hidden_act: str = "gelu"
    hidden_dropout_prob: float | int = 0.1
    attention_probs_dropout_prob: float | int = 0.1
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    initializer_range: float = 0.02
    layer_norm_eps: float = 1e-12
    tie_word_embeddings: bool = True
    use_cache: bool = True

    pad_token_id: int = 0
    eos_token_id: int = 102
    mask_token_id: int = 103
    pred_token_id: int = 4

    region_feature_size: int | None = 2048
    ranking_attention: str = "bidirectional"
    max_tree_nodes: int = 1024
    max_tokens_per_pass: int | None = None
    initialized_from: str | None = None
    stages: list[str] | None = None
    training_log: list[dict[str, Any]] | None = None
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: object) -> None:
        check_choice("ranking_attention", self.ranking_attention, Attention)
        if self.hidden_size % self.num_attention_heads:
            raise ValueError(
                f"hidden_size ({self.hidden_size}) must be a multiple of num_attention_heads "
                f"({self.num_attention_heads})."
            )
        super().__post_init__(**kwargs)

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        if (kind := config_dict.get("model_type", cls.model_type)) != cls.model_type:
            raise ValueError(f"Expected a VD-BERT, but this is a {kind} model. To start from a BERT, use from_bert.")
        if (version := config_dict.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise ValueError(
                f"This checkpoint has format version {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade vdbert_hf."
            )
        return super().from_dict(config_dict, **kwargs)

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        self.auto_map = {
            "AutoConfig": f"{STUB}.VDBertConfig",
            "AutoModel": f"{STUB}.VDBertModel",
            "AutoModelForPreTraining": f"{STUB}.VDBertForVisualDialog",
        }
        write_stub(save_directory)
        super().save_pretrained(save_directory, *args, **kwargs)

    @property
    def default_scoring(self) -> Scoring:
        """`likelihood` after the `generative` stage, otherwise `nsp`."""
        return "likelihood" if self.stages and self.stages[-1] == "generative" else "nsp"

    def has_trained(self, head: Head) -> bool:
        return any(head in HEADS_TRAINED_BY[stage] for stage in self.stages or ())

    def check_head(self, head: Head) -> None:
        """Refuse a head that a trained checkpoint never trained: its output would look plausible and mean nothing."""
        if self.stages and not self.has_trained(head):
            job, remedy = {
                "nsp": ("rank by NSP", "Use the likelihood scoring, or train the discriminative or joint stage."),
                "mlm": ("write answers or rank by likelihood", "Rank by nsp, or train the generative or joint stage."),
            }[head]
            raise ValueError(f"This checkpoint never learnt to {job} (its stages: {', '.join(self.stages)}). {remedy}")

    def choose_scoring(self, scoring: Scoring | None) -> Scoring:
        """`scoring`, or else the default. Refuses one that is unknown or needs an untrained head."""
        scoring = scoring or self.default_scoring
        check_choice("scoring", scoring, Scoring)
        self.check_head("nsp" if scoring == "nsp" else "mlm")
        return scoring
