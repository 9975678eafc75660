import json

import numpy as np
import pytest

from vdbert_hf.ranking.ensembles import TwoStep, two_step
from vdbert_hf.ranking.ranks import ranks_from_scores


def record(image_id, scores):
    return {"image_id": image_id, "round_id": 1, "ranks": ranks_from_scores(scores).tolist(), "scores": list(scores)}


@pytest.fixture
def combine(vdbert, tmp_path):
    def run(members, *flags, fails=False):
        paths = [tmp_path / f"{number}.json" for number in range(len(members))]
        for path, member in zip(paths, members, strict=True):
            path.write_text(json.dumps(member))
        message = vdbert("ensemble", *paths, "--output", tmp_path / "out.json", *flags, fails=fails)
        assert (tmp_path / "out.json").exists() != fails
        return message if fails else json.loads((tmp_path / "out.json").read_text())

    return run


@pytest.mark.parametrize(("method", "ranks"), [("softmax", [1, 2, 3]), ("rank", [2, 1, 3])])
def test_members_are_aligned_by_image_and_round(combine, method, ranks):
    unsure = [record("2", [0, 1, 2]), record(1, np.log([0.3, 0.36, 0.34]))]
    sure = [record(1, np.log([0.9, 0.06, 0.04]) + 1000), record(2, [0, 1, 2])]
    first, second = combine([sure, unsure], "--method", method)
    assert (first["image_id"], first["ranks"], second["ranks"]) == (1, ranks, [3, 2, 1])
    if method == "softmax":
        assert np.exp(first["scores"]) == pytest.approx([0.6, 0.21, 0.19])


def test_two_step():
    ranks = np.array([[1, 2, 3, 4, 5, 6], [4, 2, 1, 5, 3, 6], [6, 5, 4, 1, 3, 2]])
    # The head: 0 and 2 are first choices, 1 is in both top twos, and 3 is near the top and the NDCG model's first.
    # Their products are 4, 3, 4 and 20. Then come 5 (3 x 2 + 6) and 4 (3 x 3 + 4).
    assert (-two_step(ranks, TwoStep(agreed_top=2, near_top=4, ndcg_top=1))).tolist() == [2, 3, 1, 4, 6, 5]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ([record(2, [0, 1])], "lacks 1 round(s)"),
        ([record(1, [0, 1]), record(2, [0, 1])], "has 1 round(s) not in"),
        ([record(1, [0, 1])] * 2, "record 2: image 1, round 1 is there twice"),
        ([record(1, [0, 1, 2])], "other options"),
        ([record(1, [0, 1]) | {"scores": None}], "no scores"),
        ([record(1, [0, 1]) | {"scores": [0, float("nan")]}], "finite"),
        ([record(1, [0, 1]) | {"ranks": [0, 1]}], "each number from 1 to 2 once"),
    ],
)
def test_files_that_do_not_fit_are_refused(combine, other, cause):
    message = combine([[record(1, [0, 1])], other], fails=True)
    assert "1.json" in message
    assert cause in message
