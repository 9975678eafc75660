"""Drawings of a round's attention. They need matplotlib, which the `plots` extra installs."""

import math

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from .attention import RoundAttention
from .common.files import FilePath
from .regions.pictures import open_picture

_OUTLINED_REGIONS = 3
_MAP_SIDE = 256


def plot_regions(
    picture: FilePath | Image.Image, attention: RoundAttention, word: str | int | None = None, layer: int = -1
) -> Figure:
    """The picture, lit where `word` (by default the answer) attends, with the top regions' shares of that attention."""
    photo = open_picture(picture)
    (width, height), shares = photo.size, attention.on_regions(word, layer)
    shares = shares / shares.sum()
    light = np.zeros((_MAP_SIDE, _MAP_SIDE))
    cells = np.rint(attention.boxes / (photo.size * 2) * _MAP_SIDE).clip(0).astype(int)
    for (left, top, right, bottom), share in zip(cells, shares / shares.max(), strict=True):
        light[top:bottom, left:right] = light[top:bottom, left:right].clip(min=share)

    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.subplots()
    photo.thumbnail((1024, 1024))
    axes.imshow(photo, extent=(0, width, height, 0))
    axes.imshow(np.zeros_like(light), cmap="gray", alpha=0.75 * (1 - light), extent=(0, width, height, 0))
    for region in shares.argsort()[::-1][:_OUTLINED_REGIONS]:
        left, top, right, bottom = attention.boxes[region]
        axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, edgecolor="gold"))
        axes.text(left, top, f"{shares[region]:.0%}", va="top", bbox={"color": "gold", "pad": 1})
    name = "the answer" if word is None else f'"{attention.tokens[word] if isinstance(word, int) else word}"'
    axes.set_title(f"Where {name} looks, in layer {_number(attention, layer)}", parse_math=False)
    axes.set_axis_off()
    return figure


def plot_heads(attention: RoundAttention, layer: int = -1) -> Figure:
    """A map for each head of a layer, with queries down and keys across. The regions are labelled once, together."""
    heads, regions = attention.weights[layer], len(attention.boxes)
    places = [0, (regions + 1) // 2, *range(regions + 1, len(attention.tokens))]
    labels = [attention.tokens[0], "regions", *attention.tokens[regions + 1 :]]
    columns = math.ceil(math.sqrt(len(heads)))
    rows, side = math.ceil(len(heads) / columns), min(max(0.075 * len(attention.tokens), 3), 8)
    figure = Figure(figsize=(side * columns, side * rows), layout="constrained")
    for head, weights in enumerate(heads):
        axes = figure.add_subplot(rows, columns, head + 1, title=f"Head {head + 1}")
        axes.imshow(np.sqrt(weights), vmin=0, vmax=1)
        axes.set_xticks(places, labels, rotation=90, fontsize=5, parse_math=False)
        axes.set_yticks(places, labels, fontsize=5, parse_math=False)
    figure.suptitle(f"Layer {_number(attention, layer)}: the square root of the attention")
    return figure


def _number(attention: RoundAttention, layer: int) -> int:
    return layer % len(attention.weights) + 1
