"""oneDNN's matrix products, which on x86 are the quickest that torch has.

oneDNN multiplies by weights in a blocked layout of its own. Making that layout anew for each product costs up to a
fifth of a pass, and half of a decoding step. So inference keeps a copy in it, which is checked against the weights.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

# torch sends float32 products to MKL, which runs at under half of oneDNN's speed on AMD's processors.
_IS_AVAILABLE = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
HAS_BFLOAT16 = _IS_AVAILABLE and torch.cpu._is_avx512_bf16_supported()
DTYPES = (torch.float32,) * _IS_AVAILABLE + (torch.bfloat16,) * HAS_BFLOAT16
# A prime, so that the sums' borders fall on other columns in each row.
_WORDS_PER_SUM = 127


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, then: str = "none") -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, then, [], "none")


class DifferentiableProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return product(inputs, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        of_inputs, of_weight, of_bias = ctx.needs_input_grad
        return (
            product(gradient, weight.T) if of_inputs else None,
            product(gradient.T, inputs.T) if of_weight else None,
            gradient.sum(0) if of_bias else None,
        )


class _Copy(NamedTuple):
    blocked: Tensor
    identity: tuple[object, ...]
    checksum: Tensor


# Kept outside the layers, since blocked tensors can be neither copied nor pickled.
_copies: WeakKeyDictionary[nn.Linear, _Copy] = WeakKeyDictionary()
_checked: ContextVar[set[nn.Linear] | None] = ContextVar("checked", default=None)


def blocked_weight(layer: nn.Linear) -> Tensor:
    """The layer's weight as it is now, in oneDNN's layout.

    torch counts the writes to a tensor, but not those through `.data`, as merging an adapter makes. A checksum finds
    those, at the cost of reading the weights once.
    """
    weight, copy, checked = layer.weight, _copies.get(layer), _checked.get()
    identity = (weight.data_ptr(), weight.shape, weight.dtype, None if weight.is_inference() else weight._version)
    if copy is not None and copy.identity != identity:
        copy = None
    if copy is None or checked is None or layer not in checked:
        is_whole_words = weight.is_contiguous() and weight.numel() % 4 == weight.storage_offset() % 4 == 0
        if not is_whole_words or weight.nbytes < 8 * _WORDS_PER_SUM:
            return weight
        words = weight.detach().view(-1).view(torch.int64)
        checksum = torch.cat([words.unfold(0, _WORDS_PER_SUM, _WORDS_PER_SUM).sum(1), words[-_WORDS_PER_SUM:]])
        if copy is None or not checksum.equal(copy.checksum):
            copy = _copies[layer] = _Copy(torch.ops.mkldnn._reorder_linear_weight(weight), identity, checksum)
        if checked is not None:
            checked.add(layer)
    return copy.blocked


def forget(layer: nn.Linear) -> None:
    _copies.pop(layer, None)


@contextmanager
def checking_weights_once() -> Iterator[None]:
    """For the passes or decoding steps of one call, between which nobody writes to `.data`."""
    token = _checked.set(set())
    try:
        yield
    finally:
        _checked.reset(token)
