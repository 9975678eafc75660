"""Linear layers that take the quicker of torch's CPU kernels."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import GELUActivation

# torch sends float32 products to MKL, which runs at under half of oneDNN's speed on AMD's processors.
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
HAS_BFLOAT16 = _HAS_ONEDNN and torch.cpu._is_avx512_bf16_supported()
_ONEDNN_DTYPES = (torch.float32,) * _HAS_ONEDNN + (torch.bfloat16,) * HAS_BFLOAT16
# With fewer multiplications than this, preparing oneDNN's kernel for a new shape costs more than it saves.
_MIN_WORK = 2**24
# Reading the weights takes about as long as multiplying them by this many rows.
_MIN_ROWS = 32


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, then: str = "none") -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, then, [], "none")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _onednn_linear(inputs, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        of_inputs, of_weight, of_bias = ctx.needs_input_grad
        return (
            _onednn_linear(gradient, weight.T) if of_inputs else None,
            _onednn_linear(gradient.T, inputs.T) if of_weight else None,
            gradient.sum(0) if of_bias else None,
        )


class Linear(nn.Linear):
    """`nn.Linear`, through oneDNN for large products on x86. It keeps no copy of the weights, so none goes stale."""

    def forward(self, inputs: Tensor) -> Tensor:
        if self.suits_onednn(inputs):
            return _OneDnnLinear.apply(inputs, self.weight, self.bias)
        return super().forward(inputs)

    def suits_onednn(self, inputs: Tensor) -> bool:
        return (
            not torch.compiler.is_compiling()
            and inputs.is_cpu
            and inputs.ndim == 2
            and inputs.dtype == self.weight.dtype in _ONEDNN_DTYPES
            and len(inputs) > 1
            and max(len(inputs), _MIN_ROWS) * self.weight.numel() >= _MIN_WORK
            and type(self.weight) is nn.Parameter
            and bool(torch.backends.mkldnn.enabled)
            and not torch.is_autocast_enabled("cpu")
        )


def activated(layer: nn.Module, activation: nn.Module, inputs: Tensor) -> Tensor:
    """`activation(layer(inputs))`, in one kernel where neither a gradient nor a hook needs what lies between."""
    if (
        type(layer) is Linear
        and type(activation) is GELUActivation
        and not torch.is_grad_enabled()
        and layer.suits_onednn(inputs)
        and not any(module._forward_hooks or module._forward_pre_hooks for module in (layer, activation))
    ):
        return _onednn_linear(inputs, layer.weight, layer.bias, "gelu")
    return activation(layer(inputs))


class Float32Linear(nn.Linear):
    """Computes in float32 whatever the model's precision: a hundred bfloat16 scores would be full of ties."""

    def forward(self, inputs: Tensor) -> Tensor:
        # A matrix product would be rounded under autocast, and on a GPU that is allowed TF32.
        return (inputs.float()[..., None, :] * self.weight.float()).sum(-1) + self.bias.float()
