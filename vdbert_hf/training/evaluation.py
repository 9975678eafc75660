"""The VisDial metrics from what the Trainer's evaluation loop gathers."""

from transformers import EvalPrediction

from ..model.scoring import IGNORED
from ..ranking.metrics import RankedRound, visdial_metrics
from ..ranking.ranks import ranks_from_scores
from .collator import UNLABELLED


def compute_metrics(gathered: EvalPrediction) -> dict[str, float]:
    """`predictions` are the scores, and `label_ids` the collator's `gt_index` and `relevance`."""
    rounds = []
    for scores, gt_index, relevance in zip(gathered.predictions, *gathered.label_ids, strict=True):
        present = relevance != IGNORED
        rounds.append(
            RankedRound(
                ranks_from_scores(scores[present]),
                None if gt_index == UNLABELLED else gt_index,
                None if relevance[0] == UNLABELLED else relevance[present],
            )
        )
    return visdial_metrics(rounds)
