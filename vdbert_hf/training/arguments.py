"""The settings of a training stage."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import torch
from transformers import TrainingArguments

from ..model.config import Scoring, check_choice

Stage = Literal["pretrain", "discriminative", "generative", "joint", "dense"]
DenseLoss = Literal["listnet", "listmle", "approx_ndcg", "pointwise"]

_UNSUPPORTED = ("label_smoothing_factor", "neftune_noise_alpha", "batch_eval_metrics", "eval_do_concat_batches")


def _setting(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


class Lists(NamedTuple):
    """The settings whose defaults depend on the ranking attention. `dense_options=None` means all."""

    wrong_options: int
    dense_options: int | None
    dense_temperature: float


_DEFAULT_LISTS = {"bidirectional": Lists(1, 30, 1.0), "seq2seq": Lists(15, None, 0.2)}


@dataclass
class VDBertTrainingArguments(TrainingArguments):
    """`TrainingArguments` with a stage and its settings. Batch sizes count rounds.

    Three defaults are the paper's in place of the usual ones: a learning rate of 3e-5, 10% warm-up and batches of 32.
    """

    stage: Stage = _setting("discriminative", "What to train; joint is discriminative and generative together.")
    num_wrong_options: int | None = _setting(
        None,
        "Wrong options a round, drawn afresh each epoch. One gives the paper's binary loss, more a softmax. "
        "By default 1 under bidirectional ranking and 15 under seq2seq.",
    )
    mlm_probability: float = _setting(0.15, "pretrain: the share of text tokens to hide.")
    seq2seq_share: float = _setting(0.0, "pretrain: the share of rounds that get the seq2seq mask and MLM only.")
    generation_weight: float = _setting(1.0, "joint: the weight of the generation loss beside that of ranking.")
    dense_loss: DenseLoss = _setting("listnet", "dense: the ranking loss.")
    dense_temperature: float | None = _setting(
        None,
        "dense: what ListNet divides relevance by; lower is sharper. "
        "By default the paper's 1 under bidirectional ranking, and 0.2 under seq2seq, whose lists are longer.",
    )
    num_dense_options: int | None = _setting(
        None,
        "dense: the length of a list. Every relevant option is kept, and others fill it up. "
        "By default 30 under bidirectional ranking and all under seq2seq.",
    )
    true_answer_weight: float = _setting(0.0, "dense: the weight of an added softmax loss on the true answer.")
    scoring: Scoring | None = _setting(None, "How evaluation ranks. By default as suits the model's last stage.")

    learning_rate: float = _setting(3e-5, "The peak learning rate.")
    warmup_steps: float = _setting(0.1, "Warm-up, in steps or, below 1, as a share of them.")
    per_device_train_batch_size: int = _setting(32, "Rounds in a training batch on each device.")

    def __post_init__(self) -> None:
        check_choice("stage", self.stage, Stage)
        check_choice("dense_loss", self.dense_loss, DenseLoss)
        for name, requirement, holds in (
            ("num_wrong_options", "at least 1", self.num_wrong_options is None or self.num_wrong_options >= 1),
            ("num_dense_options", "at least 2", self.num_dense_options is None or self.num_dense_options >= 2),
            ("mlm_probability", "above 0 and at most 1", 0 < self.mlm_probability <= 1),
            ("seq2seq_share", "at least 0 and below 1", 0 <= self.seq2seq_share < 1),
            ("generation_weight", "above 0", self.generation_weight > 0),
            ("dense_temperature", "above 0", self.dense_temperature is None or self.dense_temperature > 0),
            ("true_answer_weight", "at least 0", self.true_answer_weight >= 0),
            (
                "train_sampling_strategy",
                "random or sequential, since batches carry no padding to save",
                self.train_sampling_strategy in ("random", "sequential"),
            ),
        ):
            if not holds:
                raise ValueError(f"{name} must be {requirement}; got {getattr(self, name)}.")
        for name in _UNSUPPORTED:
            if getattr(self, name) != getattr(TrainingArguments, name):
                raise ValueError(f"VDBertTrainer does not support {name}; leave it at its default.")

        self.remove_unused_columns = False
        # Left unsaid, several CPU processes would each train alone, and bfloat16 would be refused.
        self.use_cpu: bool = self.use_cpu or not torch.accelerator.is_available()
        if self.ddp_find_unused_parameters is None:  # type: ignore[has-type]
            self.ddp_find_unused_parameters = True  # Most stages leave one head out.
        if self.metric_for_best_model in ("mean", "eval_mean") and self.greater_is_better is None:  # type: ignore[has-type]
            self.greater_is_better = False
        super().__post_init__()

    def __getstate__(self) -> dict[str, Any]:
        # The Trainer pickles its arguments beside the weights, and a folder that gets shared must not hold the token.
        return self.__dict__ | {"hub_token": None}

    def lists(self, ranking_attention: str) -> Lists:
        default = _DEFAULT_LISTS[ranking_attention]
        return Lists(
            0 if self.stage == "generative" else self.num_wrong_options or default.wrong_options,
            self.num_dense_options or default.dense_options,
            self.dense_temperature or default.dense_temperature,
        )
