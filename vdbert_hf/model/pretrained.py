"""The loading and saving rules that all VD-BERT models share."""

import os
from typing import Any, ClassVar, Self

import torch
from safetensors import SafetensorError
from torch import nn
from transformers import PreTrainedModel

from .card import write_card
from .config import VDBertConfig
from .int8 import Int8Linear
from .onednn import HAS_BFLOAT16
from .sharing import Installed


class VDBertPreTrainedModel(Installed, PreTrainedModel):
    config: VDBertConfig
    base_model_prefix = "bert"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules: ClassVar[list[str]] = ["VDBertEmbeddings", "VDBertLayer"]

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, output_loading_info: bool = False, **kwargs: Any) -> Any:
        """Load as transformers does, but refuse a checkpoint that would leave any weight random.

        `dtype="int8"` gives the model of `quantize()`.
        """
        if is_int8 := kwargs.get("dtype", getattr(kwargs.get("config"), "dtype", None)) in ("int8", torch.int8):
            kwargs["dtype"] = torch.float32
        try:
            model, info = super().from_pretrained(name, *args, output_loading_info=True, **kwargs)
        except SafetensorError as error:
            raise ValueError(f"The weights of {name} are damaged ({error}).") from None
        if lacking := sorted({*info["missing_keys"], *(key for key, *_ in info["mismatched_keys"])}):
            raise ValueError(f"{name} lacks {len(lacking)} of the model's weights, such as {lacking[0]}.")
        model = model.quantize() if is_int8 else model
        return (model, info) if output_loading_info else model

    def quantize(self) -> Self:
        """Turn the layers' products into int8, in place, and the rest into bfloat16 where the CPU computes in that.

        The result is for inference on a CPU. It can be neither trained nor saved.
        """
        layers = self.base_model.encoder
        for name, module in list(layers.named_modules()):
            if isinstance(module, nn.Linear):
                layers.set_submodule(name, Int8Linear(module))
        return self.requires_grad_(False).eval().to(torch.bfloat16 if HAS_BFLOAT16 else torch.float32)

    def check_not_int8(self, job: str) -> None:
        if any(isinstance(module, Int8Linear) for module in self.modules()):
            raise ValueError(f"An int8 model cannot be {job}. Use the checkpoint that it was loaded from.")

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Save as transformers does, with a model card."""
        self.check_not_int8("saved")
        super().save_pretrained(save_directory, *args, **kwargs)
        if kwargs.get("is_main_process", True):
            write_card(save_directory, self.config)

    def _upload_modified_files(self, working_dir: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
        write_card(working_dir, self.config)  # `push_to_hub` has put the repository's card in the place of ours.
        return super()._upload_modified_files(working_dir, *args, **kwargs)
