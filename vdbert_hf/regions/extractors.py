"""Pictures to regions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

Regions = dict[str, np.ndarray]
Identity = dict[str, Any]

DEFAULT_EXTRACTOR = "patches"


class Extractor(ABC):
    """`identity` holds the name and every setting that shapes the features; stores and checkpoints record it."""

    identity: Identity

    def __call__(self, pictures: Sequence[Image.Image]) -> Regions:
        """The regions of RGB pictures, as arrays (pictures, regions, ...) in the types of a store."""
        regions = self.extract(pictures)
        sizes = np.array([picture.size * 2 for picture in pictures], dtype=np.float32)
        return regions | {
            "features": regions["features"].astype(np.float16),
            "boxes": (regions["boxes"] * sizes[:, None]).astype(np.float32),
        }

    @abstractmethod
    def extract(self, pictures: Sequence[Image.Image]) -> Regions:
        """`features`, `boxes` as fractions of the picture's size and, from a detector, `classes` and `scores`."""


class Patches(Extractor):
    """A `grid` by `grid` of raw patches, each 8 by 8 pixels in [-1, 1]. It needs no weights."""

    def __init__(self, grid: int = 6) -> None:
        self.identity = {"name": "patches", "grid": grid}
        self.grid = grid

    def extract(self, pictures: Sequence[Image.Image]) -> Regions:
        grid, side = self.grid, 8
        pixels = np.stack(
            [np.asarray(picture.resize((grid * side,) * 2, Image.Resampling.BOX)) for picture in pictures]
        )
        patches = pixels.reshape(-1, grid, side, grid, side, 3).swapaxes(2, 3)
        return {"features": patches.reshape(len(pictures), grid**2, -1) / 127.5 - 1, "boxes": grid_boxes(grid)}


def grid_boxes(grid: int) -> np.ndarray:
    """The cells of a grid, row by row, as x1, y1, x2, y2 in the unit square.

    >>> grid_boxes(2)[1].tolist()
    [0.5, 0.0, 1.0, 0.5]
    """
    rows, columns = np.divmod(np.arange(grid**2), grid)
    return np.stack([columns, rows, columns + 1, rows + 1], axis=1) / grid


def load_extractor(choice: str | Mapping[str, Any]) -> Extractor:
    """An extractor from its identity, or from a name with any settings after it, such as `"patches,grid=3"`."""
    settings = dict(parse_extractor(choice) if isinstance(choice, str) else choice)
    name = settings.pop("name")
    if name != "patches" or settings.keys() - {"grid"}:
        raise ValueError(f"The extractor must be patches or patches,grid=N; got {choice}.")
    return Patches(**settings)


def parse_extractor(choice: str) -> Identity:
    """
    >>> parse_extractor("patches,grid=3")
    {'name': 'patches', 'grid': 3}
    """
    name, *settings = (part.strip() for part in choice.split(","))
    identity: Identity = {"name": name}
    for key, _, value in (setting.partition("=") for setting in settings):
        if not value.isdecimal() or not int(value):
            raise ValueError(f"The extractor's setting {key} must be a whole number from 1; got {value!r}.")
        identity[key] = int(value)
    return identity


def describe(identity: Mapping[str, Any]) -> str:
    """The text that `parse_extractor` would turn into `identity`."""
    return ",".join([identity["name"], *(f"{key}={value}" for key, value in identity.items() if key != "name")])


def needs_features(size: int | None) -> str:
    """Why a model whose extractor is unknown refuses pictures."""
    return (
        f"This model takes no pictures, because it does not record an extractor. Give regions of {size} features from "
        "the detector that it was trained with: for the original's checkpoints, its Visual Genome Faster R-CNN."
    )
