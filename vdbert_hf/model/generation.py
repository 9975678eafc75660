"""What the stock `generate()` needs to decode with an encoder."""

from typing import Any

import torch
from torch import Tensor
from transformers import Cache, DynamicCache, GenerationConfig, GenerationMixin, LogitsProcessor
from transformers.generation import GenerationMode
from transformers.modeling_outputs import BaseModelOutput

from .devices import upload
from .encoder import VDBertModel
from .masks import sequence_audience
from .onednn import checking_weights_once
from .probes import Contexts


def encode_next_mask(
    encoder: VDBertModel, contexts: Contexts, cache: Cache | None, **requests: bool | None
) -> BaseModelOutput:
    """Append [MASK] to the context and the answer so far, and encode it under the seq2seq mask.

    With a cache, `contexts.input_ids` are the new tokens, while `contexts.mask` covers the cached ones too.
    The [MASK] does not stay in the cache: its prediction takes its place at the next step.
    """
    config = encoder.config
    input_ids, mask, regions = contexts
    cached = 0 if cache is None else cache.get_seq_length()
    context_length: Tensor | int = cached
    if cached:
        regions = regions._replace(embeddings=None)
    else:
        mask, is_pred = mask.cpu(), input_ids.cpu() == config.pred_token_id
        if not is_pred.any(1).all():
            raise ValueError("Every context must end in [PRED]; make the inputs with VDBertProcessor.")
        context_length = is_pred.long().argmax(1, keepdim=True) + 1

    token_ids = torch.nn.functional.pad(input_ids, (0, 1), value=config.mask_token_id)
    mask = torch.nn.functional.pad(mask, (0, 1), value=1)
    wanted = torch.zeros(token_ids.shape, dtype=torch.bool)
    wanted[:, -1] = True
    positions = (mask.cumsum(1) - 1)[:, cached:]
    audience = sequence_audience(mask, context_length)
    output = encoder.encode(token_ids, positions, audience, regions, wanted, cache, **requests)
    if cache is not None:
        cache.crop(-1)
    return output


class SuppressTokens(LogitsProcessor):
    """As `suppress_tokens`, which at each step would search the vocabulary for each of BERT's thousand unused ids."""

    def __init__(self, ids: Tensor) -> None:
        self.ids = ids

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        return scores.index_fill(-1, upload(self.ids, scores.device), -torch.inf)


class VDBertGenerationMixin(GenerationMixin):
    """Greedy search, sampling and beam search. Other modes assume a causal decoder, and are refused."""

    _supported_generation_modes = (
        GenerationMode.GREEDY_SEARCH,
        GenerationMode.SAMPLE,
        GenerationMode.BEAM_SEARCH,
        GenerationMode.BEAM_SAMPLE,
    )

    generate = checking_weights_once()(GenerationMixin.generate)

    def _prepare_generation_config(self, *args: Any, **kwargs: Any) -> tuple[GenerationConfig, dict[str, Any]]:
        config, model_kwargs = super()._prepare_generation_config(*args, **kwargs)
        cache = model_kwargs.get("cache")
        refusals = {
            "prefill_chunk_size: the context attends to all of itself, so it is read whole": config.prefill_chunk_size,
            "any cache but a dynamic one, which can drop the [MASK] after each step": (
                config.cache_implementation not in (None, "dynamic") or not isinstance(cache, DynamicCache | None)
            ),
            "token_healing: the context ends in [PRED], not in part of a word": config.token_healing,
            "guidance_scale: there is no answer without a context": config.guidance_scale not in (None, 1),
            "options: call the processor without them": model_kwargs.get("option_ids") is not None,
        }
        for reason, applies in refusals.items():
            if applies:
                raise ValueError(f"VD-BERT cannot generate with {reason}.")
        return config, model_kwargs

    def prepare_inputs_for_generation(self, input_ids: Tensor, **kwargs: Any) -> dict[str, Any]:
        inputs = super().prepare_inputs_for_generation(input_ids, **kwargs)
        cache, features = inputs.get("cache"), inputs.get("region_features")
        if cache is not None and cache.get_seq_length() and features is not None and "region_mask" in inputs:
            inputs["region_features"] = None  # They are in the cache.
        return inputs
