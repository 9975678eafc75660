"""The host plans, and the device computes.

Shapes here depend on values: which tokens are padding, which options share a prefix. So a call reads its ids and masks
once, works out every index on the host, and from then on only queues work for the device.
"""

import torch
from torch import Tensor


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor` on `device`, without waiting for the work that is queued there."""
    if tensor.is_cpu and device.type == "cuda":
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def places(chosen: Tensor, device: torch.device) -> Tensor:
    """On `device`, the flat indices of what `chosen` marks.

    >>> places(torch.tensor([[False, True], [True, True]]), torch.device("cpu")).tolist()
    [1, 2, 3]
    """
    return upload(chosen.cpu().flatten().nonzero()[:, 0], device)


def unpack(packed: Tensor, chosen: Tensor, fill: float = 0) -> Tensor:
    """Spread the entries of `packed` over the places that `chosen` marks, and `fill` the others.

    >>> unpack(torch.tensor([5, 6, 7]), torch.tensor([[False, True], [True, True]])).tolist()
    [[0, 5], [6, 7]]
    """
    flat = packed.new_full((chosen.numel(), *packed.shape[1:]), fill)
    return flat.index_copy(0, places(chosen, packed.device), packed).unflatten(0, chosen.shape)
