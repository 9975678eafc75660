"""Runs the manual's examples as written, where the Hub's ids name tiny local models and training takes one step."""

import io
import json
import re
import shlex
import shutil

import pytest
import transformers

from vdbert_hf import Rounds, load_visdial
from vdbert_hf.cli import main

from . import tiny
from .manual import PAGES, ROOT, blocks


@pytest.fixture(scope="module")
def desk(bert, world, tmp_path_factory):
    """A user's working folder, after the demo."""
    folder = tmp_path_factory.mktemp("desk")
    assert main(["demo", f"--output_dir={folder}/demo", "--max_steps=1"]) == 0
    (folder / "examples").symlink_to(ROOT / "examples")
    for name in ("sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased"):
        shutil.copytree(bert, folder / name)
    resnet = transformers.ResNetModel(transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1]))
    for part in (resnet, transformers.ConvNextImageProcessor()):
        part.save_pretrained(folder / "microsoft/resnet-50")
    shutil.copy(world / "train.jsonl", folder)
    label = {"image_id": 0, "round_id": 1, "gt_relevance": tiny.dialog(0)["dialog"][0]["relevance"]}
    (folder / "dense.json").write_text(json.dumps([label]))
    (folder / "photos").mkdir()
    for index, name in enumerate([*range(9), "cat"]):
        shutil.copy(folder / f"demo/scenes/images/{index}.png", folder / f"photos/{name}.jpg")
    return folder


@pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_examples_run(vdbert, desk, page, monkeypatch):
    monkeypatch.chdir(desk)
    monkeypatch.setattr("sys.stdin", io.StringIO("is it red\n"))
    for language, code in blocks(page):
        if language == "json":
            (desk / "example.jsonl").write_text(code)
            assert len(Rounds(load_visdial("example.jsonl")))
        elif language == "python" and "push_to_hub" not in code:  # test_hub.py runs that one.
            exec(code, {})
        elif language == "sh":
            for program, *words in (shlex.split(line, comments=True) for line in code.splitlines()):
                if program == "make":
                    assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
                else:
                    assert program == "vdbert"
                    assert vdbert(*words, *["--max_steps=1"] * (words[0] == "train"))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", (ROOT / page).read_text(encoding="utf-8")):
        target = (ROOT / page).parent / path
        assert target.exists()
        assert not anchor or f"## {anchor.replace('-', ' ')}\n" in target.read_text(encoding="utf-8").lower()
