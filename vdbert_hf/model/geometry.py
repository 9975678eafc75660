"""Where a region is and what the detector made of it, as the seven numbers that stand for its position."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

GEOMETRY_SIZE = 7
REGION_FIELDS = ("boxes", "classes", "scores")
# The original's detector has 1,600 classes. Unscaled, the id would drown out everything else about a region.
CLASS_SCALE = 1600.0
CLASS_COLUMN = 5


def region_arrays(regions: Mapping[str, Any], fields: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
    """Check one picture's regions and return their features (regions, size) and geometry (regions, 7).

    The geometry is x1, y1, x2, y2, area, class and confidence. Region files hold no picture size, so coordinates are
    divided by the largest along their axis. Only `fields` are read; the columns of the others stay zero.

    >>> regions = {"features": [[0.0], [1.0]], "boxes": [[0, 0, 50, 20], [50, 0, 100, 40]], "scores": [0.5, 1]}
    >>> region_arrays(regions, ["boxes", "scores"])[1][0].round(3).tolist()
    [0.0, 0.0, 0.5, 0.5, 0.25, 0.0, 0.5]
    """
    if missing := [name for name in ("features", *fields) if regions.get(name) is None]:
        raise ValueError(f"The regions lack {' and '.join(missing)}, which this model reads.")
    arrays = {name: np.asarray(regions[name], dtype=np.float32) for name in ("features", *fields)}
    features = arrays["features"]
    if features.ndim != 2:
        raise ValueError(f"Region features must have the shape (regions, size); got {features.shape}.")
    shapes = {"features": features.shape, "boxes": (len(features), 4)}
    for name, array in arrays.items():
        if array.shape != (expected := shapes.get(name, (len(features),))):
            raise ValueError(f"Region {name} must have the shape {expected}; got {array.shape}.")
        if not np.isfinite(array).all():
            raise ValueError(f"Region {name} must be finite; got NaN or infinity.")

    geometry = np.zeros((len(features), GEOMETRY_SIZE), dtype=np.float32)
    if "boxes" in arrays:
        corners = arrays["boxes"].reshape(-1, 2, 2)
        corners = corners / (corners.max(axis=(0, 1), initial=0) + 1e-5)
        geometry[:, :4] = corners.reshape(-1, 4)
        geometry[:, 4] = (corners[:, 1] - corners[:, 0]).prod(axis=1).clip(min=0)
    geometry[:, CLASS_COLUMN] = arrays.get("classes", 0) / CLASS_SCALE
    geometry[:, 6] = arrays.get("scores", 0)
    return features, geometry
