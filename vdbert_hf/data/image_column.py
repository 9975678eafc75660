"""Datasets that hold their pictures, as the Hub's copies of VisDial do."""

import hashlib
from collections.abc import Iterator
from pathlib import Path, PurePath

from datasets import Dataset, Image
from huggingface_hub import cached_assets_path

from ..common.files import replacing
from .parsing import Record


def with_picture_paths(dialogs: Dataset) -> Iterator[Record]:
    """The rows, with a path in place of any image column's picture. Embedded ones are saved to the cache, once."""
    if not isinstance(dialogs.features.get("image"), Image):
        yield from dialogs
        return
    for row in dialogs.cast_column("image", Image(decode=False)):
        picture = row["image"] or {}
        path = _save(picture["bytes"]) if picture.get("bytes") else picture.get("path")
        if row.get("image_id") is None and row.get("image_path"):
            row["image_id"] = PurePath(row["image_path"]).stem
        yield row | {"image": path and str(path)}


def _save(content: bytes) -> Path:
    path = cached_assets_path("vdbert_hf", "pictures") / hashlib.sha256(content).hexdigest()[:32]
    if not path.exists():
        with replacing(path) as temporary:
            temporary.write_bytes(content)
    return path
