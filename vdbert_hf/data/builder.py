"""Dialog files as a `datasets.Dataset`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import datasets
import pyarrow as pa
from datasets import ClassLabel, Dataset, Features, IterableDataset, List, Value

from ..common.cycles import without_cycle_collection
from ..common.files import FilePath, stamp
from .image_column import with_picture_paths
from .parsing import DialogParser, Record


@dataclass
class VisDialConfig(datasets.BuilderConfig):
    """`stamps` is part of the cache's key, so that a changed file is read again."""

    dialogs: str = ""
    dense: str | None = None
    stamps: str = ""


class VisDial(datasets.GeneratorBasedBuilder):
    """One dialog file, official or plain, with its dense labels. See `load_visdial`."""

    BUILDER_CONFIG_CLASS = VisDialConfig
    VERSION = datasets.Version("1.0.0")  # The cache is keyed on this: raise it when parsing changes.
    config: VisDialConfig

    def __init__(self, dialogs: FilePath, dense: FilePath | None = None, **kwargs: Any) -> None:
        stamps = " ".join(stamp(path) for path in (dialogs, dense) if path is not None)
        super().__init__(dialogs=str(dialogs), dense=None if dense is None else str(dense), stamps=stamps, **kwargs)

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(
            description="Dialogs about pictures, one a row.", homepage="https://visualdialog.org"
        )

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        # Parsed here because the features depend on the file, and `datasets` would hide a generator's errors.
        parser = DialogParser()
        parser.read(self.config.dialogs, self.config.dense)
        rows, self.info.features = tabulate(parser.dialogs, parser.answers)
        return [datasets.SplitGenerator(name="dialogs", gen_kwargs={"rows": tuple(rows)})]

    def _generate_examples(self, **kwargs: Any) -> Iterator[tuple[Any, Record]]:
        yield from enumerate(kwargs["rows"])


@without_cycle_collection()
def load_visdial(dialogs: FilePath, dense: FilePath | None = None, cache_dir: str | None = None) -> Dataset:
    """Load VisDial's official JSON or plain JSON Lines, with the relevance of a `dense` file.

    A row has `dialog_id` (its place in the file), `image_id`, `image` (a path), `caption` and `dialog`: a list of
    rounds with `question`, `answer`, `answer_options`, `gt_index` and `relevance`, each `None` where the file has none.
    Options are class labels, so each string is stored once; `option_texts(dataset)` is the list that they index.
    """
    builder = VisDial(dialogs, dense, cache_dir=cache_dir)
    builder.download_and_prepare()
    dataset = builder.as_dataset(split="dialogs")
    assert isinstance(dataset, Dataset)
    files = [Path(path) for path in (dialogs, dense) if path is not None]
    dataset.info.download_checksums = {file.name: {"num_bytes": file.stat().st_size} for file in files}
    return dataset


def option_texts(dialogs: Dataset) -> list[str]:
    """The strings that `answer_options` index."""
    return _features(dialogs)["dialog"].feature["answer_options"].feature.names


def source_files(dialogs: Dataset) -> list[str]:
    """The names of the files that the dialogs were read from, as far as they are known."""
    return [Path(path).name for path in dialogs.info.download_checksums or ()]


def as_visdial(dialogs: Dataset | IterableDataset) -> Dataset:
    """`dialogs` in the form of `load_visdial`: read to its end if it streams, converted if its dialogs are plain."""
    if isinstance(dialogs, IterableDataset):
        # Shuffling, option mining and the check for held-out dialogs all need the whole of it.
        table = pa.concat_tables(dialogs.with_format("arrow").iter(batch_size=1000))
        dialogs = Dataset(table, dialogs.info, fingerprint=uuid4().hex)
    if not isinstance(dialogs, Dataset):
        raise TypeError(f"Expected a datasets.Dataset, such as load_visdial returns; got {type(dialogs).__name__}.")
    turn = getattr(_features(dialogs).get("dialog"), "feature", None)
    if isinstance(turn, dict) and isinstance(getattr(turn.get("answer_options"), "feature", None), ClassLabel):
        return dialogs
    parser = DialogParser()
    parser.add(with_picture_paths(dialogs.with_format(None)), Path.cwd())
    converted = Dataset.from_list(*tabulate(parser.dialogs, parser.answers))
    converted.info.download_checksums = dialogs.info.download_checksums
    return converted


def _features(dialogs: Dataset) -> Features:
    return dialogs.info.features or Features()  # `dialogs.features` would copy every option's text.


def tabulate(dialogs: list[Record], answers: list[str]) -> tuple[list[Record], Features]:
    """A parser's `dialogs` and `answers` as the rows and features of a dataset."""
    named = any(isinstance(dialog["image_id"], str) for dialog in dialogs)
    rows = [
        dialog | {"image_id": str(dialog["image_id"])} if named and dialog["image_id"] is not None else dialog
        for dialog in dialogs
    ]
    turn = {
        "question": Value("string"),
        "answer": Value("string"),
        "answer_options": List(ClassLabel(names=answers)),
        "gt_index": Value("int32"),
        "relevance": List(Value("float64")),
    }
    columns = {
        "dialog_id": Value("int64"),
        "image_id": Value("string" if named else "int64"),
        "image": Value("string"),
        "caption": Value("string"),
        "dialog": List(turn),
    }
    return rows, Features(columns)
