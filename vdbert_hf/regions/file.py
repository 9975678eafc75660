"""What every kind of region file offers."""

import os
from abc import ABC, abstractmethod

import numpy as np

from ..common.files import FilePath, ImageId, located
from .extractors import Identity, Regions


class RegionFile(ABC):
    """Reads one picture's regions at a time, and can be shared with loader workers.

    Attributes:
        names: Each row's image id or file name.
        fields: Which of `boxes`, `classes` and `scores` the file has.
        extractor: What made the features, where the file says.
    """

    names: list[ImageId]
    fields: list[str]
    feature_size: int
    extractor: Identity | None = None

    def __init__(self, path: FilePath) -> None:
        self.path = os.fspath(path)
        with located(self.path):
            self._index()

    def __getitem__(self, row: int) -> Regions:
        with located(f"{self.path}: image {self.names[row]}"):
            try:
                regions = self._read(row)
            except OSError as error:
                raise ValueError(f"the file is damaged ({error}).") from None
            if regions["features"].shape[1] != self.feature_size:
                raise ValueError(f"it has {regions['features'].shape[1]} features a region, not {self.feature_size}.")
            if not len(regions["features"]):
                raise ValueError("it has no regions.")
            for name, array in regions.items():
                if not np.isfinite(array).all():
                    raise ValueError(f"its {name} hold NaN or infinity.")
        return regions

    @abstractmethod
    def _index(self) -> None:
        """Check the layout and set the attributes."""

    @abstractmethod
    def _read(self, row: int) -> Regions: ...
