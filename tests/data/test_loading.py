import json
import os

import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

from vdbert_hf import Rounds, load_visdial, option_texts

from .. import tiny

DIALOGS = [tiny.dialog(image_id) for image_id in range(3)]


def official(dialogs):
    turns = [turn for dialog in dialogs for turn in dialog["dialog"]]
    questions = [turn["question"] for turn in turns]
    answers = [option for turn in turns for option in turn["answer_options"]]

    def indexed(turn):
        return {
            "question": questions.index(turn["question"]),
            "answer": answers.index(turn["answer"]),
            "answer_options": [answers.index(option) for option in turn["answer_options"]],
            "gt_index": turn["answer_options"].index(turn["answer"]),
        }

    rows = [dialog | {"dialog": [indexed(turn) for turn in dialog["dialog"]]} for dialog in dialogs]
    return {"version": "1.0", "split": "val", "data": {"questions": questions, "answers": answers, "dialogs": rows}}


def dense(dialogs, key="gt_relevance"):
    return [
        {"image_id": dialog["image_id"], "round_id": round_id, key: turn["relevance"]}
        for dialog in dialogs
        for round_id, turn in enumerate(dialog["dialog"], 1)
    ]


def write(path, value):
    path.write_text(json.dumps(value))
    return path


@given(
    st.lists(st.integers(0, 999), min_size=1, max_size=4, unique=True), st.sampled_from(["gt_relevance", "relevance"])
)
def test_every_form_gives_the_rounds_that_were_written(tmp_path_factory, image_ids, key):
    folder, dialogs = tmp_path_factory.mktemp("forms"), [tiny.dialog(image_id) for image_id in image_ids]
    dataset = load_visdial(write(folder / "a.json", official(dialogs)), write(folder / "b.json", dense(dialogs, key)))
    rounds = list(Rounds(dataset))
    assert [(r.image_id, r.round_id, r.question, r.options, r.options[r.gt_index], r.relevance) for r in rounds] == [
        (dialog["image_id"], round_id, turn["question"], turn["answer_options"], turn["answer"], turn["relevance"])
        for dialog in dialogs
        for round_id, turn in enumerate(dialog["dialog"], 1)
    ]
    assert rounds[-1].history == [(turn["question"], turn["answer"]) for turn in dialogs[-1]["dialog"][:-1]]
    assert sorted(option_texts(dataset)) == sorted({option for r in rounds for option in r.options})
    assert list(Rounds(load_visdial(tiny.write_lines(folder / "c.jsonl", dialogs)))) == rounds
    assert list(Rounds(Dataset.from_list(dialogs))) == rounds


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\r\n\r\n".join(map(json.dumps, DIALOGS)) + "\r\n",
        json.dumps(DIALOGS, indent=2),
        json.dumps([d | {"image_id": f"00{d['image_id']}", "caption": f" {d['caption']} ", "x": 1} for d in DIALOGS]),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (tmp_path / "saved").write_bytes(text.encode())
    assert load_visdial(tmp_path / "saved")[:] == load_visdial(tiny.write_lines(tmp_path / "clean", DIALOGS))[:]


def test_capitals_spaces_and_numbers_give_the_scores_of_the_clean_file(vdbert, talker, tmp_path):
    clean = {"question": "is it red", "answer": "2", "answer_options": ["a cat", "2"]}
    typed = {"question": " Is  it RED ? ", "answer": 2, "answer_options": [" A Cat", 2.0]}
    for name, turn in (("clean", clean), ("typed", typed)):
        dialogs = tiny.write_lines(tmp_path / name, [{"image": str(talker / "images/0.png"), "dialog": [turn]}])
        vdbert("predict", "--model", talker, "--dialogs", dialogs, "--output", tmp_path / f"{name}.json")
    assert (tmp_path / "typed.json").read_text() == (tmp_path / "clean.json").read_text()


def test_pairs_numbers_and_missing_keys(tmp_path):
    path = tiny.write_lines(tmp_path / "d", [{"image": "a/cat.png", "caption": None, "dialog": [["how many", 2]]}])
    [round] = Rounds(load_visdial(path))
    assert (round.image_id, round.image, round.caption, round.answer) == ("cat", str(tmp_path / "a/cat.png"), "", "2")


def test_only_the_last_round_of_a_test_dialog_is_ranked(tmp_path):
    turns = [{"question": "a", "answer": "b"}, {"question": "c", "answer_options": ["d", "e"]}]
    [round] = Rounds(load_visdial(tiny.write_lines(tmp_path / "d", [{"image_id": 1, "dialog": turns}])))
    assert (round.round_id, round.history, round.gt_index) == (2, [("a", "b")], None)


def test_a_selection_of_dialogs_keeps_its_options(tmp_path):
    dataset = load_visdial(tiny.write_lines(tmp_path / "d", DIALOGS))
    assert list(Rounds(dataset.select([2, 0]))) == list(Rounds(Dataset.from_list([DIALOGS[2], DIALOGS[0]])))


def test_a_changed_file_is_read_again_even_with_its_size_and_time_restored(tmp_path):
    path = tiny.write_lines(tmp_path / "d", [{"caption": "a cat", "dialog": [["q", "a"]]}])
    before, first = path.stat(), load_visdial(path)
    assert load_visdial(path).cache_files == first.cache_files
    path.write_text(path.read_text().replace("cat", "dog"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load_visdial(path)[0]["caption"] == "a dog"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"question": -1}, "question must be an index"),
        ({"answer": 10_000}, "answer must be an index"),
        ({"answer_options": [0, -1]}, "each of answer_options"),
        ({"answer_options": []}, "answer_options is empty"),
        ({"gt_index": 99}, "gt_index must be an index"),
        ({"answer": 0, "answer_options": [0, 1], "gt_index": 1}, "but the answer is"),
        ({"answer": 0, "answer_options": [1, 2], "gt_index": None}, "not among"),
        ({"relevance": [1.0]}, "relevance has 1 values"),
    ],
)
def test_a_bad_round_is_named(tmp_path, change, cause):
    data = official(DIALOGS)
    data["data"]["dialogs"][1]["dialog"][0] |= change
    with pytest.raises(ValueError, match=f"bad.json: dialog 2: round 1: .*{cause}"):
        load_visdial(write(tmp_path / "bad.json", data))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "no dialogs"), ('{"dialog": [["a", "b"]]}\n{"dia', "line 2"), ("[1]", "expected an object")],
)
def test_a_bad_file_is_named(tmp_path, text, cause):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(ValueError, match=f"bad.json: .*{cause}"):
        load_visdial(tmp_path / "bad.json")


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"image_id": 99}, "fits no dialog"), ({"round_id": 0}, "fits no dialog"), ({}, "labelled twice")],
)
def test_dense_labels_must_fit(tmp_path, change, cause):
    labels = dense(DIALOGS)
    with pytest.raises(ValueError, match=cause):
        load_visdial(write(tmp_path / "a", official(DIALOGS)), write(tmp_path / "b", [*labels, labels[0] | change]))
