import ast
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(monkeypatch, capsys):
    """Run a script, and return the value on the last line that it prints."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name))
        return ast.literal_eval(capsys.readouterr().out.splitlines()[-1])

    return run


def test_finetune_then_score(example, bert, world, tmp_path):
    assert 0 < example("finetune.py", bert, world / "train.jsonl", world / "val.jsonl", tmp_path)["eval_mrr"] <= 1
    assert list(example("score.py", tmp_path)) == ["yes", "no", "a cat"]


def test_answer(example, talker):
    first, second = example("answer.py", talker, talker / "images/0.png")
    assert first["score"] >= second["score"]
