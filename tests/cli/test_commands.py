import json
from pathlib import Path

import pytest
import yaml
from safetensors.torch import load_file
from transformers import pipeline

from vdbert_hf import VDBertConfig, VDBertProcessor
from vdbert_hf.data.scenes import write_scenes

from .. import tiny

RECIPES = Path(__file__).parents[2] / "examples/recipes"
CHAINS = [
    ["cpu_text_only.yaml"],
    ["cpu_photos.yaml"],
    ["fast_gpu/joint.yaml", "fast_gpu/dense.yaml"],
    [f"paper_v1.0/{stage}.yaml" for stage in ("pretrain", "discriminative", "generative", "dense")],
    [f"paper_v0.9/{stage}.yaml" for stage in ("pretrain", "discriminative", "generative")],
]


def read(path):
    return json.loads(path.read_text())


@pytest.fixture
def train(vdbert, bert, world, tmp_path):
    def run(*flags, **kwargs):
        base = ["--stage", "joint", "--model", bert, "--dialogs", world / "train.jsonl", "--max_steps", 2]
        if not {"--regions", "--extractor"} & {*flags}:
            base.append("--no_image")
        return vdbert("train", *base, "--output_dir", tmp_path / "model", *flags, **kwargs)

    return run


def test_every_recipe_is_in_a_chain():
    assert {RECIPES / name for chain in CHAINS for name in chain} == set(RECIPES.rglob("*.yaml"))


@pytest.mark.parametrize("chain", CHAINS, ids=lambda chain: chain[0])
def test_recipes_run_each_from_the_checkpoint_that_it_names(vdbert, bert, world, tmp_path, monkeypatch, chain):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    Path("data/train.h5").symlink_to(world / "regions.h5")
    for version in ("1.0", "0.9"):
        Path(f"data/visdial_{version}_train.json").symlink_to(world / "train.jsonl")
    label = {"image_id": 0, "round_id": 1, "relevance": tiny.dialog(0)["dialog"][0]["relevance"]}
    Path("data/visdial_1.0_train_dense_sample.json").write_text(json.dumps([label]))

    for name in chain:
        recipe = yaml.safe_load((RECIPES / name).read_text())
        flags = ["--max_steps", 1, "--dataloader_num_workers", 0, *(["--model", bert] if name == chain[0] else [])]
        if "dialogs" not in recipe:
            flags += ["--dialogs", world / "train.jsonl", "--output_dir", "out"]
            flags += [] if recipe.get("no_image") else ["--regions", world / "regions.h5"]
        vdbert("train", "--config", RECIPES / name, *flags)
        folder = Path(recipe.get("output_dir", "out"))
        earlier = [] if name == chain[0] else VDBertConfig.from_pretrained(recipe["model"]).stages
        assert VDBertConfig.from_pretrained(folder).stages == [*earlier, recipe["stage"]]
        settings = read(folder / "run.json")["settings"]
        assert (settings["learning_rate"], settings["max_steps"]) == (recipe["learning_rate"], 1)


def test_recipes_are_checked_and_the_command_line_wins(train, world, tmp_path):
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("no_image: true\nsave_strategy: no\nlearning_rate: 1e-3\nhistory: none\n")
    train("--config", recipe, "--regions", world / "regions.h5", "--history", "last", "--hub_token", "secret")
    settings = read(tmp_path / "model/run.json")["settings"]
    assert [settings[name] for name in ("no_image", "save_strategy", "learning_rate", "history")] == [
        False,
        "no",
        1e-3,
        "last",
    ]
    assert not [path for path in (tmp_path / "model").iterdir() if b"secret" in path.read_bytes()]
    recipe.write_text("learning_rat: 1\n")
    assert "no setting 'learning_rat'" in train("--config", recipe, fails=True)


def test_ablations_are_saved_and_carry_into_the_next_stage(train, bert, tmp_path):
    train("--from_scratch", "--history", "none", "--no_image", "--ranking_attention", "seq2seq", "--learning_rate", 0)
    train("--stage", "dense", "--model", tmp_path / "model", "--output_dir", tmp_path / "next", "--learning_rate", 0)
    config = VDBertConfig.from_pretrained(tmp_path / "next")
    assert (config.initialized_from, config.region_feature_size, config.ranking_attention) == (None, None, "seq2seq")
    assert VDBertProcessor.from_pretrained(tmp_path / "next").history == "none"
    first, second, stock = (
        load_file(Path(f, "model.safetensors")) for f in (tmp_path / "model", tmp_path / "next", bert)
    )
    key = "bert.encoder.layer.0.output.dense.weight"
    assert first[key].equal(second[key])
    assert not first[key].equal(stock[key])


def test_a_finished_model_is_replaced_only_when_asked(train, tmp_path):
    train()
    weights = (tmp_path / "model/model.safetensors").read_bytes()
    assert "holds a finished model" in train("--seed", 1, fails=True)
    assert (tmp_path / "model/model.safetensors").read_bytes() == weights
    train("--seed", 1, "--overwrite_output_dir")
    assert (tmp_path / "model/model.safetensors").read_bytes() != weights


def test_checkpoints_of_unknown_origin_are_left_alone(train, tmp_path):
    (tmp_path / "model/checkpoint-5").mkdir(parents=True)
    assert "holds checkpoints" in train(fails=True)
    assert (tmp_path / "model/checkpoint-5").exists()


def test_an_interrupted_overwrite_resumes(train, tmp_path, monkeypatch):
    train()
    again = ["--overwrite_output_dir", "--seed", 1, "--save_steps", 1]
    with monkeypatch.context() as patch:
        patch.setattr("vdbert_hf.cli.train.saving_into", lambda _: (tmp_path / "no/such/disk").mkdir())
        train(*again, fails=True)
    train(*again)
    assert read(tmp_path / "model/run.json")["resumed_from"] == "checkpoint-2"


@pytest.mark.parametrize("stage", ["discriminative", "generative"])
def test_train_predict_and_evaluate_agree(train, vdbert, world, tmp_path, stage):
    val, regions = world / "val.jsonl", ["--regions", world / "regions.h5"]
    trained = json.loads(train("--stage", stage, "--eval_dialogs", val, *regions))
    predict = ["predict", "--model", tmp_path / "model", "--dialogs", val, "--output", tmp_path / "out.json"]
    assert "trained with pictures" in vdbert(*predict, fails=True)
    other_head = "nsp" if stage == "generative" else "likelihood"
    assert "never learnt" in vdbert(*predict, *regions, "--scoring", other_head, fails=True)
    assert "given twice" in vdbert(*predict, *regions, "--submission", val, fails=True)

    vdbert(*predict, *regions)
    assert list(read(tmp_path / "out.json")[0]) == ["image_id", "round_id", "ranks", "scores"]
    results = json.loads(vdbert("evaluate", tmp_path / "out.json", "--dialogs", val, "--json"))
    assert (results["mrr"], results["ndcg"]) == pytest.approx((trained["eval_mrr"], trained["eval_ndcg"]))
    assert f"{results['chance']['mrr']:.4f}" in vdbert("evaluate", tmp_path / "out.json", "--dialogs", val)
    assert "lacks" in vdbert("evaluate", tmp_path / "out.json", "--dialogs", world / "train.jsonl", fails=True)


def test_dialogs_without_options_or_ids_of_their_own(train, vdbert, tmp_path):
    train()
    dialogs = [{"image_id": 5, "dialog": [[word, word]]} for word in tiny.WORDS[:4]] + [{"dialog": [["a", "cat"]]}]
    path, output = tiny.write_lines(tmp_path / "plain.jsonl", dialogs), tmp_path / "out.json"
    vdbert(
        "predict", "--model", tmp_path / "model", "--dialogs", path, "--output", output, "--submission", tmp_path / "s"
    )
    records = read(output)
    assert [record["dialog_id"] for record in records] == list(range(5))
    ranks = [r["ranks"][r["options"].index(d["dialog"][0][1])] for r, d in zip(records, dialogs, strict=True)]
    for file in (output, tmp_path / "s"):
        assert json.loads(vdbert("evaluate", file, "--dialogs", path, "--json"))["mean"] == pytest.approx(
            sum(ranks) / 5
        )


def test_the_pipeline_on_a_picture_scores_as_predict_does(train, vdbert, world, tmp_path):
    path = tmp_path / "scenes/d.jsonl"
    write_scenes(path, range(4))
    train("--dialogs", path, "--extractor", "patches,grid=2")
    predict = ["predict", "--model", tmp_path / "model", "--output", tmp_path / "out.json", "--dialogs"]
    vdbert(*predict, path)
    record, turn = read(tmp_path / "out.json")[0], json.loads(path.read_text().splitlines()[0])["dialog"][0]
    pipe = pipeline("visual-dialog", model=str(tmp_path / "model"))
    answers = pipe(image=tmp_path / "scenes/images/0.png", question=turn["question"], candidates=record["options"])
    assert [record["ranks"][answer["index"]] for answer in answers] == list(range(1, len(answers) + 1))
    assert "reads features from patches,grid=2" in vdbert(*predict, path, "--regions", world / "regions.h5", fails=True)


def test_mistakes_get_one_line(train, vdbert, bert, world, tmp_path):
    assert "nowhere.json" in train("--dialogs", tmp_path / "nowhere.json", fails=True)
    assert "not a model's folder" in train("--model", tmp_path / "nowhere", fails=True)
    assert "num_wrong_options must be at least 1" in train("--num_wrong_options", 0, fails=True)
    assert "among the training dialogs" in train("--eval_dialogs", world / "train.jsonl", fails=True)
    plain = tiny.write_lines(tmp_path / "plain.jsonl", [{"dialog": [["a", "cat"]]}])
    assert "give a dense file" in train("--stage", "dense", "--dialogs", plain, fails=True)
    assert "below the model's 512" in train("--max_context_length", 500, fails=True)
    forgetful = ["train", "--stage", "joint", "--model", bert, "--dialogs", plain, "--output_dir", tmp_path / "model"]
    assert "--no_image" in vdbert(*forgetful, fails=True)
    predict = ["predict", "--dialogs", plain, "--output", tmp_path / "out.json", "--model"]
    assert "not a VD-BERT" in vdbert(*predict, bert, fails=True)
    train()
    (tmp_path / "model/model.safetensors").write_bytes(b"cut off")
    assert "damaged" in vdbert(*predict, tmp_path / "model", fails=True)


def test_a_short_demo_leaves_metrics_and_a_line_that_loads_its_model(vdbert, tmp_path):
    printed = vdbert("demo", "--output_dir", tmp_path, "--max_steps", 60)
    metrics = read(tmp_path / "metrics.json")
    assert metrics.keys() == {"mrr", "exact_match", "mrr_shuffled_images", "mrr_no_history"}
    assert f"{metrics['mrr_no_history']:.3f}" in printed
    scope = {}
    exec(printed.splitlines()[-1].strip(), scope)
    assert scope["pipe"].model.config.stages == ["joint"]
