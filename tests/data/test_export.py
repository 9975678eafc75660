import pytest
from datasets import load_dataset
from huggingface_hub import DatasetCard

from vdbert_hf import Rounds, VDBertTrainer, VDBertTrainingArguments, load_visdial

from .. import tiny


@pytest.mark.parametrize("streaming", [False, True])
def test_load_dataset_reads_each_split_and_the_trainer_takes_it(vdbert, bert, world, tmp_path, streaming):
    files = {"train": world / "train.jsonl", "validation": world / "val.jsonl"}
    vdbert("export", *(f"--{split}={path}" for split, path in files.items()), "--output_dir", tmp_path / "dialogs")
    assert "| validation | 4 | `val.jsonl` |" in DatasetCard.load(tmp_path / "dialogs/README.md").text
    splits = load_dataset(str(tmp_path / "dialogs"), streaming=streaming)
    for split, path in files.items():
        assert list(Rounds(splits[split])) == list(Rounds(load_visdial(path)))

    from_files = tiny.trainer(bert, world, tmp_path / "run")
    model, processor = tiny.load(bert, "seq2seq")
    data = {"train_dataset": splits["train"], "eval_dataset": splits["validation"], "regions": world / "regions.h5"}
    from_parquet = VDBertTrainer(model, from_files.args, processing_class=processor, **data)
    for trainer in (from_files, from_parquet):
        trainer.train()
    assert from_parquet.evaluate()["eval_loss"] == pytest.approx(from_files.evaluate()["eval_loss"])


def test_a_stream_of_plain_dialogs_is_read_too(world):
    stream = load_dataset("json", data_files=str(world / "val.jsonl"), split="train", streaming=True)
    assert list(Rounds(stream)) == list(Rounds(load_visdial(world / "val.jsonl")))


def test_paths_are_relative_and_ids_of_both_kinds_survive(vdbert, bert, tmp_path):
    named = tiny.write_lines(tmp_path / "a.jsonl", [{"image": "pets/cat.png", "dialog": [["is it", "yes"]]}])
    numbered = tiny.write_lines(tmp_path / "b.jsonl", [{"image_id": 7, "dialog": [["is it", "no"]]}])
    vdbert("export", "--train", named, "--test", numbered, "--output_dir", tmp_path / "out")
    splits = load_dataset(str(tmp_path / "out"))
    assert [Rounds(splits[name]).pictures for name in ("train", "test")] == [[("pets/cat.png", "cat")], [(None, 7)]]
    model, processor = tiny.load(bert)
    with pytest.raises(TypeError, match="DatasetDict"):
        VDBertTrainer(model, VDBertTrainingArguments(str(tmp_path)), processing_class=processor, train_dataset=splits)


def test_a_refused_export_leaves_nothing(vdbert, world, tmp_path):
    (tmp_path / "cut.jsonl").write_text('{"dialog": [')
    good, out = ("--train", world / "train.jsonl"), ("--output_dir", tmp_path / "out")
    assert "cut.jsonl" in vdbert("export", *good, "--test", tmp_path / "cut.jsonl", *out, fails=True)
    assert "not an empty folder" in vdbert("export", *good, "--output_dir", tmp_path, fails=True)
    assert [path.name for path in tmp_path.iterdir()] == ["cut.jsonl"]
