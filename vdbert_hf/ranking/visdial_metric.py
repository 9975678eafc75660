"""The VisDial metrics for `evaluate.load(vdbert_hf.METRIC_PATH)`, which runs a copy: imports must be absolute."""

from typing import Any

import evaluate
from datasets import Features, List, Value

from vdbert_hf.common.files import located
from vdbert_hf.ranking.metrics import RankedRound, visdial_metrics
from vdbert_hf.ranking.ranks import ranks_from_scores

_INPUTS = """
Args:
    predictions: For each round, its options' scores. Higher is better, and equal ones rank in their order.
    references: For each round, the index of the true option; or, for NDCG too, a dict of that `gt_index` and the
        options' `relevance`, either of which may be None.

Returns:
    `mrr`, `r@1`, `r@5`, `r@10`, `mean` and `ndcg`, as far as the labels allow.
"""


class VisDialMetric(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        numbers = List(Value("float64"))
        references = (Value("int64"), {"gt_index": Value("int64"), "relevance": numbers})
        return evaluate.MetricInfo(
            description="The official metrics of the VisDial challenge.",
            citation="Das et al., Visual Dialog, CVPR 2017.",
            inputs_description=_INPUTS,
            features=[Features(predictions=numbers, references=kind) for kind in references],
        )

    def _compute(self, predictions: list[list[float]], references: list[Any]) -> dict[str, float]:
        rounds = []
        for number, (scores, labels) in enumerate(zip(predictions, references, strict=True), 1):
            with located(f"round {number}"):
                rounds.append(_ranked(scores, **labels if isinstance(labels, dict) else {"gt_index": labels}))
        return visdial_metrics(rounds)


def _ranked(scores: list[float], gt_index: int | None, relevance: list[float] | None = None) -> RankedRound:
    if gt_index is not None and not 0 <= gt_index < len(scores):
        raise ValueError(f"gt_index must be from 0 to {len(scores) - 1}; got {gt_index}.")
    if relevance is not None and (len(relevance) != len(scores) or not all(0 <= value <= 1 for value in relevance)):
        raise ValueError(f"relevance must be {len(scores)} numbers from 0 to 1, one for each score.")
    return RankedRound(ranks_from_scores(scores), gt_index, relevance)
