"""What each stage minimises: a weighted sum of terms, each a mean over the rounds or tokens of a whole update."""

from functools import partial

import torch
from torch import Tensor

from ..model.config import VDBertConfig
from ..model.modeling import VDBertOutput
from ..model.scoring import IGNORED
from ..ranking import losses
from .arguments import VDBertTrainingArguments
from .collator import UNLABELLED, Batch


class Objective:
    """`weights` names the stage's terms; `total` over `count`, both summed over an update, gives their values."""

    def __init__(self, args: VDBertTrainingArguments, config: VDBertConfig) -> None:
        self.weights = {
            "pretrain": {"nsp": 1.0, "mlm": 1.0},
            "discriminative": {"nsp": 1.0},
            "generative": {"generation": 1.0},
            "joint": {"nsp": 1.0, "generation": args.generation_weight},
            "dense": {"dense": 1.0} | ({"true_answer": args.true_answer_weight} if args.true_answer_weight else {}),
        }[args.stage]
        lists = args.lists(config.ranking_attention)
        self.is_binary = lists.wrong_options == 1
        self.pad_token_id = config.pad_token_id
        self.dense_loss = losses.DENSE_LOSSES[args.dense_loss]
        if args.dense_loss == "listnet":
            self.dense_loss = partial(self.dense_loss, temperature=lists.dense_temperature)

    def count(self, batch: Batch) -> Tensor:
        """How many rounds or tokens of the batch each term averages over, as (terms,)."""
        return torch.stack([self._items(term, batch).sum() for term in self.weights])

    def total(self, batch: Batch, output: VDBertOutput) -> Tensor:
        """Each term summed over the batch, as (terms,)."""
        return torch.stack(
            [(self._values(term, batch, output) * (self._items(term, batch) > 0)).sum() for term in self.weights]
        )

    def _items(self, term: str, batch: Batch) -> Tensor:
        counts = batch["counts"].long()
        if term == "mlm":
            return counts * (batch["mlm_labels"] != IGNORED).sum(1)
        if term == "generation":
            return counts * (batch["answer_ids"] != self.pad_token_id).sum(1)
        if term == "true_answer":
            return counts * (batch["gt_index"] != UNLABELLED)
        return counts * ~batch["seq2seq_rounds"] if "seq2seq_rounds" in batch else counts

    def _values(self, term: str, batch: Batch, output: VDBertOutput) -> Tensor:
        if term in ("mlm", "generation"):
            return -output["mlm_log_probs" if term == "mlm" else "answer_log_probs"].sum(1)
        scores, gt_index, mask = output["logits"], batch["gt_index"].clamp(min=0), batch["relevance"] != IGNORED
        if term == "dense":
            return self.dense_loss(scores, batch["relevance"], mask)
        if term == "nsp" and self.is_binary:
            return losses.pointwise(scores, torch.nn.functional.one_hot(gt_index, scores.shape[1]), mask)
        return losses.true_answer(scores, gt_index, mask)
