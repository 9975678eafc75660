"""Pictures to regions: what all extractors share, and how one is chosen."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from ..common.files import FilePath
from .pictures import open_picture

Regions = dict[str, np.ndarray]
Identity = dict[str, Any]

DEFAULT_EXTRACTOR = "grid"
# Name: module and class. The networks' libraries are slow to import, so they wait until one is used.
_EXTRACTORS = {
    "grid": (".networks", "Grid"),
    "detr": (".networks", "Detr"),
    "faster_rcnn": (".networks", "FasterRcnn"),
    "patches": (".extractors", "Patches"),
}


class Pixels(NamedTuple):
    """A picture squashed to an extractor's square, as bytes (side, side, 3), and its own width and height."""

    array: np.ndarray
    size: tuple[int, int]


class Extractor(ABC):
    """Every picture is squashed to one square, so that none is padded and its regions never depend on its batch.

    Attributes:
        identity: The name and every setting that shapes the features. Stores and checkpoints record it.
        device: Where a network runs. It is loaded on first use.
    """

    identity: Identity
    side: int
    device = torch.device("cpu")

    def read(self, picture: FilePath | Image.Image) -> Pixels:
        opened = open_picture(picture)
        return Pixels(np.asarray(opened.resize((self.side, self.side), Image.Resampling.BILINEAR)), opened.size)

    def __call__(self, pictures: Sequence[Pixels]) -> Regions:
        """Arrays (pictures, regions, ...) in the types of a store: features float16, boxes float32 in pixels."""
        regions = self.extract(np.stack([picture.array for picture in pictures]))
        sizes = np.array([picture.size * 2 for picture in pictures], dtype=np.float32)
        return regions | {
            "features": regions["features"].astype(np.float16),
            "boxes": (regions["boxes"] * sizes[:, None]).astype(np.float32),
        }

    @abstractmethod
    def extract(self, pixels: np.ndarray) -> Regions:
        """`features`, `boxes` as fractions of the picture's size and, from a detector, `classes` and `scores`."""


class Patches(Extractor):
    """A `grid` by `grid` of raw patches, each 8 by 8 pixels in [-1, 1]. It needs no weights."""

    def __init__(self, grid: int = 6) -> None:
        self.identity = {"name": "patches", "grid": grid}
        self.grid, self.side = grid, 8 * grid

    def extract(self, pixels: np.ndarray) -> Regions:
        patches = pixels.reshape(-1, self.grid, 8, self.grid, 8, 3).swapaxes(2, 3)
        return {"features": patches.reshape(len(pixels), self.grid**2, -1) / 127.5 - 1, "boxes": grid_boxes(self.grid)}


def grid_boxes(grid: int) -> np.ndarray:
    """The cells of a grid, row by row, as x1, y1, x2, y2 in the unit square.

    >>> grid_boxes(2)[1].tolist()
    [0.5, 0.0, 1.0, 0.5]
    """
    rows, columns = np.divmod(np.arange(grid**2), grid)
    return np.stack([columns, rows, columns + 1, rows + 1], axis=1) / grid


def load_extractor(choice: str | Mapping[str, Any], device: torch.device | None = None) -> Extractor:
    """An extractor from its identity, or from a name with any settings after it.

    A Hub id in place of the name stands for `detr` or `grid` on that model.

    >>> load_extractor("patches,grid=3").identity
    {'name': 'patches', 'grid': 3}
    """
    settings = dict(_parse(choice) if isinstance(choice, str) else choice)
    name = settings.pop("name")
    if "/" in name:
        settings["model"], name = name, "detr" if "detr" in name.rsplit("/", 1)[1].lower() else "grid"
    if name not in _EXTRACTORS:
        raise ValueError(f"The extractor must be one of {', '.join(_EXTRACTORS)}, or a Hub id; got {name!r}.")
    module, attribute = _EXTRACTORS[name]
    kind = getattr(import_module(module, __package__), attribute)
    known = inspect.signature(kind).parameters
    for key, value in settings.items():
        if key not in known:
            raise ValueError(f"The {name} extractor has the settings {', '.join(known)}; got {key!r}.")
        if type(value) is not type(known[key].default) or not value:
            raise ValueError(f"The extractor's {key} must be like {known[key].default}; got {value!r}.")
    extractor = kind(**settings)
    extractor.device = device or extractor.device
    return extractor


def _parse(choice: str) -> Identity:
    name, *settings = (part.strip() for part in choice.split(","))
    pairs = (setting.partition("=")[::2] for setting in settings)
    return {key: int(value) if value.isdecimal() else value for key, value in pairs} | {"name": name}


def describe(identity: Mapping[str, Any]) -> str:
    """The text that names the extractor with this identity."""
    return ",".join([identity["name"], *(f"{key}={value}" for key, value in identity.items() if key != "name")])


def needs_features(size: int | None) -> str:
    """Why a model whose extractor is unknown refuses pictures."""
    return (
        "This model does not record an extractor, so it takes no pictures, nor regions extracted here. It needs the "
        f"{size} features a region of the detector that it was trained with: for the original's checkpoints, its "
        "Visual Genome Faster R-CNN."
    )
