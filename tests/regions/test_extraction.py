import io
import json

import numpy as np
import pytest
from datasets import Dataset
from datasets import Image as ImageColumn
from PIL import Image
from transformers import pipeline

from vdbert_hf import VDBertTrainer, VDBertTrainingArguments
from vdbert_hf.data.scenes import write_scenes
from vdbert_hf.regions.extractors import Patches
from vdbert_hf.regions.hdf5 import Hdf5File

from .. import tiny
from ..launching import start


@pytest.fixture
def extract(tmp_path):
    write_scenes(tmp_path / "scenes.jsonl", range(70))
    return ["extract", tmp_path / "images", "--extractor", "patches,grid=2", "--use_cpu", "--output"]


def test_killed_and_shared_extractions_give_the_store_of_an_unbroken_one(vdbert, extract, tmp_path, monkeypatch):
    vdbert(*extract, tmp_path / "whole.h5")
    start(2, "vdbert_hf", *extract, tmp_path / "shared.h5")
    start(1, "tests.regions.killed", *extract, tmp_path / "killed.h5", fails=True)
    assert not (tmp_path / "killed.h5").exists()
    sizes, original = [], Patches.extract
    monkeypatch.setattr(Patches, "extract", lambda self, pixels: sizes.append(len(pixels)) or original(self, pixels))
    vdbert(*extract, tmp_path / "killed.h5")
    assert sum(sizes) == 70 - 32
    assert len({(tmp_path / f"{name}.h5").read_bytes() for name in ("whole", "shared", "killed")}) == 1
    assert not list(tmp_path.glob("*.parts"))


def test_unreadable_pictures_are_named_and_the_rest_kept(vdbert, extract, tmp_path):
    broken, store = tmp_path / "images/17.png", tmp_path / "store.h5"
    content = broken.read_bytes()
    broken.write_bytes(content[:100])
    result = start(1, "vdbert_hf", *extract, store, fails=True)
    assert "17.png" in result
    file, extractor = Hdf5File(store), Patches(2)
    assert len(file.names) == 69
    expected = extractor([extractor.read(tmp_path / "images/18.png")])["features"][0]
    np.testing.assert_equal(file[file.names.index("18.png")]["features"], expected)

    broken.write_bytes(content)
    assert "70 pictures" in vdbert(*extract, store)
    assert "--overwrite" in vdbert(*extract, store, "--extractor", "patches", fails=True)


def test_a_store_gives_the_scores_of_its_pictures_and_another_extractors_is_refused(vdbert, extract, talker, tmp_path):
    vdbert(*extract, tmp_path / "store.h5")
    predict = ["predict", "--model", talker, "--dialogs", tmp_path / "scenes.jsonl", "--output", tmp_path / "out"]
    vdbert(*predict, "--regions", tmp_path / "store.h5")
    record = json.loads((tmp_path / "out").read_text())[0]
    question = json.loads((tmp_path / "scenes.jsonl").read_text().splitlines()[0])["dialog"][0]["question"]
    pipe = pipeline("visual-dialog", model=str(talker))
    answers = pipe(image=Image.open(tmp_path / "images/0.png"), question=question, candidates=record["options"])
    expected = np.exp(record["scores"]) / np.exp(record["scores"]).sum()
    assert [answer["score"] for answer in answers] == pytest.approx(expected[[a["index"] for a in answers]], abs=1e-5)

    vdbert(*extract, tmp_path / "other.h5", "--extractor", "patches,grid=3")
    assert "these are from patches,grid=3" in vdbert(*predict, "--regions", tmp_path / "other.h5", fails=True)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "JPG"), ("CMYK", "jpeg"), ("RGBA", "webp"), ("P", "png"), ("1", "bmp")]
)
def test_pictures_of_every_kind(tmp_path, mode, suffix):
    Image.new("RGB", (50, 30), "white").convert(mode).save(tmp_path / f"a.{suffix}")
    assert Patches().read(tmp_path / f"a.{suffix}").array.min() >= 253


def test_a_dataset_with_an_image_column_goes_straight_into_the_trainer(bert, tmp_path):
    rows = []
    for colour in ("red", "blue"):
        Image.new("RGB", (9, 9), colour).save(buffer := io.BytesIO(), "PNG")
        dialog = [["what is it", "red" if colour == "red" else "no"]]
        rows.append(
            {"caption": "a", "image_path": f"x/{colour}.jpg", "dialog": dialog, "image": {"bytes": buffer.getvalue()}}
        )
    dialogs = Dataset.from_list(rows).cast_column("image", ImageColumn())
    model, processor = tiny.load(bert, "seq2seq")
    args = VDBertTrainingArguments(str(tmp_path), max_steps=40, learning_rate=1e-2, save_strategy="no")
    trainer = VDBertTrainer(model, args, processing_class=processor, train_dataset=dialogs, extractor="patches,grid=1")
    trainer.train()
    assert trainer.predict(dialogs).metrics["test_loss"] < 0.2
