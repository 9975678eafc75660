import json
import pickle
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

from vdbert_hf import VDBertForVisualDialog, VDBertTrainingArguments

from .. import tiny


def card(folder):
    return ModelCard.load(folder / "README.md")


def test_a_card_has_every_stage_and_only_the_last_weights_metrics(bert, world, tmp_path):
    first = tiny.trainer(bert, world, tmp_path / "a", stage="joint")
    first.train()
    mrr = first.evaluate()["eval_mrr"]
    first.save_model()
    assert f"| `val.jsonl` | {len(first.eval_dataset)} | nsp | {mrr:.4f} |" in card(tmp_path / "a").text

    model = VDBertForVisualDialog.from_pretrained(tmp_path / "a")
    second = tiny.trainer(bert, world, tmp_path / "b", model=model, stage="dense", max_steps=3)
    second.train()
    second.save_model()
    text, rounds = card(tmp_path / "b").text, len(second.train_dataset)
    assert f"| joint | `train.jsonl` | {rounds} | 2 |\n| dense | `train.jsonl` | {rounds} | 3 |" in text
    assert "have not been evaluated" in text
    assert f"| Base model | {Path(bert).name} |" in text
    assert str(tmp_path.parent) not in text + (tmp_path / "b/config.json").read_text()


def test_the_best_models_card_has_its_own_step_and_metrics(bert, world, tmp_path):
    every_step = {"eval_strategy": "steps", "save_strategy": "steps", "eval_steps": 1, "save_steps": 1, "max_steps": 4}
    for greater in (False, True):  # At least one of the two ends on weights other than the last.
        choice = {"metric_for_best_model": "loss", "greater_is_better": greater, "load_best_model_at_end": True}
        trainer = tiny.trainer(bert, world, tmp_path / str(greater), **choice, **every_step)
        trainer.train()
        [entry] = json.loads(json.dumps(trainer.model.config.training_log))
        assert entry["steps"] == trainer.state.best_global_step
        assert entry["evaluations"]["eval"]["ndcg"] == pytest.approx(trainer.evaluate()["eval_ndcg"])


def test_a_card_names_the_extractor(talker):
    assert "192 features a region, from `patches,grid=2`" in card(talker).text


def test_a_readme_of_the_users_own_is_kept(vdbert, bert, world, tmp_path):
    (tmp_path / "README.md").write_text("My notes")
    files = ["--model", bert, "--dialogs", world / "train.jsonl", "--output_dir", tmp_path]
    vdbert("train", "--stage=joint", "--no_image", "--max_steps=1", *files)
    assert (tmp_path / "README.md").read_text() == "My notes"


def test_pickled_arguments_hold_no_token(tmp_path):
    arguments = VDBertTrainingArguments(str(tmp_path), hub_token="hf_made_up")
    assert b"hf_made_up" not in pickle.dumps(arguments)
    assert arguments.hub_token == "hf_made_up"


def test_the_projects_card_has_metadata():
    data = ModelCard.load(Path(__file__).parents[2] / "model_card.md").data
    assert data.library_name == "transformers"
    assert "visual-dialog" in data.tags
