"""HDF5 region files: those of VD-BERT, the VisDial starter and LTMI, and our store, which has VD-BERT's layout."""

import json
import os
from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np

from ..common.files import FilePath, parse_id, replacing
from .extractors import Identity, Regions
from .file import RegionFile

FORMAT_VERSION = 1
_THEIR_NAMES = {"image_ids": "image_id", "classes": "cls_indices"}
_FIELDS = ("boxes", "classes", "scores")


class Hdf5File(RegionFile):
    # A handle does not survive a fork, so each process opens its own.
    _opened: tuple[int, dict[str, h5py.Dataset]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_opened": None}

    def _index(self) -> None:
        try:
            with h5py.File(self.path, "r") as file:
                self._index_file(file)
        except (OSError, KeyError, RuntimeError) as error:  # What h5py raises depends on which part is damaged.
            raise ValueError(f"not a readable HDF5 file ({error}).") from None

    def _index_file(self, file: h5py.File) -> None:
        if (version := file.attrs.get("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
            raise ValueError(f"it has format version {version}, from a later release. Upgrade vdbert_hf.")
        self.extractor = json.loads(file.attrs.get("extractor", "null"))
        columns = _columns(file)
        if "image_ids" not in columns or "features" not in columns or columns["features"].ndim != 3:
            raise ValueError(
                f"expected image_ids and features (pictures, regions, size); got {', '.join(file) or 'nothing'}."
            )
        ids = columns["image_ids"][:].ravel().tolist()
        self.names = [parse_id(name.decode() if isinstance(name, bytes) else name) for name in ids]
        self.fields = [name for name in _FIELDS if name in columns]
        _, width, self.feature_size = columns["features"].shape
        for name in ("features", *self.fields):
            if columns[name].shape[:2] != (len(ids), width):
                raise ValueError(f"{name} must have {len(ids)} pictures of {width} regions; got {columns[name].shape}.")
        self._counts = file["num_boxes"][:].ravel().astype(int) if "num_boxes" in file else np.full(len(ids), width)
        if len(self._counts) != len(ids) or not ((self._counts >= 0) & (self._counts <= width)).all():
            raise ValueError(f"num_boxes must hold {len(ids)} counts of at most {width}.")

    def _read(self, row: int) -> Regions:
        if self._opened is None or self._opened[0] != os.getpid():
            self._opened = os.getpid(), _columns(h5py.File(self.path, "r"))
        return {name: self._opened[1][name][row][: self._counts[row]] for name in ("features", *self.fields)}


def _columns(file: h5py.File) -> dict[str, h5py.Dataset]:
    names = {
        name: name if name in file else _THEIR_NAMES.get(name, name) for name in ("image_ids", "features", *_FIELDS)
    }
    return {ours: file[theirs] for ours, theirs in names.items() if theirs in file}


def write_store(path: FilePath, names: list[str], batches: Iterable[Regions], extractor: Identity) -> None:
    """Write the regions of `names`, which arrive in order, a batch at a time."""
    with replacing(path) as temporary, h5py.File(temporary, "w") as file:
        file.attrs.update(format_version=FORMAT_VERSION, extractor=json.dumps(extractor))
        file["image_ids"] = np.array(names, dtype=h5py.string_dtype())
        start = 0
        for batch in batches:
            for name, array in batch.items():
                column = file.require_dataset(name, (len(names), *array.shape[1:]), array.dtype)
                column[start : start + len(array)] = array
            start += len(batch["features"])
