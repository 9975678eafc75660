"""Loading and saving a model together with its processor."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import AutoConfig, PreTrainedConfig
from transformers.utils import CONFIG_NAME

from .. import registration  # noqa: F401
from ..common.files import located
from ..model.config import VDBertConfig
from ..model.modeling import VDBertForVisualDialog
from ..model.processor import VDBertProcessor


def load_config(name: str) -> PreTrainedConfig:
    path = Path(name)
    if (path.exists() or path.is_absolute() or name.startswith(".")) and not (path / CONFIG_NAME).is_file():
        raise ValueError(f"{name} is not a model's folder: there is no {CONFIG_NAME} in it.")
    return AutoConfig.from_pretrained(name, trust_remote_code=False)


def load_checkpoint(name: str, **kwargs: Any) -> tuple[VDBertForVisualDialog, VDBertProcessor]:
    if not isinstance(config := load_config(name), VDBertConfig):
        raise ValueError(f"{name} is a {config.model_type} model, not a VD-BERT. Train one with vdbert train.")
    model = VDBertForVisualDialog.from_pretrained(name, **kwargs)
    with located(name):
        processor = VDBertProcessor.from_pretrained(name)
        processor.tokenizer.check_fits(model.config)
    return model, processor


def holds_model(folder: str) -> bool:
    return Path(folder, CONFIG_NAME).exists()


@contextmanager
def saving_into(folder: str) -> Iterator[Path]:
    """A place to save a model, whose files move into `folder` afterwards.

    The config leaves first and arrives last, so a folder that has one has a whole model, whenever the process dies.
    """
    staging = Path(folder, ".saving")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    if (card := Path(folder, "README.md")).exists():
        shutil.copy(card, staging)  # Saving keeps a card that the user wrote.
    yield staging
    Path(folder, CONFIG_NAME).unlink(missing_ok=True)
    for path in sorted(staging.iterdir(), key=lambda path: path.name == CONFIG_NAME):
        path.replace(Path(folder, path.name))
    staging.rmdir()
