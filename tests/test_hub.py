"""The Hub's address is read on import, so each side of a share is a process of its own."""

import json
import os
import subprocess
import sys

import pytest
from huggingface_hub import ModelCard

from . import hub
from .manual import blocks

TOKEN = "hf_made_up_for_this_test"
PRELUDE = """
import json, sys
from transformers import AutoModel, AutoModelForPreTraining, AutoProcessor, AutoTokenizer, pipeline

def ranked(pipe):
    return [answer["score"] for answer in sorted(pipe(question="is it", candidates=OPTIONS), key=lambda a: a["index"])]

def scored(model, processor):
    return model(**processor("is it", options=OPTIONS)).logits[0].softmax(0).tolist()

OPTIONS = ["yes", "no", "a red cat"]
"""
PUSH = """
from huggingface_hub import upload_folder
from vdbert_hf.cli import main

bert, world, token = sys.argv[1:]
def train(folder, *flags):
    files = [f"--model={bert}", f"--dialogs={world}/train.jsonl", f"--eval_dialogs={world}/val.jsonl"]
    assert main(["train", "--stage=joint", "--no_image", f"--output_dir={folder}", *files, *flags]) == 0
    return pipeline("visual-dialog", model=folder)

pushing = ["--push_to_hub", "--hub_model_id=team/trainer", f"--hub_token={token}", "--save_steps=1"]
pipe = train("run", "--max_steps=2", "--max_answer_tokens=2", *pushing)
other = train("other", "--max_steps=1", "--seed=1")
for source, revision in ((pipe, None), (other, "other")):
    source.model.push_to_hub("team/parts", revision=revision)
    source.processor.push_to_hub("team/parts", revision=revision)
pipe.push_to_hub("team/pipeline")
other.save_pretrained("saved")
upload_folder(repo_id="team/pipeline", folder_path="saved", path_in_repo="inner")
print(json.dumps({"main": ranked(pipe), "other": ranked(other)}))
"""
LOAD = """
from vdbert_hf import VDBertForVisualDialog, VDBertProcessor

places = [("main", f"team/{name}", {}) for name in ("trainer", "parts", "pipeline")]
places += [("other", "team/parts", {"revision": "other"}), ("other", "team/pipeline", {"subfolder": "inner"})]
results = []
for expected, name, where in places:
    for kinds in ((VDBertForVisualDialog, VDBertProcessor), (AutoModelForPreTraining, AutoProcessor)):
        results.append((expected, scored(*(kind.from_pretrained(name, **where) for kind in kinds))))
    where = {"model_kwargs": where} if "subfolder" in where else where
    results.append((expected, ranked(pipeline("visual-dialog", model=name, **where))))
print(json.dumps(results))
"""
TRUSTING = """
assert "vdbert_hf" not in sys.modules
trusted = {"trust_remote_code": True}
first = {first}
pipe = pipeline("visual-dialog", model="team/parts", **trusted)
kinds = (AutoModel, AutoModelForPreTraining, AutoProcessor, AutoTokenizer)
loaded = [kind.from_pretrained("team/parts", **trusted) for kind in kinds]
pipe.save_pretrained("again")
names = [f"{type(thing).__module__.split('.')[0]}.{type(thing).__name__}" for thing in (first, *loaded)]
print(json.dumps([names, ranked(pipe), scored(*loaded[1:3])]))
"""


@pytest.fixture(scope="module")
def server():
    with hub.serve() as server:
        yield server


def python(server, home, code, *arguments, offline=False):
    settings = {"HF_ENDPOINT": server.url, "HF_HOME": str(home), "HF_TOKEN": TOKEN, "HF_HUB_DISABLE_XET": "1"}
    environment = os.environ | settings | {"HF_HUB_OFFLINE": str(int(offline)), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", PRELUDE + code, *map(str, arguments)]
    result = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr[-4000:]
    return json.loads(result.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def pushed(server, bert, world, tmp_path_factory):
    scores = python(server, tmp_path_factory.mktemp("author"), PUSH, bert, world, TOKEN)
    assert scores["main"] != pytest.approx(scores["other"], abs=1e-5)
    return scores


def test_every_route_gives_the_scores_that_were_pushed_online_and_then_offline(server, pushed, tmp_path):
    for offline in (False, True):
        for expected, scores in python(server, tmp_path, LOAD, offline=offline):
            assert scores == pytest.approx(pushed[expected], abs=1e-6)


@pytest.mark.parametrize(
    ("first", "name"),
    [
        ('pipeline("visual-dialog", model="team/trainer", **trusted)', "VisualDialogPipeline"),
        ('AutoProcessor.from_pretrained("team/trainer", **trusted)', "VDBertProcessor"),
        ('AutoTokenizer.from_pretrained("team/trainer", **trusted)', "VDBertTokenizer"),
    ],
)
def test_trusting_the_stub_gives_our_classes_without_an_import(server, pushed, tmp_path, first, name):
    names, *results = python(server, tmp_path, TRUSTING.replace("{first}", first))
    ours = [name, "VDBertModel", "VDBertForVisualDialog", "VDBertProcessor", "VDBertTokenizer"]
    assert names == [f"vdbert_hf.{name}" for name in ours]
    assert results == [pytest.approx(pushed["main"], abs=1e-6)] * 2
    assert [path.name for path in (tmp_path / "again").glob("*.py")] == ["remote_vdbert.py"]


@pytest.mark.parametrize("name", ["trainer", "parts", "pipeline"])
def test_a_repository_has_its_card_and_not_the_token(server, pushed, name):
    files = server.repos[f"team/{name}"]["main"]
    card = ModelCard(files["README.md"].decode())
    assert "visual-dialog" in card.data.tags
    assert "| joint | `train.jsonl` |" in card.text
    assert "| `val.jsonl` |" in card.text
    assert not any(TOKEN.encode() in content for content in files.values())


def test_the_manuals_example(server, talker, tmp_path):
    (tmp_path / "demo").symlink_to(talker)
    [code] = [code for _, code in blocks("docs/sharing.md") if "push_to_hub" in code]
    assert python(server, tmp_path, code + "print(json.dumps(pipe.model.name_or_path))") == "my-team/vdbert"
