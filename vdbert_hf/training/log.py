"""Keeping a model's `training_log`, from which its card is written."""

from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..data.builder import source_files
from ..data.rounds import Rounds
from ..model.config import VDBertConfig
from ..ranking.metrics import METRICS
from ..regions.extractors import Identity, describe


class TrainingLog(TrainerCallback):
    """An entry's evaluations are those of the weights as they stand, never those of an earlier step."""

    def __init__(self, config: VDBertConfig) -> None:
        self.config = config
        self._evaluations_by_step: dict[int, dict[str, Any]] = {}

    def begin(self, stage: str, rounds: Rounds, extractor: Identity | None, resumes: bool) -> None:
        config = self.config
        if (config.stages or [])[-1:] != [stage]:
            config.stages = [*(config.stages or []), stage]
        entry = {"stage": stage, "files": source_files(rounds.dialogs), "rounds": len(rounds)}
        log = config.training_log or []
        if not (resumes and log and entry.items() <= log[-1].items()):
            rest = {"extractor": extractor and describe(extractor), "steps": 0, "evaluations": {}}
            config.training_log = [*log, entry | rest]
        self._evaluations_by_step.clear()

    def add_evaluation(self, rounds: Rounds, scoring: str, metrics: dict[str, float], prefix: str) -> None:
        if self.config.training_log:
            entry = self.config.training_log[-1]
            row = {"files": source_files(rounds.dialogs), "rounds": len(rounds), "scoring": scoring}
            values = {name: metrics[f"{prefix}_{name}"] for name in METRICS if f"{prefix}_{name}" in metrics}
            entry["evaluations"][prefix] = row | values
            self._evaluations_by_step[entry["steps"]] = entry["evaluations"]

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._move_to(state.global_step)

    def on_train_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._move_to((args.load_best_model_at_end and state.best_global_step) or state.global_step)

    def _move_to(self, step: int) -> None:
        assert self.config.training_log
        self.config.training_log[-1].update(steps=step, evaluations=self._evaluations_by_step.get(step, {}))
