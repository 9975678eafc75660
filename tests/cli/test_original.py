"""Agreement with what the original code and the challenge's starter code compute."""

import json
import random

import numpy as np
import pytest
import torch

from vdbert_hf import Rounds, VDBertForVisualDialog, VDBertProcessor, load_visdial
from vdbert_hf.cli import main
from vdbert_hf.regions.hdf5 import Hdf5File


@pytest.fixture(scope="module")
def original(real_data):
    return real_data / "original"


@pytest.fixture(scope="module")
def converted(original, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("converted"))
    assert (
        main(["convert", str(original / "original.bin"), "--bert", str(original / "bert"), "--output_dir", folder]) == 0
    )
    return folder


def read(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize(
    ("scoring", "key", "tolerance"),
    [
        ("nsp", "nsp_logit_correct", 1e-4),
        ("likelihood", "log_likelihood", 1e-3),
        ("likelihood_without_end", "log_likelihood_without_end", 1e-3),
    ],
)
@pytest.mark.parametrize("retype", [str, lambda question: question.upper() + "?"], ids=["plain", "retyped"])
def test_scores(vdbert, original, converted, tmp_path, scoring, key, tolerance, retype):
    dialogs = read(original / "dialogs.json")
    dialogs["data"]["questions"] = list(map(retype, dialogs["data"]["questions"]))
    (tmp_path / "dialogs.json").write_text(json.dumps(dialogs))
    files = [
        "--dialogs",
        tmp_path / "dialogs.json",
        "--regions",
        original / "features.h5",
        "--output",
        tmp_path / "out",
    ]
    vdbert("predict", "--model", converted, *files, "--scoring", scoring, "--use_cpu")
    for ours, theirs in zip(read(tmp_path / "out"), read(original / "expected.json"), strict=True):
        assert (ours["image_id"], ours["round_id"]) == (theirs["image_id"], theirs["round_id"])
        assert np.nanmax(np.abs(np.array(theirs[key], dtype=float) - ours["scores"])) < tolerance


def test_inputs_and_greedy_tokens(original, converted):
    model, processor = VDBertForVisualDialog.from_pretrained(converted), VDBertProcessor.from_pretrained(converted)
    file = Hdf5File(original / "features.h5")
    for round, expected in zip(
        Rounds(load_visdial(original / "dialogs.json")), read(original / "expected.json"), strict=True
    ):
        regions = file[file.names.index(round.image_id)]
        inputs = processor(round.question, regions=regions, caption=round.caption, history=round.history)
        option = processor.encode_options([round.options[:1]])[0, 0]
        assert [*inputs["input_ids"][0].tolist(), *option.tolist()] == expected["input_ids_first_option"]
        assert model.generate(**inputs, max_new_tokens=5)[0, -5:].tolist() == expected["greedy_ids"]


def test_a_converted_model_refuses_photos_and_says_what_it_needs(vdbert, converted, talker, tmp_path):
    vdbert("extract", talker / "images", "--output", tmp_path / "store.h5", "--extractor", "patches")
    predict = ["predict", "--model", converted, "--dialogs", talker / "scenes.jsonl", "--output", tmp_path / "out"]
    for command in (predict, [*predict, "--regions", tmp_path / "store.h5"], ["chat", "--model", converted, "a.png"]):
        assert "Visual Genome Faster R-CNN" in vdbert(*command, fails=True)


class Trap:
    def __reduce__(self):
        return print, ("code ran",)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"vis_embed.0.bias": None}, "1 missing key(s)"),
        ({"vis_extra.weight": torch.ones(1)}, "1 unknown key(s)"),
        ({"vis_pe_embed.0.weight": torch.ones(32, 6)}, "must be (32, 7)"),
        ({"vis_embed.0.bias": Trap()}, "more than weights"),
    ],
)
def test_conversion_refuses_other_keys_and_code(vdbert, original, tmp_path, change, cause):
    weights = torch.load(original / "original.bin") | change
    torch.save({key: value for key, value in weights.items() if value is not None}, tmp_path / "bad.bin")
    flags = ["--bert", original / "bert", "--output_dir", tmp_path / "out"]
    assert cause in vdbert("convert", tmp_path / "bad.bin", *flags, fails=True)
    assert not (tmp_path / "out").exists()


def test_metrics_in_any_order(vdbert, real_data, tmp_path):
    ranks, expected = read(real_data / "metrics/val_ranks.json"), read(real_data / "metrics/expected.json")
    random.Random(0).shuffle(ranks)
    (tmp_path / "ranks.json").write_text(json.dumps(ranks))
    labels = ["--dialogs", real_data / "visdial/val.json", "--dense", real_data / "visdial/val_dense.json"]
    results = json.loads(vdbert("evaluate", tmp_path / "ranks.json", *labels, "--json"))
    assert {name: results[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert results["chance"]["mrr"] == pytest.approx(0.0519, abs=1e-4)


def test_a_submission_has_the_rounds_of_the_published_ones(vdbert, real_data, bert, world, tmp_path):
    flags = ["--stage", "joint", "--model", bert, "--ranking_attention", "seq2seq", "--max_steps", 1]
    vdbert("train", *flags, "--dialogs", world / "train.jsonl", "--no_image", "--output_dir", tmp_path)
    files = ["--dialogs", real_data / "visdial/test.json", "--output", tmp_path / "a", "--submission", tmp_path / "b"]
    vdbert("predict", "--model", tmp_path, *files)

    def outline(path):
        return sorted((r["image_id"], r["round_id"], sorted(r["ranks"]), sorted(r)) for r in read(path))

    for published in ("single", "ensemble"):
        assert outline(tmp_path / "b") == outline(real_data / f"visdial/test_ranks_{published}.json")
