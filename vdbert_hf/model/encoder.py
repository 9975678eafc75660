"""The bare encoder."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from transformers import Cache
from transformers.modeling_outputs import BaseModelOutput, BaseModelOutputWithPooling
from transformers.utils import can_return_tuple

from .config import VDBertConfig
from .devices import places, unpack, upload
from .embeddings import EmbeddedRegions, RegionEmbeddings, VDBertEmbeddings
from .layers import VDBertLayer
from .linear import Linear
from .masks import EVERYONE, Audience, sequence_audience
from .packing import plan_attention
from .pretrained import VDBertPreTrainedModel


class VDBertModel(VDBertPreTrainedModel):
    """One BERT encoder over regions and text."""

    _keys_to_ignore_on_load_unexpected: ClassVar[list[str]] = [r"^cls\."]

    def __init__(self, config: VDBertConfig) -> None:
        super().__init__(config)
        self.embeddings = VDBertEmbeddings(config)
        layers = nn.ModuleList(VDBertLayer(config, index) for index in range(config.num_hidden_layers))
        self.encoder = nn.ModuleDict({"layer": layers})
        self.pooler = nn.ModuleDict({"dense": Linear(config.hidden_size, config.hidden_size)})
        self.post_init()

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embeddings.word_embeddings

    def set_input_embeddings(self, embeddings: nn.Embedding) -> None:
        self.embeddings.word_embeddings = embeddings

    def reset_regions(self, feature_size: int | None) -> None:
        """Replace the region projections with new ones for `feature_size` features, or remove them."""
        self.config.region_feature_size = feature_size
        self.embeddings.regions = None
        if feature_size:
            words = self.embeddings.word_embeddings.weight
            self.embeddings.regions = RegionEmbeddings(self.config).to(words).train(self.training)
            self.embeddings.regions.draw(words)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        option_ids: Tensor | None = None,
        region_features: Tensor | None = None,
        region_geometry: Tensor | None = None,
        region_mask: Tensor | None = None,
        seq2seq: bool | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
    ) -> BaseModelOutputWithPooling:
        """Encode the processor's output, and return the state of every column, zero where it is padding.

        With `option_ids` there is a row for each option of each round in turn: the context, then that option, under
        the config's `ranking_attention` unless `seq2seq` says otherwise. `pooler_output` is read at [CLS].
        """
        regions = self.embeddings.embed_regions(input_ids, region_features, region_geometry, region_mask)
        input_ids = input_ids.cpu()
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask.cpu()
        if seq2seq is None:
            seq2seq = self.config.ranking_attention == "seq2seq"
        context_length = input_ids.shape[1] if seq2seq else EVERYONE
        if option_ids is not None:
            rounds = torch.arange(len(input_ids)).repeat_interleave(option_ids.shape[1])
            options = option_ids.cpu().flatten(0, 1)
            input_ids = torch.cat([input_ids[rounds], options], dim=1)
            mask = torch.cat([mask[rounds], options != self.config.pad_token_id], dim=1)
            regions = regions.of(rounds)

        output = self.encode(
            input_ids,
            mask.cumsum(1) - 1,
            sequence_audience(mask, context_length),
            regions,
            output_attentions=output_attentions,
            output_hidden_states=output_hidden_states,
        )
        states = unpack(output.last_hidden_state, mask.bool())
        lengths = mask.bool().sum(1)
        first = output.last_hidden_state.index_select(0, upload(lengths.cumsum(0) - lengths, states.device))
        return BaseModelOutputWithPooling(states, self.pool(first), output.hidden_states, output.attentions)

    def encode(
        self,
        token_ids: Tensor,
        positions: Tensor,
        audience: Audience,
        regions: EmbeddedRegions,
        wanted: Tensor | None = None,
        cache: Cache | None = None,
        output_attentions: bool | None = False,
        output_hidden_states: bool | None = False,
    ) -> BaseModelOutput:
        """Run the layers over rows of tokens, however they were laid out.

        Args:
            token_ids: (rows, columns), the columns that are not in `cache` yet.
            positions: (rows, columns), each token's position in its own sequence.
            audience: Who sees each column, cached ones included. On the host, unless there is a cache.
            regions: Each row's regions.
            wanted: (rows, columns) on the host, the tokens whose final state is needed. By default, all but padding.

        Returns:
            As `last_hidden_state`, the wanted tokens' states, packed row by row. Hidden states and attentions are
            padded, as they are in BERT.
        """
        if output_attentions is None:
            output_attentions = self.config.output_attentions
        if output_hidden_states is None:
            output_hidden_states = self.config.output_hidden_states
        present, packed = self._pack(token_ids, positions, audience, regions)
        hidden = self.embeddings(*packed)

        inspected = output_attentions or output_hidden_states
        aligned = cache is not None or output_attentions
        inner = last = plan_attention(audience, present, None, aligned, hidden)
        if wanted is not None and not inspected:
            last = plan_attention(audience, present, wanted, aligned, hidden)

        states, attentions = [hidden] if inspected else [], []
        layers = list(self.encoder["layer"].children())
        for layer in layers:
            plan = last if layer is layers[-1] else inner
            hidden, weights = layer(hidden, plan, cache=cache, output_attentions=output_attentions)
            if inspected:
                states.append(hidden)
                attentions.append(weights)
        if inspected and wanted is not None:
            hidden = hidden.index_select(0, places(wanted[present], hidden.device))
        return BaseModelOutput(
            last_hidden_state=hidden,
            hidden_states=tuple(unpack(state, present) for state in states) if output_hidden_states else None,
            attentions=tuple(attentions) if output_attentions else None,
        )

    def pool(self, states: Tensor) -> Tensor:
        return self.pooler["dense"](states).tanh()

    @torch.compiler.disable  # Its checks and shapes depend on values.
    def _pack(
        self, token_ids: Tensor, positions: Tensor, audience: Audience, regions: EmbeddedRegions
    ) -> tuple[Tensor, tuple[Tensor, Tensor, EmbeddedRegions]]:
        """Which of the new columns get computed, and the arguments that embed them."""
        width, columns = token_ids.shape[1], audience.stop.shape[1]
        # After a cached context, all do: asking which are padding would wait for the device at each decoding step.
        present = torch.ones(token_ids.shape, dtype=torch.bool) if columns > width else audience.present.cpu()
        limit = self.config.max_position_embeddings
        if columns > limit and (longest := int(positions.cpu()[present].max()) + 1) > limit:
            raise ValueError(
                f"This model has {limit} positions; got a sequence of {longest}. "
                "Lower the processor's limits, or generate fewer tokens."
            )
        real = places(present, regions.device)
        token_ids, positions = (upload(values, regions.device).take(real) for values in (token_ids, positions))
        return present, (token_ids, positions, regions.of(real // width))
