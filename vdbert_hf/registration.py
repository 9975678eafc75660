"""Importing this registers the Auto classes and the pipeline with transformers."""

from transformers import AutoConfig, AutoModel, AutoModelForPreTraining, AutoProcessor, AutoTokenizer
from transformers.pipelines import PIPELINE_REGISTRY

from .model.config import VDBertConfig
from .model.encoder import VDBertModel
from .model.modeling import VDBertForVisualDialog
from .model.processor import VDBertProcessor
from .model.tokenizer import VDBertTokenizer
from .pipeline import VisualDialogPipeline

AutoConfig.register(VDBertConfig.model_type, VDBertConfig)
AutoModel.register(VDBertConfig, VDBertModel)
AutoModelForPreTraining.register(VDBertConfig, VDBertForVisualDialog)
AutoTokenizer.register(VDBertConfig, tokenizer_class=VDBertTokenizer)
AutoProcessor.register(VDBertConfig, VDBertProcessor)
PIPELINE_REGISTRY.register_pipeline(
    "visual-dialog", pipeline_class=VisualDialogPipeline, pt_model=AutoModelForPreTraining, type="multimodal"
)
