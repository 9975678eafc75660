"""Dialog files as a Parquet dataset with a card, which plain `load_dataset` reads."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from datasets import Dataset
from huggingface_hub import DatasetCardData

from ..common.files import FilePath
from .builder import tabulate
from .parsing import DialogParser, Record

_CARD = """---
{metadata}
---

# Visual dialogs

One dialog about a picture a row, in the form that `vdbert_hf.VDBertTrainer` takes. The pictures are not included.

| Split | Dialogs | Read from |
| --- | --- | --- |
{rows}

| Column | Holds |
| --- | --- |
| `dialog_id` | The dialog's place in its split, from 0. |
| `image_id`, `image` | The picture's id, and its path relative to the dialog file. |
| `caption` | The picture's caption. |
| `dialog` | Rounds with `question`, `answer`, `answer_options` (class labels), `gt_index` and `relevance`. |

The text keeps the licence and credit of its source. VisDial's is by Das et al. (CVPR 2017): https://visualdialog.org.
"""


def export_parquet(splits: Mapping[str, tuple[FilePath, FilePath | None]], folder: FilePath) -> None:
    """Write each split, given as its dialog file and dense file or `None`, into a new `folder`."""
    target = Path(folder).resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise ValueError(f"{folder} is not an empty folder. Choose another.")
    # `load_dataset` gives all splits the first one's labels, so all must index one table of options.
    parser, places = DialogParser(), {}
    dialogs: list[Record] = []
    for split, (path, dense) in splits.items():
        parser.read(path, dense)
        for dialog in parser.dialogs:
            dialog["image"] = dialog["image"] and os.path.relpath(dialog["image"], Path(path).resolve().parent)
        places[split] = slice(len(dialogs), len(dialogs) + len(parser.dialogs))
        dialogs += parser.dialogs
    rows, features = tabulate(dialogs, parser.answers)

    staging = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        (staging / "data").mkdir(parents=True)
        lines = []
        for split, files in splits.items():
            Dataset.from_list(rows[places[split]], features).to_parquet(staging / f"data/{split}.parquet")
            names = ", ".join(f"`{Path(path).name}`" for path in files if path)
            lines.append(f"| {split} | {len(rows[places[split]]):,} | {names} |")
        data_files = [{"split": split, "path": f"data/{split}.parquet"} for split in splits]
        metadata = DatasetCardData(
            task_categories=["visual-question-answering"],
            tags=["visual-dialog"],
            configs=[{"config_name": "default", "data_files": data_files}],
        )
        card = _CARD.format(metadata=metadata.to_yaml(), rows="\n".join(lines))
        (staging / "README.md").write_text(card, encoding="utf-8")
        staging.replace(target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
