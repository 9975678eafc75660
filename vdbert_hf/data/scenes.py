"""The demo's world: pictures of one or two coloured shapes, and dialogs about them."""

import json
import random
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw

COLOURS = {
    "red": (230, 40, 40),
    "green": (40, 190, 60),
    "blue": (50, 80, 240),
    "yellow": (245, 225, 40),
    "purple": (180, 50, 210),
    "white": (245, 245, 245),
}
KINDS = ("circle", "square", "triangle", "cross")
PLACES = ("top left", "top right", "bottom left", "bottom right")
GRID, CELL = 2, 48

_CROSS = [(1, 0), (2, 0), (2, 1), (3, 1), (3, 2), (2, 2), (2, 3), (1, 3), (1, 2), (0, 2), (0, 1), (1, 1)]
_TRIANGLE = [(1.5, 0), (3, 3), (0, 3)]


class Shape(NamedTuple):
    colour: str
    kind: str
    place: str


def write_scenes(path: Path, image_ids: range) -> None:
    """Write a plain dialog file, and its pictures into `images` beside it. A scene depends on its id alone."""
    (path.parent / "images").mkdir(parents=True, exist_ok=True)
    lines = []
    for image_id in image_ids:
        rng = random.Random(image_id)
        shapes = list(map(Shape, rng.sample(list(COLOURS), 2), rng.sample(KINDS, 2), rng.sample(PLACES, 2)))
        shapes = shapes[: rng.choice([1, 2])]
        image = f"images/{image_id}.png"
        _draw(shapes, rng).save(path.parent / image)
        turns = [{"question": question, "answer": answer} for question, answer in _converse(shapes, rng)]
        lines.append(json.dumps({"image_id": image_id, "image": image, "dialog": turns}))
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _draw(shapes: list[Shape], rng: random.Random) -> Image.Image:
    picture = Image.new("RGB", (GRID * CELL, GRID * CELL), (rng.randrange(10, 20),) * 3)
    pen = ImageDraw.Draw(picture)
    for colour, kind, place in shapes:
        row, column = divmod(PLACES.index(place), GRID)
        size = rng.uniform(0.82, 0.92) * CELL
        x, y = ((cell + 0.5) * CELL - size / 2 + rng.uniform(-1.5, 1.5) for cell in (column, row))
        if kind in ("circle", "square"):
            (pen.ellipse if kind == "circle" else pen.rectangle)((x, y, x + size, y + size), fill=COLOURS[colour])
        else:
            outline = _CROSS if kind == "cross" else _TRIANGLE
            pen.polygon([(x + u * size / 3, y + v * size / 3) for u, v in outline], fill=COLOURS[colour])
    return picture


def _converse(shapes: list[Shape], rng: random.Random) -> list[tuple[str, str]]:
    """Every answer needs the picture. Only the history says what "it" and "the other one" are."""
    first, *others = shapes
    turns = [(f"what shape is the {first.colour} one", f"a {first.kind}"), ("where is it", f"at the {first.place}")]
    if rng.random() < 0.5:
        turns[0] = (f"what colour is the {first.kind}", first.colour)
    for other in others:
        turns += rng.sample(
            [("what colour is the other one", other.colour), ("what shape is the other one", f"a {other.kind}")], 1
        )
        turns.append(("where is it", f"at the {other.place}"))
    return turns
