"""Predictions for a dataset's rounds, and predictions held against its labels."""

import numpy as np

from .common.files import located
from .data.parsing import normal_form
from .data.rounds import Rounds
from .ranking.metrics import RankedRound
from .ranking.predictions import Predictions, check_same_rounds, from_scores


def collect_predictions(rounds: Rounds, scores: np.ndarray) -> Predictions:
    """Name the rows of `VDBertTrainer.predict(...).predictions`."""
    predictions = {}
    for round, row in zip(rounds, scores, strict=True):
        with located(round.key):
            predictions[round.key] = from_scores(row[: len(round.options)], round.options if round.mined else None)
    return predictions


def match_labels(predictions: Predictions, rounds: Rounds) -> list[RankedRound]:
    """Pair predictions, in any order, with the labels of exactly the rounds that they cover."""
    by_key = {round.key: round for round in rounds}
    check_same_rounds(by_key, predictions, "the dialogs")
    matched = []
    for key, round in by_key.items():
        ranks, _, options = predictions[key]
        gt_index = round.gt_index
        if round.mined and options is not None:
            # The file's own list stays right even if the same dialogs would now be given other options.
            if (answer := normal_form(round.answer or "")) not in (texts := list(map(normal_form, options))):
                raise ValueError(f"the options of {key} lack its answer, {round.answer!r}.")
            gt_index = texts.index(answer)
        elif len(ranks) != len(round.options):
            raise ValueError(f"{key} has {len(ranks)} ranks for {len(round.options)} options.")
        matched.append(RankedRound(ranks, gt_index, round.relevance, (key.image_id, key.dialog_id), key.round_id))
    return matched
