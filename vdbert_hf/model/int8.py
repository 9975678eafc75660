"""Linear layers in 8-bit integers, for inference on a CPU."""

import torch
from torch import Tensor, nn


def quantize_rows(values: Tensor) -> tuple[Tensor, Tensor]:
    """Each row as int8, and the float32 scale (rows, 1) that gives it back.

    >>> rows, scales = quantize_rows(torch.tensor([[1.0, -254.0, 9.8], [0.0, 0.0, 0.0]]))
    >>> rows.tolist(), scales[0].item()
    ([[0, -127, 5], [0, 0, 0]], 2.0)
    """
    values = values.to(torch.float32, copy=True)
    scales = values.amax(-1, keepdim=True).maximum(-values.amin(-1, keepdim=True)).clamp(min=1e-20) / 127
    return values.mul_(1 / scales).round_().to(torch.int8), scales


class Int8Linear(nn.Module):
    """Each output's weights have a scale of their own, and so has each token, which keeps a batch's rounds apart."""

    weight: Tensor
    scales: Tensor
    bias: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, scales = quantize_rows(linear.weight.detach())
        self.register_buffer("weight", weight)
        self.register_buffer("scales", scales[:, 0])
        self.register_buffer("bias", linear.bias.detach())

    def forward(self, inputs: Tensor) -> Tensor:
        if not inputs.is_cpu:
            raise ValueError("An int8 model runs on the CPU only. Pass device='cpu' or --use_cpu, or use bfloat16.")
        rows, scales = quantize_rows(inputs)
        products = torch._int_mm(rows, self.weight.T).float().mul_(scales)
        return torch.addcmul(self.bias.float(), products, self.scales.float(), out=products).to(inputs.dtype)
