"""Finding and opening pictures."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePath

import numpy as np
from PIL import Image, ImageOps

from ..common.files import FilePath, ImageId, parse_id

SUFFIXES = frozenset({".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})


def open_picture(picture: FilePath | Image.Image) -> Image.Image:
    """A picture as a viewer shows it: upright, in 8-bit RGB, with white behind what is transparent."""
    if isinstance(picture, Image.Image):
        picture = ImageOps.exif_transpose(picture)
    else:
        try:
            with Image.open(picture) as opened:
                ImageOps.exif_transpose(opened, in_place=True)  # This decodes it.
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError(f"Cannot read the picture {picture}: {error}") from None
        picture = opened
    if picture.mode.startswith("I;16"):
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def list_pictures(folder: FilePath) -> list[Path]:
    """The pictures in a folder and below it, in order of their paths, hidden files apart."""
    if not Path(folder).is_dir():
        raise ValueError(f"{folder} is not a folder.")
    paths = Path(folder).rglob("*")
    return sorted(path for path in paths if path.suffix.lower() in SUFFIXES and path.name[0] != "." and path.is_file())


class PictureIndex:
    """Finds a dialog's picture among file names or ids: by its base name, else by `image_id`, which matches a whole
    stem or, failing that, its trailing digits.

    >>> index = PictureIndex(["a/cat.png", "COCO_val2014_000000000042.jpg", 7])
    >>> index.find("elsewhere/cat.png", None), index.find(None, 42), index.find(None, 7), index.find(None, 8)
    (0, 1, 2, None)
    """

    def __init__(self, names: Iterable[ImageId]) -> None:
        self._names = list(names)
        self._places: dict[tuple[str, ImageId], list[int]] = defaultdict(list)
        for place, name in enumerate(self._names):
            for key in _keys(name):
                self._places[key].append(place)

    def find(self, image: str | None, image_id: ImageId | None) -> int | None:
        keys: list[tuple[str, ImageId]] = [] if image is None else [("name", PurePath(image).name)]
        if image_id is not None:
            keys += [("stem", image_id), ("digits", image_id)]
            # A feature file knows COCO_val2014_000000000042.jpg only as 42.
            keys += [("id", number) for kind, number in _keys(image_id) if kind == "digits"]
        for places in filter(None, map(self._places.get, keys)):
            if len(places) > 1 and image is not None:
                places = [p for p in places if f"/{image}".endswith(f"/{self._names[p]}")] or places
            if len(names := sorted({str(self._names[place]) for place in places})) > 1:
                raise ValueError(f"{image or f'Image {image_id}'} could be {names[0]} or {names[1]}.")
            return places[0]
        return None


def _keys(name: ImageId) -> list[tuple[str, ImageId]]:
    if isinstance(name, int):
        return [("stem", name), ("id", name)]
    path = PurePath(name)
    stem = path.stem if path.suffix.lower() in SUFFIXES else path.name
    digits = [("digits", parse_id(match[0]))] if (match := re.search(r"\d+$", stem)) else []
    return [("name", path.name), ("stem", parse_id(stem)), *digits]
