"""A dataset of dialogs, seen as the rounds that are trained on or ranked."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, groupby
from typing import Any, Literal

import numpy as np
import pyarrow.compute as pc
from datasets import Dataset, IterableDataset

from ..common.files import ImageId, Picture, RoundKey, parse_id
from .builder import as_visdial, option_texts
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
    def key(self) -> RoundKey:
        return RoundKey(self.image_id, self.round_id, self.dialog_id)

    @property
    def picture(self) -> Picture:
        return self.image, self.image_id


class Rounds:
    """Some rounds of `dialogs`, in order, each with options: its own, or mined from the dialogs' other answers.

    Args:
        selection: `"ranked"` takes the rounds that have options, and every answered round of a dialog that has none;
            `"answered"` the rounds with a true answer; `"dense"` those with relevance.
    """

    def __init__(self, dialogs: Dataset | IterableDataset, selection: Selection = "ranked") -> None:
        self.dialogs, self._selection = as_visdial(dialogs), selection
        self._option_texts = np.array(option_texts(self.dialogs), dtype=object)
        table = self.dialogs.with_format("arrow")[:]
        self._captions, self._dialog_ids = table["caption"].to_pylist(), table["dialog_id"].to_pylist()
        image_ids = [None if value is None else parse_id(value) for value in table["image_id"].to_pylist()]
        self.pictures: list[Picture] = list(zip(table["image"].to_pylist(), image_ids, strict=True))
        self._dialogs_of_image = Counter(image_ids)

        # A column for each field of a round. The options, which are most of the data, stay in the dataset's file.
        column = partial(pc.struct_field, pc.list_flatten(table["dialog"]))
        self._questions, self._answers = column("question").combine_chunks(), column("answer").combine_chunks()
        self._options, self._gt_indices, self._relevance = map(column, ("answer_options", "gt_index", "relevance"))
        lengths = pc.list_value_length(table["dialog"]).to_numpy()
        self._starts = np.concatenate([[0], lengths.cumsum()])
        self._dialog_of = np.repeat(np.arange(len(lengths)), lengths)
        answered, has_options, dense = (
            column(name).is_valid().to_numpy() for name in ("answer", "answer_options", "relevance")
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

    def __reduce__(self) -> tuple[Any, ...]:
        return Rounds, (self.dialogs, self._selection)  # A loader's worker maps the file, and gets no copy of it.

    def __iter__(self) -> Iterator[Round]:
        for row, indices in groupby(self._indices.tolist(), key=self._dialog_of.__getitem__):
            pairs = self._pairs(row)
            yield from (self._round(index, pairs, None) for index in indices)

    def get(self, index: int, rng: random.Random | None = None) -> Round:
        """One round. Mined options depend on the dialogs alone, unless `rng` draws their random part afresh."""
        index = int(self._indices[index])
        return self._round(index, self._pairs(self._dialog_of[index]), rng)

    def questions(self) -> list[str]:
        """Each round's question."""
        return self._questions.take(self._indices).to_pylist()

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
        for row, ((_, image_id), caption) in enumerate(zip(self.pictures, self._captions, strict=True)):
            yield image_id, tuple(normal_form(text or "") for text in chain([caption], *self._pairs(row)))

    def _pairs(self, row: int) -> list[tuple[str, str | None]]:
        turns = slice(*self._starts[row : row + 2].tolist())
        return list(zip(self._questions[turns].to_pylist(), self._answers[turns].to_pylist(), strict=True))

    @cached_property
    def _miner(self) -> OptionMiner:
        return OptionMiner(self._questions.filter(self._answers.is_valid()).to_pylist(), self.answers())

    def _round(self, index: int, pairs: list[tuple[str, str | None]], rng: random.Random | None) -> Round:
        row = self._dialog_of[index]
        *history, (question, answer) = pairs[: index - self._starts[row] + 1]
        if (listed := self._options[index].values) is None:
            options, gt_index = self._miner.mine(int(self._answered_before[index]), rng)
        else:
            options, gt_index = self._option_texts[listed.to_numpy()].tolist(), self._gt_indices[index].as_py()
        image, image_id = self.pictures[row]
        return Round(
            image_id=image_id,
            dialog_id=self._dialog_ids[row] if image_id is None or self._dialogs_of_image[image_id] > 1 else None,
            round_id=len(history) + 1,
            image=image,
            caption=self._captions[row],
            history=history,
            question=question,
            answer=answer,
            options=options,
            gt_index=gt_index,
            relevance=self._relevance[index].as_py(),
            mined=listed is None,
        )
