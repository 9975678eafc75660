"""VisDial's official JSON, plain dialogs and dense labels, checked and brought into one form."""

import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..common.files import FilePath, located, parse_id, parse_int, parse_list, parse_object, read_json_values
from ..common.limits import check_length, check_option_count

Record = dict[str, Any]


class DialogParser:
    """Collects `dialogs`, whose options are indices into `answers`, where each distinct string stands once."""

    def __init__(self) -> None:
        self.dialogs: list[Record] = []
        self.answers: list[str] = []
        self._answer_indices: dict[str, int] = {}
        # The official files give indices into these two tables in place of strings.
        self._questions: list[str] | None = None
        self._official_answers = np.empty(0, dtype=np.int64)

    def read(self, path: FilePath, dense: FilePath | None = None) -> None:
        """Make `dialogs` those of a file, with the labels of a `dense` file. `answers` keeps what it has."""
        self.dialogs, self._questions = [], None
        with located(path):
            records = read_json_values(path)
            if len(records) == 1 and isinstance(records[0], dict) and "dialog" not in records[0]:
                data = parse_object(records[0].get("data", records[0]), "dialogs", "questions", "answers")
                self._questions = _texts(data["questions"], "questions")
                self._official_answers = self._index(data["answers"], "answers")
                records = parse_list(data["dialogs"], "dialogs")
            self.add(records, Path(path).resolve().parent)
        if dense is not None:
            self._read_dense(dense)

    def add(self, records: Iterable[Any], folder: Path) -> None:
        """Parse dialogs whose pictures are named relative to `folder`."""
        for number, record in enumerate(records, 1):
            with located(f"dialog {number}"):
                self.dialogs.append(self._dialog(parse_object(record, "dialog"), folder))
        if not self.dialogs:
            raise ValueError("there are no dialogs.")

    def _read_dense(self, path: FilePath) -> None:
        """Attach the relevance of a dense file to the rounds that it names."""
        by_image = defaultdict(list)
        for dialog in self.dialogs:
            by_image[dialog["image_id"]].append(dialog)
        seen = set()
        with located(path):
            if not (labels := read_json_values(path)):
                raise ValueError("there are no labels.")
            for number, label in enumerate(labels, 1):
                with located(f"label {number}"):
                    label = parse_object(label, "image_id", "round_id")
                    image_id, round_id = parse_id(label["image_id"]), parse_int(label["round_id"], "round_id")
                    dialogs = by_image.get(image_id, [])
                    if len(dialogs) > 1:
                        raise ValueError(
                            f"image {image_id} has {len(dialogs)} dialogs; give `relevance` in their own rounds."
                        )
                    if not dialogs or not 1 <= round_id <= len(dialogs[0]["dialog"]):
                        raise ValueError(f"image {image_id}, round {round_id} fits no dialog. Is this the right split?")
                    if (image_id, round_id) in seen:
                        raise ValueError(f"image {image_id}, round {round_id} is labelled twice.")
                    seen.add((image_id, round_id))
                    turn = dialogs[0]["dialog"][round_id - 1]
                    values = label.get("gt_relevance", label.get("relevance"))
                    turn["relevance"] = _relevance(values, turn["answer_options"])

    def _dialog(self, record: Record, folder: Path) -> Record:
        turns = []
        for round_id, turn in enumerate(parse_list(record["dialog"], "dialog"), 1):
            with located(f"round {round_id}"):
                turns.append(self._round(turn))
        if not turns:
            raise ValueError("it has no rounds.")
        image, image_id = record.get("image") or record.get("image_path"), record.get("image_id")
        if not isinstance(image, str | None):
            raise ValueError(f"image must be a path; got {image!r:.60}.")
        if image is not None:
            image = folder / image.strip().replace("\\", "/")
            image_id = image.stem if image_id is None else image_id
        return {
            "dialog_id": len(self.dialogs),
            "image_id": None if image_id is None else parse_id(image_id),
            "image": None if image is None else str(image),
            "caption": "" if record.get("caption") is None else _text(record["caption"]),
            "dialog": turns,
        }

    def _round(self, turn: Any) -> Record:
        if isinstance(turn, list) and len(turn) == 2:
            turn = {"question": turn[0], "answer": turn[1]}
        turn = parse_object(turn, "question")
        question, answer, options = turn["question"], turn.get("answer"), turn.get("answer_options")
        if options is not None and not parse_list(options, "answer_options"):
            raise ValueError("answer_options is empty; leave it out to have options mined.")
        if options is not None:
            check_option_count(len(options))
        if self._questions is None:
            question, answer = _text(question), None if answer is None else _text(answer)
            options = None if options is None else self._index(options, "answer_options")
        else:
            answers = self._official_answers
            question = self._questions[_position(question, len(self._questions), "question")]
            answer = None if answer is None else self.answers[answers[_position(answer, len(answers), "answer")]]
            options = None if options is None else answers[_positions(options, len(answers))]

        gt_index = None if options is None else self._true_index(options, answer, turn.get("gt_index"))
        return {
            "question": question,
            "answer": self.answers[options[gt_index]] if answer is None and gt_index is not None else answer,
            "answer_options": options,
            "gt_index": gt_index,
            "relevance": None if turn.get("relevance") is None else _relevance(turn["relevance"], options),
        }

    def _true_index(self, options: np.ndarray, answer: str | None, given: Any) -> int | None:
        if given is not None:
            index = _position(given, len(options), "gt_index")
            option = self.answers[options[index]]
            if answer is not None and answer != option and normal_form(option) != normal_form(answer):
                raise ValueError(f"gt_index {index} (counted from 0) is {option!r}, but the answer is {answer!r}.")
            return index
        if answer is None:
            return None
        texts = [self.answers[option] for option in options]
        if answer in texts:
            return texts.index(answer)
        if normal_form(answer) not in (texts := list(map(normal_form, texts))):
            raise ValueError(f"the answer {answer!r} is not among answer_options.")
        return texts.index(normal_form(answer))

    def _index(self, values: object, name: str) -> np.ndarray:
        indices = []
        for text in _texts(values, name):
            indices.append(self._answer_indices.setdefault(text, len(self.answers)))
            if indices[-1] == len(self.answers):
                self.answers.append(text)
        return np.array(indices, dtype=np.int64)


def normal_form(text: str) -> str:
    """What is left of a text when capitals, spacing and a closing question mark do not count.

    >>> normal_form(" Is it  RED ?")
    'is it red'
    """
    return " ".join(unicodedata.normalize("NFC", text).lower().split()).rstrip("? ")


def _text(value: object) -> str:
    if isinstance(value, str):
        return check_length(value.strip())
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
        raise ValueError(f"expected text; got {value!r:.60}.")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _texts(values: object, name: str) -> list[str]:
    entries, texts = parse_list(values, name), []
    try:
        for entry in entries:
            texts.append(_text(entry))
    except ValueError as error:
        raise ValueError(f"{name}[{len(texts)}]: {error}") from None
    return texts


def _position(value: object, length: int, name: str) -> int:
    index = value if type(value) is int else parse_int(value, name)
    if not 0 <= index < length:
        raise ValueError(f"{name} must be an index from 0 to {length - 1}; got {index}.")
    return index


def _positions(values: list[Any], length: int) -> np.ndarray:
    if set(map(type, values)) == {int}:
        with suppress(OverflowError):  # A negative number, or a huge one.
            if (indices := np.frombuffer(array("I", values), np.uintc)).max() < length:
                return indices
    return np.array([_position(value, length, "each of answer_options") for value in values])


def _relevance(values: object, options: np.ndarray | None) -> list[float]:
    values = parse_list(values, "relevance")
    if options is None or len(values) != len(options):
        raise ValueError(f"relevance has {len(values)} values for {0 if options is None else len(options)} options.")
    for value in values:
        if not isinstance(value, int | float) or not 0 <= value <= 1:
            raise ValueError(f"relevance must be numbers from 0 to 1; got {value!r:.60}.")
    return [float(value) for value in values]
