"""VD-BERT: visual dialog with one BERT encoder. Importing this registers the Auto classes and the pipeline."""

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .data.builder import load_visdial, option_texts
    from .data.rounds import Rounds
    from .model.config import VDBertConfig
    from .model.encoder import VDBertModel
    from .model.modeling import VDBertForVisualDialog
    from .model.processor import VDBertProcessor
    from .model.tokenizer import VDBertTokenizer
    from .pipeline import VisualDialogPipeline
    from .training.arguments import VDBertTrainingArguments
    from .training.trainer import VDBertTrainer

__all__ = [
    "METRIC_PATH",
    "Rounds",
    "VDBertConfig",
    "VDBertForVisualDialog",
    "VDBertModel",
    "VDBertProcessor",
    "VDBertTokenizer",
    "VDBertTrainer",
    "VDBertTrainingArguments",
    "VisualDialogPipeline",
    "load_visdial",
    "option_texts",
]

METRIC_PATH = str(Path(__file__).parent / "ranking" / "visdial_metric.py")

# Each name is imported on first use, so that no program waits for a library that it does not need.
_HOMES = {
    "load_visdial": ".data.builder",
    "option_texts": ".data.builder",
    "Rounds": ".data.rounds",
    "VDBertConfig": ".model.config",
    "VDBertForVisualDialog": ".model.modeling",
    "VDBertModel": ".model.encoder",
    "VDBertProcessor": ".model.processor",
    "VDBertTokenizer": ".model.tokenizer",
    "VDBertTrainer": ".training.trainer",
    "VDBertTrainingArguments": ".training.arguments",
    "VisualDialogPipeline": ".pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


# Registering takes seconds, and the `vdbert` program leaves it to those of its commands that load a model.
_PROGRAM = sys.orig_argv[-len(sys.argv)] if sys.argv[0] == "-m" else Path(sys.argv[0]).name
if _PROGRAM not in ("vdbert", "vdbert.exe", __name__):
    import_module(".registration", __name__)
