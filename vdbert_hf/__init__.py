"""VD-BERT: visual dialog with one BERT encoder. Importing this registers the Auto classes and the pipeline."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from transformers import AutoConfig, AutoModel, AutoModelForPreTraining, AutoProcessor, AutoTokenizer
from transformers.pipelines import PIPELINE_REGISTRY

from .model.config import VDBertConfig
from .model.encoder import VDBertModel
from .model.modeling import VDBertForVisualDialog
from .model.processor import VDBertProcessor
from .model.tokenizer import VDBertTokenizer
from .pipeline import VisualDialogPipeline

if TYPE_CHECKING:
    from .data.builder import load_visdial, option_texts
    from .data.rounds import Rounds
    from .training.arguments import VDBertTrainingArguments
    from .training.trainer import VDBertTrainer

__all__ = [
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

AutoConfig.register(VDBertConfig.model_type, VDBertConfig)
AutoModel.register(VDBertConfig, VDBertModel)
AutoModelForPreTraining.register(VDBertConfig, VDBertForVisualDialog)
AutoTokenizer.register(VDBertConfig, tokenizer_class=VDBertTokenizer)
AutoProcessor.register(VDBertConfig, VDBertProcessor)
PIPELINE_REGISTRY.register_pipeline(
    "visual-dialog", pipeline_class=VisualDialogPipeline, pt_model=AutoModelForPreTraining, type="multimodal"
)

# These bring in `datasets` or the Trainer, which a program that only answers questions need not wait for.
_ON_DEMAND = {
    "load_visdial": ".data.builder",
    "option_texts": ".data.builder",
    "Rounds": ".data.rounds",
    "VDBertTrainer": ".training.trainer",
    "VDBertTrainingArguments": ".training.arguments",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_ON_DEMAND[name], __name__), name)
