"""Prediction files and challenge submissions."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..common.files import (
    FilePath,
    RoundKey,
    located,
    parse_id,
    parse_int,
    parse_list,
    parse_object,
    read_json_values,
    write_json,
)
from .ranks import ranks_from_scores


class Prediction(NamedTuple):
    """`ranks` and `scores` follow the order of the options. `options` holds those that were mined, not in a file."""

    ranks: np.ndarray
    scores: np.ndarray | None = None
    options: list[str] | None = None


Predictions = dict[RoundKey, Prediction]


def read_predictions(path: FilePath) -> Predictions:
    """Read a predictions file or a submission."""
    predictions: Predictions = {}
    with located(path):
        for number, record in enumerate(read_json_values(path), 1):
            with located(f"record {number}"):
                key, prediction = _parse(parse_object(record, "round_id", "ranks"))
                if predictions.setdefault(key, prediction) is not prediction:
                    raise ValueError(f"{key} is there twice.")
        if not predictions:
            raise ValueError("there are no predictions.")
    return predictions


def write_predictions(path: FilePath, predictions: Predictions, submission: bool = False) -> None:
    """Write all that is known or, as a `submission`, the ranks alone."""
    records = []
    for key, (ranks, scores, options) in predictions.items():
        record: dict[str, Any] = {"image_id": key.image_id, "round_id": key.round_id, "ranks": ranks.tolist()}
        if key.dialog_id is not None:
            record["dialog_id"] = key.dialog_id
        if scores is not None and not submission:
            record["scores"] = scores.tolist()
        if options is not None and not submission:
            record["options"] = options
        records.append(record)
    write_json(path, records)


def check_same_rounds(expected: Mapping[RoundKey, Any], given: Mapping[RoundKey, Any], source: str) -> None:
    """Refuse `given` unless it has exactly the rounds that `source` has."""
    for keys, others, wording in (
        (expected, given, "lacks {} round(s) of"),
        (given, expected, "has {} round(s) not in"),
    ):
        if strays := _missing(keys, others):
            raise ValueError(f"it {wording.format(len(strays))} {source}, such as {strays[0]}.")


def _missing(keys: Iterable[RoundKey], others: Mapping[RoundKey, Any]) -> list[RoundKey]:
    return [key for key in keys if key not in others]


def _parse(record: dict[str, Any]) -> tuple[RoundKey, Prediction]:
    image_id, dialog_id = record.get("image_id"), record.get("dialog_id")
    key = RoundKey(
        None if image_id is None else parse_id(image_id),
        parse_int(record["round_id"], "round_id"),
        None if dialog_id is None else parse_int(dialog_id, "dialog_id"),
    )
    ranks = _numbers(record["ranks"], "ranks")
    if not ranks or set(ranks) != _all_ranks(len(ranks)):
        raise ValueError(f"the ranks of {key} must hold each number from 1 to {len(ranks)} once.")
    scores = None if record.get("scores") is None else np.array(_numbers(record["scores"], "scores"), np.float64)
    if scores is not None and not np.isfinite(scores).all():
        raise ValueError(f"the scores of {key} must be finite; got NaN or infinity.")
    options = None if record.get("options") is None else [str(x) for x in parse_list(record["options"], "options")]
    for name, values in (("scores", scores), ("options", options)):
        if values is not None and len(values) != len(ranks):
            raise ValueError(f"{key} has {len(values)} {name} for {len(ranks)} ranks.")
    return key, Prediction(np.array(ranks, np.int64), scores, options)


def _numbers(values: object, name: str) -> list[float]:
    if not set(map(type, numbers := parse_list(values, name))) <= {int, float}:
        raise ValueError(f"{name} must be numbers; got {values!r:.60}.")
    return numbers


@lru_cache(maxsize=1)
def _all_ranks(count: int) -> frozenset[int]:
    return frozenset(range(1, count + 1))


def from_scores(scores: np.ndarray, options: list[str] | None = None) -> Prediction:
    return Prediction(ranks_from_scores(scores), scores, options)
