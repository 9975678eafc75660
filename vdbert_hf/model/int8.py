"""Linear layers in 8-bit integers, for inference on a CPU."""

import torch
from torch import Tensor, nn

_SAME_SIZE = {torch.bfloat16: torch.int16, torch.float32: torch.int32}
_LEVELS = 126  # One short of 127, since a bfloat16 scale may be rounded down.


def quantize_rows(values: Tensor) -> tuple[Tensor, Tensor]:
    """Each row as int8, and the scale (rows, 1) that gives it back.

    >>> rows, scales = quantize_rows(torch.tensor([[1.0, -252.0, 9.8], [0.0, 0.0, 0.0]]))
    >>> rows.tolist(), scales[0].item()
    ([[0, -126, 5], [0, 0, 0]], 2.0)
    """
    # Positive floats are ordered as their bits are, and the greatest of integers is found several times quicker.
    sizes = values.abs()
    greatest = sizes.view(_SAME_SIZE[values.dtype]).amax(-1, keepdim=True).view(values.dtype)
    scales = greatest.div_(_LEVELS).clamp_(min=torch.finfo(values.dtype).tiny)
    return torch.div(values, scales, out=sizes).round_().to(torch.int8), scales


class Int8Linear(nn.Module):
    """Each output's weights have a scale of their own, and so has each token, which keeps a batch's rounds apart."""

    weight: Tensor
    scales: Tensor
    bias: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, scales = quantize_rows(linear.weight.detach().float())
        self.register_buffer("weight", weight)
        self.register_buffer("scales", scales[:, 0])
        self.register_buffer("bias", linear.bias.detach())

    def forward(self, inputs: Tensor) -> Tensor:
        if not inputs.is_cpu:
            raise ValueError("An int8 model runs on the CPU only. Pass device='cpu' or --use_cpu, or use bfloat16.")
        rows, scales = quantize_rows(inputs.to(self.scales.dtype))
        products = torch._int_mm(rows, self.weight.T).to(scales.dtype).mul_(scales)
        return torch.addcmul(self.bias, products, self.scales, out=products)
