"""TSV region files with base64 arrays: those of bottom-up attention and of LXMERT-style extractors."""

from base64 import b64decode

import numpy as np

from ..common.files import located, parse_id
from .extractors import Regions
from .file import RegionFile

# By number of columns, the column of the region count and of each array.
_LAYOUTS = {
    6: (3, {"features": 5, "boxes": 4}),
    10: (7, {"features": 9, "boxes": 8, "classes": 3, "scores": 4}),
}


class TsvFile(RegionFile):
    """Opening one reads it through once, to find where each line starts."""

    def _index(self) -> None:
        self.names, self._offsets = [], []
        with open(self.path, "rb") as file:
            offset, columns = 0, None
            for number, line in enumerate(file, 1):
                if not line.isspace():
                    with located(f"line {number}"):
                        count = line.count(b"\t") + 1
                        if count not in _LAYOUTS or count != (columns := columns or count):
                            raise ValueError(f"expected an HDF5 file, or a TSV of 6 or 10 columns; got {count}.")
                        self.names.append(parse_id(line[: line.index(b"\t")].decode("utf-8-sig")))
                    self._offsets.append(offset)
                offset += len(line)
        if columns is None:
            raise ValueError("it is empty.")
        self._count_column, self._columns = _LAYOUTS[columns]
        self.fields = [name for name in self._columns if name != "features"]
        with located(f"image {self.names[0]}"):
            self.feature_size = self._read(0)["features"].shape[1]

    def _read(self, row: int) -> Regions:
        with open(self.path, "rb") as file:
            file.seek(self._offsets[row])
            cells = file.readline().strip().split(b"\t")
        if not (count := int(cells[self._count_column])):
            raise ValueError("it has no regions.")
        shapes = {"features": (count, -1), "boxes": (count, 4)}
        regions = {}
        for name, column in self._columns.items():
            with located(f"{name} of {count} regions"):
                values = np.frombuffer(b64decode(cells[column]), np.int64 if name == "classes" else np.float32)
                regions[name] = values.reshape(shapes.get(name, (count,)))
        return regions
