"""A dataset of dialogs, seen as the rounds that are trained on or ranked."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any, Literal

import numpy as np
import pyarrow.compute as pc
from datasets import Dataset

from .builder import as_visdial, option_texts
from .files import ImageId, Picture, parse_id
from .mining import OptionMiner
from .parsing import normal_form

Selection = Literal["ranked", "answered", "dense"]


@dataclass(frozen=True)
class Round:
    """`dialog_id` is `None` where `image_id` tells the dialogs apart; `mined` says that the file had no options."""

    image_id: ImageId | None
    dialog_id: int | None
    round_id: int
    image: str | None
    caption: str
    history: list[tuple[str, str | None]]
    question: str
    answer: str | None
    options: list[str]
    gt_index: int | None
    relevance: list[float] | None
    mined: bool

    @property
    def picture(self) -> Picture:
        return self.image, self.image_id


class Rounds:
    """Some rounds of `dialogs`, in order, each with options: its own, or mined from the dialogs' other answers.

    Args:
        selection: `"ranked"` takes the rounds that have options, and every answered round of a dialog that has none;
            `"answered"` the rounds with a true answer; `"dense"` those with relevance.
    """

    def __init__(self, dialogs: Dataset, selection: Selection = "ranked") -> None:
        self.dialogs = as_visdial(dialogs)
        self._option_texts = option_texts(self.dialogs)
        table = self.dialogs.with_format("arrow")[:]
        image_ids = [None if value is None else parse_id(value) for value in table["image_id"].to_pylist()]
        self.pictures: list[Picture] = list(zip(table["image"].to_pylist(), image_ids, strict=True))
        self._dialogs_of_image = Counter(image_ids)

        turns = pc.list_flatten(table["dialog"])
        self._questions, self._answers = pc.struct_field(turns, "question"), pc.struct_field(turns, "answer")
        lengths = pc.list_value_length(table["dialog"]).to_numpy()
        self._starts = np.concatenate([[0], lengths.cumsum()])
        self._dialog_of = np.repeat(np.arange(len(lengths)), lengths)
        answered, has_options, dense = (
            pc.struct_field(turns, name).is_valid().to_numpy() for name in ("answer", "answer_options", "relevance")
        )
        self._answered_before = answered.cumsum() - answered
        is_plain = np.bincount(self._dialog_of, has_options)[self._dialog_of] == 0
        chosen, needed = {
            "ranked": (has_options | (is_plain & answered), "answer options or an answer"),
            "answered": (answered, "an answer"),
            "dense": (dense, "relevance; give a dense file"),
        }[selection]
        self._indices = np.flatnonzero(chosen)
        if not len(self._indices):
            raise ValueError(f"No round of these dialogs has {needed}.")

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[Round]:
        row, dialog = -1, {}
        for index in self._indices.tolist():
            if row != self._dialog_of[index]:
                row = int(self._dialog_of[index])
                dialog = self.dialogs[row]
            yield self._round(index, dialog, None)

    def get(self, index: int, rng: random.Random | None = None) -> Round:
        """One round. Mined options depend on the dialogs alone, unless `rng` draws their random part afresh."""
        index = int(self._indices[index])
        return self._round(index, self.dialogs[int(self._dialog_of[index])], rng)

    def answers(self) -> list[str]:
        """Every true answer of the dialogs."""
        return self._answers.drop_null().to_pylist()

    def shared_dialogs(self, other: "Rounds") -> list[int]:
        """The rows of `other` that are here too, whole or cut short: the same text, and no sign of another picture."""
        by_opening: dict[tuple[str, ...], dict[ImageId | None, list[tuple[str, ...]]]] = defaultdict(dict)
        for image_id, text in self._texts():
            by_opening[text[:3]].setdefault(image_id, []).append(text)
        shared = []
        for row, (image_id, text) in enumerate(other._texts()):
            by_image = by_opening.get(text[:3], {})
            groups = by_image.values() if image_id is None else (by_image.get(image_id, []), by_image.get(None, []))
            if any(known[: len(text)] == text[: len(known)] for group in groups for known in group):
                shared.append(row)
        return shared

    def _texts(self) -> Iterator[tuple[ImageId | None, tuple[str, ...]]]:
        """Each dialog's image id, and its caption followed by its questions and answers in turn."""
        turns = zip(self._questions.to_pylist(), self._answers.to_pylist(), strict=True)
        captions = self.dialogs["caption"][:]
        for (_, image_id), caption, length in zip(self.pictures, captions, np.diff(self._starts), strict=True):
            yield image_id, tuple(normal_form(text or "") for text in chain([caption], *islice(turns, length)))

    @cached_property
    def _miner(self) -> OptionMiner:
        return OptionMiner(self._questions.filter(self._answers.is_valid()).to_pylist(), self.answers())

    def _round(self, index: int, dialog: dict[str, Any], rng: random.Random | None) -> Round:
        row = self._dialog_of[index]
        *earlier, turn = dialog["dialog"][: index - self._starts[row] + 1]
        if mined := turn["answer_options"] is None:
            options, gt_index = self._miner.mine(int(self._answered_before[index]), rng)
        else:
            options, gt_index = [self._option_texts[option] for option in turn["answer_options"]], turn["gt_index"]
        image, image_id = self.pictures[row]
        return Round(
            image_id=image_id,
            dialog_id=dialog["dialog_id"] if image_id is None or self._dialogs_of_image[image_id] > 1 else None,
            round_id=len(earlier) + 1,
            image=image,
            caption=dialog["caption"],
            history=[(past["question"], past["answer"]) for past in earlier],
            question=turn["question"],
            answer=turn["answer"],
            options=options,
            gt_index=gt_index,
            relevance=turn["relevance"],
            mined=mined,
        )
