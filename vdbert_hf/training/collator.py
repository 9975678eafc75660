"""Examples to batches."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..model.processor import VDBertProcessor
from ..model.scoring import IGNORED
from .arguments import VDBertTrainingArguments
from .examples import Example
from .masking import TokenMasker

UNLABELLED = -1
Batch = dict[str, Tensor]


class RoundCollator:
    """The model's inputs for a stage, or for evaluation, beside three kinds of labels.

    `gt_index` (rounds,) and `relevance` (rounds, options) hold -1 where there is no label, and `relevance` -100 where
    there is no option. `counts` (rounds,) is false for fillers.
    """

    def __init__(self, processor: VDBertProcessor, args: VDBertTrainingArguments, attention: str) -> None:
        self.processor, self.stage, self.seq2seq_share = processor, args.stage, args.seq2seq_share
        self.seq2seq = attention == "seq2seq"
        self.masker = TokenMasker(processor.tokenizer, args.mlm_probability) if args.stage == "pretrain" else None

    def __call__(self, examples: Sequence[Example]) -> Batch:
        rounds = [example.round for example in examples]
        batch = dict(
            self.processor(
                [round.question for round in rounds],
                regions=[example.regions for example in examples],
                caption=[round.caption for round in rounds],
                history=[round.history for round in rounds],
                options=[round.options for round in rounds],
            )
        )
        relevance = [round.relevance or [UNLABELLED] * len(round.options) for round in rounds]
        batch["relevance"] = pad_sequence([torch.tensor(row).float() for row in relevance], True, IGNORED)
        batch["gt_index"] = torch.tensor([UNLABELLED if r.gt_index is None else r.gt_index for r in rounds])
        batch["counts"] = torch.tensor([example.counts for example in examples])
        if examples[0].rng is None:
            return batch

        if self.stage in ("generative", "joint"):
            batch["answer_ids"] = batch["option_ids"][:, 0].clone()
        if self.stage == "generative":
            del batch["option_ids"]
        if self.masker is not None:
            self._hide_tokens(batch, examples, self.masker)
        return batch

    def _hide_tokens(self, batch: Batch, examples: Sequence[Example], masker: TokenMasker) -> None:
        """Corrupt the context once and every option alike. Only the true answer's sequence gets labels."""
        tokenizer = self.processor.tokenizer
        contexts, options = batch["input_ids"], batch["option_ids"]
        region_counts = batch["region_mask"].sum(1, keepdim=True) if "region_mask" in batch else 0
        is_text = (batch["attention_mask"].cumsum(1) > region_counts + 1) & (contexts != tokenizer.pred_token_id)
        in_answer = options != tokenizer.pad_token_id
        if self.seq2seq:
            in_answer &= options != tokenizer.sep_token_id  # The score is read there.

        labels, mlm_only = [], []
        for row, (_, _, rng, _) in enumerate(examples):
            assert rng is not None
            mlm_only.append(rng.random() < self.seq2seq_share)
            of_context = masker.corrupt(contexts[row], is_text[row], rng)
            labels.append(torch.cat([of_context, masker.corrupt(options[row], in_answer[row], rng)[0]]))
        batch["mlm_labels"], batch["seq2seq_rounds"] = torch.stack(labels), torch.tensor(mlm_only)
        options[batch["seq2seq_rounds"], 1:] = tokenizer.pad_token_id
        batch["relevance"][batch["seq2seq_rounds"], 1:] = IGNORED
