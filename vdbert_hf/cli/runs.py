"""A training run's folder: its record, and whether a command starts it, resumes it or must leave it alone."""

import argparse
import hashlib
import json
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..common.files import write_json
from ..training.checkpoints import is_whole, last_whole_checkpoint, list_checkpoints
from .checkpoints import holds_model

RUN_NAME = "run.json"
_DIALOG_FILES = ("dialogs", "dense", "eval_dialogs", "eval_dense")
_NOT_SETTINGS = ("config", "output_dir", "overwrite_output_dir", "resume_from_checkpoint", "hub_token", "local_rank")


def describe_run(args: argparse.Namespace, world_size: int) -> dict[str, Any]:
    """What `run.json` records before training. The Hub token stays out, since this file travels with the model."""
    files = {}
    for name in _DIALOG_FILES:
        if path := getattr(args, name):
            with open(path, "rb") as file:
                files[name] = {"path": path, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}
    settings = {name: value for name, value in vars(args).items() if name not in _NOT_SETTINGS}
    return {
        "settings": json.loads(json.dumps(settings, default=str)),
        "files": files,
        "world_size": world_size,
        "versions": {name: version(name) for name in ("vdbert_hf", "transformers", "torch")},
    }


def starting_point(args: argparse.Namespace, record: dict[str, Any]) -> Path | None:
    """The checkpoint to resume from, if any. Refuses to replace a finished model, or another run's checkpoints."""
    folder, asked = args.output_dir, args.resume_from_checkpoint
    advice = "Choose another --output_dir, or pass --overwrite_output_dir."
    path = Path(folder, RUN_NAME)
    earlier = json.loads(path.read_bytes()) if path.exists() else {}
    is_same_run = all(earlier.get(key) == record[key] for key in ("settings", "files", "world_size"))
    # A run that pushes its checkpoints keeps the last one's model in the folder while it trains.
    is_finished = holds_model(folder) and ("metrics" in earlier or not is_same_run)
    if is_finished and not args.overwrite_output_dir:
        raise ValueError(f"{folder} holds a finished model. {advice}")
    last = last_whole_checkpoint(folder)
    if asked and asked.lower() != "false":
        checkpoint = last if asked.lower() == "true" else Path(asked)
        if checkpoint is None or not is_whole(checkpoint):
            raise ValueError(f"There is no whole checkpoint to resume from in {checkpoint or folder}.")
        return checkpoint
    if is_same_run and not is_finished:
        return last
    if list_checkpoints(folder) and not args.overwrite_output_dir:
        raise ValueError(
            f"{folder} holds checkpoints of a run with other settings or files. {advice} "
            "To go on from them all the same, pass --resume_from_checkpoint true."
        )
    return None


def begin_run(folder: str, record: dict[str, Any], checkpoint: Path | None) -> None:
    """Record the run. One that starts afresh clears away checkpoints that a later resume would take for its own."""
    if checkpoint is None:
        for path in list_checkpoints(folder):
            shutil.rmtree(path)
    write_json(Path(folder, RUN_NAME), record, indent=2)
