"""Linear layers that take the quicker of torch's CPU kernels."""

from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers.activations import GELUActivation

from . import onednn

# With fewer multiplications than this, preparing oneDNN's kernel for a new shape costs more than it saves.
_MIN_WORK = 2**24
# Reading the weights takes about as long as multiplying them by this many rows.
_MIN_ROWS = 32


class Linear(nn.Linear):
    """`nn.Linear`, through oneDNN for large products on x86."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.suits_onednn(inputs):
            return super().forward(inputs)
        if self.is_inferring:
            return onednn.product(inputs, onednn.blocked_weight(self), self.bias)
        return onednn.DifferentiableProduct.apply(inputs, self.weight, self.bias)

    @property
    def is_inferring(self) -> bool:
        return not (self.training or torch.is_grad_enabled())

    def suits_onednn(self, inputs: Tensor) -> bool:
        if torch.compiler.is_compiling() or not inputs.is_cpu:
            return False
        weight = self.weight
        return (
            inputs.ndim == 2
            and inputs.dtype == weight.dtype in onednn.DTYPES
            and len(inputs) > (0 if self.is_inferring else 1)
            and max(len(inputs), _MIN_ROWS) * weight.numel() >= _MIN_WORK
            and type(weight) is nn.Parameter
            and bool(torch.backends.mkldnn.enabled)
            and not torch.is_autocast_enabled("cpu")
        )

    def train(self, mode: bool = True) -> Self:
        if mode:
            onednn.forget(self)
        return super().train(mode)

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        onednn.forget(self)
        return super()._apply(*args, **kwargs)


def activated(layer: nn.Module, activation: nn.Module, inputs: Tensor) -> Tensor:
    """`activation(layer(inputs))`, in one kernel where neither a gradient nor a hook needs what lies between."""
    if (
        type(layer) is Linear
        and type(activation) is GELUActivation
        and layer.is_inferring
        and layer.suits_onednn(inputs)
        and not any(module._forward_hooks or module._forward_pre_hooks for module in (layer, activation))
    ):
        return onednn.product(inputs, onednn.blocked_weight(layer), layer.bias, "gelu")
    return activation(layer(inputs))


class Float32Linear(nn.Linear):
    """Computes in float32 whatever the model's precision: a hundred bfloat16 scores would be full of ties."""

    def forward(self, inputs: Tensor) -> Tensor:
        # A matrix product would be rounded under autocast, and on a GPU that is allowed TF32.
        return (inputs.float()[..., None, :] * self.weight.float()).sum(-1) + self.bias.float()
