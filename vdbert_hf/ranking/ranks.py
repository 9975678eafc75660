"""The tie rule."""

import numpy as np
from numpy.typing import ArrayLike


def ranks_from_scores(scores: ArrayLike) -> np.ndarray:
    """Each option's rank, 1 the best. Of equal scores the earlier option ranks first.

    >>> ranks_from_scores([0.1, 0.9, 0.5, 0.3]).tolist(), ranks_from_scores([1, 2, 2]).tolist()
    ([4, 1, 2, 3], [3, 1, 2])
    """
    values = np.asarray(scores, dtype=np.float64)
    if not np.isfinite(values).all():
        raise ValueError("Scores must be finite; got NaN or infinity.")
    return (-values).argsort(kind="stable").argsort() + 1
