"""HDF5 region files: the original's, and the store that extraction writes in the same layout."""

import json
import os
from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np

from ..data.files import FilePath, ImageId, located, parse_id, replacing
from .extractors import Identity, Regions

FORMAT_VERSION = 1
_FIELDS = ("boxes", "classes", "scores")


class RegionFile:
    """Reads one picture's regions at a time. Each process opens the file for itself, so loader workers can share this.

    Attributes:
        names: Each row's image id or file name.
        fields: Which of `boxes`, `classes` and `scores` the file has.
        extractor: What made the features, where the file says.
    """

    def __init__(self, path: FilePath) -> None:
        self.path = os.fspath(path)
        self._opened: tuple[int, dict[str, h5py.Dataset]] | None = None
        with located(self.path), self._open() as file:
            if (version := file.attrs.get("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
                raise ValueError(f"it has format version {version}, from a later release. Upgrade vdbert_hf.")
            if "image_ids" not in file or "features" not in file or file["features"].ndim != 3:
                raise ValueError(
                    f"expected image_ids and features (pictures, regions, size); got {', '.join(file) or 'nothing'}."
                )
            self.names: list[ImageId] = [
                parse_id(name.decode() if isinstance(name, bytes) else name) for name in file["image_ids"][:].tolist()
            ]
            self.fields = [name for name in _FIELDS if name in file]
            _, count, self.feature_size = file["features"].shape
            for name in ("features", *self.fields):
                if file[name].shape[:2] != (len(self.names), count):
                    raise ValueError(
                        f"{name} must have {len(self.names)} pictures of {count} regions; got {file[name].shape}."
                    )
            self.extractor: Identity | None = json.loads(file.attrs.get("extractor", "null"))

    def __getitem__(self, row: int) -> Regions:
        if self._opened is None or self._opened[0] != os.getpid():
            file = self._open()
            self._opened = os.getpid(), {name: file[name] for name in ("features", *self.fields)}
        regions = {name: column[row] for name, column in self._opened[1].items()}
        for name, array in regions.items():
            if not np.isfinite(array).all():
                raise ValueError(f"{self.path}: the {name} of image {self.names[row]} hold NaN or infinity.")
        return regions

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_opened": None}

    def _open(self) -> h5py.File:
        os.stat(self.path)
        try:
            return h5py.File(self.path, "r")
        except OSError as error:
            raise ValueError(f"not a readable HDF5 file ({error}).") from None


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
