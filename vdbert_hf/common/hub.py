"""Loading other people's models."""

from typing import Any

import torch
from transformers.utils import logging


def load_quietly(kind: Any, name: str) -> tuple[Any, set[str]]:
    """A float32 model and the weights that its checkpoint lacks, which the caller judges in place of a load report."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        model, info = kind.from_pretrained(name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True)
    finally:
        logging.set_verbosity(verbosity)
    return model, set(info["missing_keys"])
