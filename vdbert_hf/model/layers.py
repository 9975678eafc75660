"""BERT's layer, under BERT's parameter names, on packed tokens."""

import torch
from torch import Tensor, nn
from transformers import Cache
from transformers.activations import ACT2FN
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from .config import VDBertConfig
from .linear import Linear, activated
from .onednn import HAS_BFLOAT16
from .packing import AttentionPlan

_FEW_TOKENS = 8


class SelfAttention(nn.Module):
    is_causal = False

    def __init__(self, config: VDBertConfig, layer_index: int) -> None:
        super().__init__()
        self.config = config
        self.layer_index = layer_index
        self.query = Linear(config.hidden_size, config.hidden_size)
        self.key = Linear(config.hidden_size, config.hidden_size)
        self.value = Linear(config.hidden_size, config.hidden_size)

    def forward(
        self, asking: Tensor, hidden: Tensor, plan: AttentionPlan, cache: Cache | None, output_attentions: bool
    ) -> tuple[Tensor, Tensor | None]:
        return self._attend(self.query(asking), self.key(hidden), self.value(hidden), plan, cache, output_attentions)

    @torch.compiler.disable  # The blocks differ from pass to pass, and their kernel is fused already.
    def _attend(
        self, query: Tensor, key: Tensor, value: Tensor, plan: AttentionPlan, cache: Cache | None, weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        heads = self.config.num_attention_heads
        queries = plan.queries.split(query, heads)
        keys, values = plan.keys.split(key, heads), plan.keys.split(value, heads)
        if cache is not None:
            keys[0], values[0] = cache.update(keys[0], values[0], self.layer_index)

        # On a CPU the fused kernel gains nothing from bfloat16. Plain products do, but each new shape needs preparing.
        if weights or (HAS_BFLOAT16 and key.is_cpu and key.dtype == torch.bfloat16 and len(key) > _FEW_TOKENS):
            attend = _attend_plainly
        else:
            attend = ALL_ATTENTION_FUNCTIONS.get_interface(self.config._attn_implementation, _attend_plainly)
        dropout = self.config.attention_probs_dropout_prob if self.training else 0.0
        results = [
            attend(self, *block, dropout=dropout) for block in zip(queries, keys, values, plan.masks, strict=True)
        ]
        return plan.queries.join([output for output, _ in results]), results[0][1] if weights else None


def _attend_plainly(
    _: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: float
) -> tuple[Tensor, Tensor]:
    """Eager attention. A CPU copies keys quickest before transposing them, and takes a softmax quickest in float32."""
    scores = torch.add(mask, query @ key.contiguous().mT, alpha=query.shape[-1] ** -0.5)
    weights = nn.functional.dropout(scores.softmax(-1, dtype=torch.float32).to(value.dtype), dropout)
    return (weights @ value).transpose(1, 2), weights


class Residual(nn.Module):
    def __init__(self, config: VDBertConfig, input_size: int) -> None:
        super().__init__()
        self.dense = Linear(input_size, config.hidden_size)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)
        self.LayerNorm = nn.LayerNorm(config.hidden_size, eps=config.layer_norm_eps)

    def forward(self, update: Tensor, hidden: Tensor) -> Tensor:
        return self.LayerNorm(self.dropout(self.dense(update)) + hidden)


class VDBertLayer(GradientCheckpointingLayer):
    def __init__(self, config: VDBertConfig, layer_index: int) -> None:
        super().__init__()
        self.attention = nn.ModuleDict(
            {"self": SelfAttention(config, layer_index), "output": Residual(config, config.hidden_size)}
        )
        self.intermediate = nn.ModuleDict({"dense": Linear(config.hidden_size, config.intermediate_size)})
        self.activation = ACT2FN[config.hidden_act]
        self.output = Residual(config, config.intermediate_size)

    def forward(
        self, hidden: Tensor, plan: AttentionPlan, cache: Cache | None = None, output_attentions: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """(tokens, hidden) to the states of the tokens that the plan keeps, and the attention weights if asked."""
        kept = hidden if plan.kept is None else hidden.index_select(0, plan.kept)
        attended, weights = self.attention["self"](kept, hidden, plan, cache, output_attentions)
        kept = self.attention["output"](attended, kept)
        return self.output(activated(self.intermediate["dense"], self.activation, kept), kept), weights
