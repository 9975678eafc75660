"""Telling a whole checkpoint from one whose saving was cut short."""

import json
from pathlib import Path

from transformers.trainer import TRAINER_STATE_NAME

from ..common.files import FilePath


def is_whole(checkpoint: FilePath) -> bool:
    """The Trainer writes its state last, so a checkpoint whose state reads to its end has everything."""
    try:
        json.loads(Path(checkpoint, TRAINER_STATE_NAME).read_bytes())
    except (OSError, ValueError):
        return False
    return True


def list_checkpoints(output_dir: FilePath) -> list[Path]:
    """A run's checkpoints, whole or not, from the earliest step."""
    steps = {path: path.name.removeprefix("checkpoint-") for path in Path(output_dir).glob("checkpoint-*")}
    return sorted((path for path, step in steps.items() if step.isdecimal()), key=lambda path: int(steps[path]))


def last_whole_checkpoint(output_dir: FilePath) -> Path | None:
    return next(filter(is_whole, reversed(list_checkpoints(output_dir))), None)
