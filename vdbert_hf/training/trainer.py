"""The Trainer for all stages."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from datasets import Dataset, IterableDataset
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import Trainer
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_utils import PredictionOutput, TrainOutput

from ..common.files import FilePath
from ..data.rounds import Rounds
from ..model.card import write_card
from ..model.modeling import VDBertForVisualDialog
from ..model.processor import VDBertProcessor
from ..model.scoring import IGNORED
from ..ranking.losses import true_answer
from .arguments import VDBertTrainingArguments
from .checkpoints import is_whole, last_whole_checkpoint
from .collator import UNLABELLED, Batch, RoundCollator
from .evaluation import compute_metrics
from .examples import EpochSampler, EvaluationExamples, TrainingExamples
from .log import TrainingLog
from .memory import reusing_freed_memory
from .objective import Objective
from .pictures import RegionSupply

_LABELS = ("gt_index", "relevance", "counts")
Dialogs: TypeAlias = Dataset | IterableDataset


class VDBertTrainer(Trainer):
    """Trains one stage on dialogs from `load_visdial` or `vdbert export`, or on a dataset of plain dialogs.

    It needs no collator or metric function. `evaluate()` gives the VisDial metrics, and as its loss the true answer's
    cross-entropy among all options. `predict()` gives scores (rounds, options) in the order of the input.

    Args:
        processing_class: The model's `VDBertProcessor`.
        regions: One or more region files.
        images: The folder of the pictures, needed where the dialogs' own `image` paths do not find them.
        extractor: What turns pictures into regions. By default the one that the processor records.

    A model that has not learnt from regions yet is fitted to those given, and becomes text-only if there are none.
    """

    args: VDBertTrainingArguments
    loss_is_scaled_for_ga = True

    def __init__(
        self,
        model: VDBertForVisualDialog,
        args: VDBertTrainingArguments | None = None,
        *,
        processing_class: VDBertProcessor,
        train_dataset: Dialogs | None = None,
        eval_dataset: Dialogs | dict[str, Dialogs] | None = None,
        regions: FilePath | Sequence[FilePath] | None = None,
        images: FilePath | None = None,
        extractor: str | None = None,
        **kwargs: Any,
    ) -> None:
        args = VDBertTrainingArguments() if args is None else args
        if not isinstance(args, VDBertTrainingArguments):
            raise TypeError(f"args must be VDBertTrainingArguments; got {type(args).__name__}.")
        processing_class.tokenizer.check_fits(model.config)
        attention = model.config.ranking_attention
        kwargs.setdefault("data_collator", RoundCollator(processing_class, args, attention))
        kwargs.setdefault("compute_metrics", compute_metrics)
        super().__init__(model, args, processing_class=processing_class, **kwargs, eval_dataset=eval_dataset)

        self.training_log = TrainingLog(model.config)
        self.add_callback(self.training_log)
        self.supply = RegionSupply(regions, images, extractor, args.device)
        self.train_dataset: TrainingExamples | None = None
        if train_dataset is not None:
            rounds = Rounds(train_dataset, "dense" if args.stage == "dense" else "answered")
            with args.main_process_first(local=True, desc="regions"):
                source = self.supply.open(rounds.pictures, model, processing_class, adapt=True)
            self.train_dataset = TrainingExamples(rounds, source, args, attention)
            self.train_dataset.check_questions_fit(processing_class)
            self.objective = Objective(args, model.config)
            self._term_sums = torch.zeros(len(self.objective.weights), device=args.device)
            self._unlogged_steps = 0
        if isinstance(eval_dataset, dict):
            self.eval_dataset: Any = {name: self._held_out(dialogs) for name, dialogs in eval_dataset.items()}
        elif eval_dataset is not None:
            self.eval_dataset = self._held_out(eval_dataset)

    def train(self, resume_from_checkpoint: FilePath | bool | None = None, **kwargs: Any) -> TrainOutput:
        """Train the stage. `resume_from_checkpoint=True` goes on from the last checkpoint that was saved whole."""
        if self.train_dataset is None:
            raise ValueError("Training needs a train_dataset.")
        self.model.check_not_int8("trained")
        if resume_from_checkpoint is True:
            if (resume_from_checkpoint := last_whole_checkpoint(self.args.output_dir)) is None:
                raise ValueError(f"{self.args.output_dir} holds no whole checkpoint to resume from.")
        elif resume_from_checkpoint and not is_whole(resume_from_checkpoint):
            raise ValueError(f"{resume_from_checkpoint} is not a whole checkpoint.")

        if self.objective.weights.keys() & {"mlm", "generation"}:
            self._start_new_vocabulary_head(self.train_dataset.rounds.answers())
        rounds, extractor = self.train_dataset.rounds, self.processing_class.extractor
        self.training_log.begin(self.args.stage, rounds, extractor, resumes=bool(resume_from_checkpoint))
        if self.eval_dataset is not None:
            self.model.config.choose_scoring(self.args.scoring)
        with reusing_freed_memory() if self.args.device.type == "cpu" else nullcontext():
            return super().train(str(resume_from_checkpoint) if resume_from_checkpoint else None, **kwargs)

    def predict(self, test_dataset: Dialogs | Rounds, *args: Any, **kwargs: Any) -> PredictionOutput:
        """The scores of `Rounds(test_dataset)`, minus infinity where a round has fewer options, and any metrics."""
        output = super().predict(test_dataset, *args, **kwargs)
        return output._replace(predictions=np.where(output.label_ids[1] == IGNORED, -np.inf, output.predictions))

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader:
        return super().get_eval_dataloader(
            self._held_out(eval_dataset) if isinstance(eval_dataset, Dialogs) else eval_dataset
        )

    def get_test_dataloader(self, test_dataset: Dialogs | Rounds) -> DataLoader:
        rounds = test_dataset if isinstance(test_dataset, Rounds) else Rounds(test_dataset)
        return super().get_test_dataloader(self._evaluation_examples(rounds))

    def get_batch_samples(self, epoch_iterator: Iterator[Batch], num_batches: int, device: Any) -> tuple[list, Tensor]:
        """An update's batches, and what each term averages over in all of them, on all processes."""
        batches, _ = super().get_batch_samples(epoch_iterator, num_batches, device)
        counts = torch.stack([self.objective.count(batch) for batch in batches]).sum(0)
        self._unlogged_steps += 1
        return batches, self.accelerator.reduce(counts.to(device), "sum")

    def compute_loss(
        self, model: nn.Module, inputs: Batch, return_outputs: bool = False, num_items_in_batch: Tensor | None = None
    ) -> Any:
        output = model(**_model_inputs(inputs), scoring="nsp")
        counts = self.objective.count(inputs) if num_items_in_batch is None else num_items_in_batch
        terms = self.objective.total(inputs, output) / counts.clamp(min=1)
        if num_items_in_batch is not None:
            terms = terms * self.args.world_size  # Processes average their gradients, and these are parts of a sum.
        self._term_sums += terms.detach()
        loss = sum(weight * term for weight, term in zip(self.objective.weights.values(), terms, strict=True))
        return (loss, output) if return_outputs else loss

    @torch.no_grad()
    def prediction_step(
        self, model: nn.Module, inputs: Batch, prediction_loss_only: bool, ignore_keys: Any = None
    ) -> Any:
        inputs = self._prepare_inputs(inputs)
        scores = model(**_model_inputs(inputs), scoring=self.model.config.choose_scoring(self.args.scoring)).logits
        return None, scores, (inputs["gt_index"], inputs["relevance"])

    def evaluation_loop(self, dataloader: Any, *args: Any, metric_key_prefix: str = "eval", **kwargs: Any) -> Any:
        output = super().evaluation_loop(dataloader, *args, metric_key_prefix=metric_key_prefix, **kwargs)
        gt_index, relevance = map(torch.from_numpy, output.label_ids)
        if (labelled := gt_index != UNLABELLED).any():
            losses = true_answer(torch.from_numpy(output.predictions), gt_index.clamp(min=0), relevance != IGNORED)
            output.metrics[f"{metric_key_prefix}_loss"] = losses[labelled].mean().item()
        if dataloader.dataset.is_held_out:
            scoring = self.model.config.choose_scoring(self.args.scoring)
            self.training_log.add_evaluation(dataloader.dataset.rounds, scoring, output.metrics, metric_key_prefix)
        return output

    def create_model_card(self, *args: Any, **kwargs: Any) -> None:
        """Write the card that saving the model writes too."""
        if self.is_world_process_zero():
            write_card(self.args.output_dir, self.model.config)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """Add each term of the loss, unweighted, as `<term>_loss`."""
        if "loss" in logs:
            means = self.accelerator.reduce(self._term_sums, "mean") / max(self._unlogged_steps, 1)
            logs |= {f"{term}_loss": mean for term, mean in zip(self.objective.weights, means.tolist(), strict=True)}
            self._term_sums.zero_()
            self._unlogged_steps = 0
        super().log(logs, start_time)

    def _get_train_sampler(self, train_dataset: Any = None) -> EpochSampler:
        assert self.train_dataset is not None
        args = self.args
        is_shared = args.world_size > 1 and not args.dataloader_drop_last
        return EpochSampler(
            self.train_dataset,
            shuffle=args.train_sampling_strategy == "random",
            multiple=self._train_batch_size * args.world_size if is_shared else 1,
            epoch=lambda: int(self.state.epoch or 0),
        )

    def _save_checkpoint(self, model: nn.Module, trial: Any) -> None:
        # The state marks a checkpoint as whole, so one that an earlier run left under this name must lose it first.
        if self.args.should_save:
            folder = Path(self._get_output_dir(trial), f"checkpoint-{self.state.global_step}")
            (folder / TRAINER_STATE_NAME).unlink(missing_ok=True)
        super()._save_checkpoint(model, trial)

    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        self.accelerator.wait_for_everyone()  # Every process has saved its part before the state is written.

    def _held_out(self, dialogs: Dialogs) -> EvaluationExamples:
        rounds = Rounds(dialogs)
        if self.train_dataset is not None and (shared := self.train_dataset.rounds.shared_dialogs(rounds)):
            raise ValueError(
                f"{len(shared)} of the evaluation dialogs are among the training dialogs, such as dialog "
                f"{shared[0] + 1} (image {rounds.pictures[shared[0]][1]}). Evaluate on dialogs that are held out."
            )
        return self._evaluation_examples(rounds, is_held_out=True)

    def _evaluation_examples(self, rounds: Rounds, is_held_out: bool = False) -> EvaluationExamples:
        with self.args.main_process_first(local=True, desc="regions"):
            source = self.supply.open(rounds.pictures, self.model, self.processing_class)
        examples = EvaluationExamples(rounds, source, is_held_out)
        examples.check_questions_fit(self.processing_class)
        return examples

    @torch.no_grad()
    def _start_new_vocabulary_head(self, answers: list[str]) -> None:
        """Set a bias that is still zero to the answers' log token frequencies, which steps would take long to learn."""
        bias = self.model.get_output_embeddings().bias
        if not bias.requires_grad or bias.any():
            return
        tokens = self.processing_class.tokenize(answers)
        counts = Counter(token for answer in answers for token in tokens[answer])
        counts[self.model.config.eos_token_id] = len(answers)
        frequencies = torch.tensor([counts[token] + 0.1 for token in range(len(bias))])
        bias.copy_((frequencies / frequencies.sum()).log())


def _model_inputs(batch: Batch) -> Batch:
    return {name: value for name, value in batch.items() if name not in _LABELS}
