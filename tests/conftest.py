import os
import tempfile
from pathlib import Path

# Before the libraries read them: no test touches the network or the user's caches.
_HOME = tempfile.TemporaryDirectory()
os.environ.update(HF_HOME=_HOME.name, HF_HUB_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1")

import pytest  # noqa: E402
import torch  # noqa: E402
from hypothesis import settings  # noqa: E402

from vdbert_hf.cli import main  # noqa: E402
from vdbert_hf.data.scenes import write_scenes  # noqa: E402

from . import tiny  # noqa: E402

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("VDBERT_TEST_DATA", "/nonexistent"))
    if not folder.is_dir():
        pytest.skip("VDBERT_TEST_DATA does not name a folder of real data")
    return folder


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return tiny.write_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """A folder with `train.jsonl`, `val.jsonl` and `regions.h5`."""
    return tiny.write_world(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="session")
def talker(bert, tmp_path_factory):
    """The folder of a model that ranks and writes from pictures, with one at `images/0.png`."""
    folder = tmp_path_factory.mktemp("talker")
    write_scenes(folder / "scenes.jsonl", range(4))
    files = [f"--model={bert}", f"--dialogs={folder}/scenes.jsonl", f"--output_dir={folder}"]
    assert main(["train", "--stage=joint", "--extractor=patches,grid=2", "--max_steps=1", *files]) == 0
    return folder


@pytest.fixture
def vdbert(capsys):
    """Run the program in this process, and return its standard output or, if it `fails`, its message."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert bool(status) == fails, err
        return err.splitlines()[-1] if fails else out

    return run
