"""Which rounds a step sees, and with which options.

All that is random about an example comes from the seed, the epoch and the round. So it is the same on any number of
processes and loader workers, with any accumulation, and after resuming.
"""

import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from ..common.files import located
from ..data.builder import source_files
from ..data.rounds import Round, Rounds
from ..model.processor import VDBertProcessor
from ..regions.extractors import Regions
from ..regions.sources import RegionSource
from .arguments import VDBertTrainingArguments


class Draw(NamedTuple):
    """A round in one epoch. A filler, which only evens out the processes' last batches, does not count."""

    round_index: int
    epoch: int
    counts: bool = True


class Example(NamedTuple):
    """`rng` is `None` in evaluation."""

    round: Round
    regions: Regions | None
    rng: random.Random | None = None
    counts: bool = True


class EvaluationExamples(torch.utils.data.Dataset[Example]):
    def __init__(self, rounds: Rounds, regions: RegionSource | None, is_held_out: bool = False) -> None:
        self.rounds, self.regions, self.is_held_out = rounds, regions, is_held_out

    def __len__(self) -> int:
        return len(self.rounds)

    def __getitem__(self, index: int) -> Example:
        return self._with_regions(self.rounds.get(index))

    def check_questions_fit(self, processor: VDBertProcessor) -> None:
        """Refuse now what the collator would refuse hours later: a question that is too long for the context."""
        most_regions = 0 if self.regions is None else self.regions.most_regions
        room = processor.max_context_length - most_regions - len(("[CLS]", "[SEP]", "?", "[PRED]"))
        # A token stands for at least one byte, so most questions need no tokenizing.
        long = {index: text for index, text in enumerate(self.rounds.questions()) if len(text.encode()) > room}
        tokens = processor.tokenize(list(long.values())) if long else {}
        for index in (index for index, text in long.items() if len(tokens[text]) > room):
            round, regions, *_ = self._with_regions(self.rounds.get(index))
            files = source_files(self.rounds.dialogs)[:1]
            with located(": ".join([*files, str(round.key)])):
                processor(round.question, regions=regions)

    def _with_regions(self, round: Round) -> Example:
        return Example(round, None if self.regions is None else self.regions[round.picture])


class TrainingExamples(EvaluationExamples):
    """Rounds cut down to the options of their stage. Outside `dense`, the true answer comes first."""

    def __init__(self, rounds: Rounds, regions: RegionSource | None, args: VDBertTrainingArguments, attention: str):
        super().__init__(rounds, regions)
        self.seed = args.seed if args.data_seed is None else args.data_seed
        self.stage = args.stage
        self.wrong_options, self.dense_options, _ = args.lists(attention)
        self.needs_true_answer = args.true_answer_weight > 0

    def __getitem__(self, key: int | Draw) -> Example:
        index, epoch, counts = key if isinstance(key, Draw) else Draw(key, 0)
        rng = random.Random(f"{self.seed} {epoch} {index}")
        round = self.rounds.get(index, rng)
        chosen = self._dense_list(round, rng) if self.stage == "dense" else self._true_and_wrong(round, rng)
        round = replace(
            round,
            options=[round.options[option] for option in chosen],
            gt_index=chosen.index(round.gt_index) if round.gt_index in chosen else None,
            relevance=round.relevance and [round.relevance[option] for option in chosen],
        )
        return self._with_regions(round)._replace(rng=rng, counts=counts)

    def _true_and_wrong(self, round: Round, rng: random.Random) -> list[int]:
        assert round.gt_index is not None
        wrong = [option for option, text in enumerate(round.options) if text != round.options[round.gt_index]]
        return [round.gt_index, *rng.sample(wrong, min(self.wrong_options, len(wrong)))]

    def _dense_list(self, round: Round, rng: random.Random) -> list[int]:
        assert round.relevance is not None
        kept = {option for option, relevance in enumerate(round.relevance) if relevance > 0}
        if self.needs_true_answer and round.gt_index is not None:
            kept.add(round.gt_index)
        others = [option for option in range(len(round.options)) if option not in kept]
        room = max((self.dense_options or len(round.options)) - len(kept), 0)
        chosen = [*sorted(kept), *rng.sample(others, min(room, len(others)))]
        rng.shuffle(chosen)  # This breaks ListMLE's ties.
        return chosen


class EpochSampler(torch.utils.data.Sampler[Draw]):
    """Each round once, then fillers up to a multiple of `multiple`, where accelerate would repeat rounds instead."""

    def __init__(self, examples: TrainingExamples, shuffle: bool, multiple: int, epoch: Callable[[], int]) -> None:
        self.size, self.seed, self.shuffle, self.epoch = len(examples), examples.seed, shuffle, epoch
        self.fillers = -self.size % multiple

    def __len__(self) -> int:
        return self.size + self.fillers

    def __iter__(self) -> Iterator[Draw]:
        epoch = self.epoch()
        order = np.random.default_rng([self.seed, epoch]).permutation(self.size) if self.shuffle else range(self.size)
        yield from (Draw(int(index), epoch) for index in order)
        yield from [Draw(0, epoch, counts=False)] * self.fillers
