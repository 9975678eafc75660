"""Tokens and regions to the encoder's input."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .config import VDBertConfig
from .devices import places, upload
from .geometry import GEOMETRY_SIZE
from .linear import Linear


class EmbeddedRegions(NamedTuple):
    """The regions of all rounds in one matrix, where round i has `counts[i]` rows from `starts[i]`."""

    embeddings: Tensor | None
    starts: Tensor
    counts: Tensor

    @property
    def device(self) -> torch.device:
        return self.counts.device

    def of(self, rounds: Tensor) -> "EmbeddedRegions":
        rounds = upload(rounds, self.device)
        return EmbeddedRegions(self.embeddings, self.starts[rounds], self.counts[rounds])


class RegionEmbeddings(nn.Module):
    """One projection stands for a region's token, another for its position."""

    def __init__(self, config: VDBertConfig) -> None:
        super().__init__()
        self.features = Linear(config.region_feature_size or 0, config.hidden_size)
        self.geometry = Linear(GEOMETRY_SIZE, config.hidden_size)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)

    def forward(self, features: Tensor, geometry: Tensor) -> Tensor:
        return self.dropout(self.features(features).relu()) + self.dropout(self.geometry(geometry).relu())

    @torch.no_grad()
    def draw(self, word_embeddings: Tensor) -> None:
        """Draw new weights that bring inputs of unit size to the words' magnitude, so that neither drowns the other."""
        for projection in (self.features, self.geometry):
            projection.weight.normal_(std=float(word_embeddings.std()) * (2 / projection.in_features) ** 0.5)
            projection.bias.zero_()

    @property
    def is_as_drawn(self) -> bool:
        return not self.features.bias.any()

    @torch.no_grad()
    def balance(self, word_embeddings: Tensor, features: Tensor, geometry: Tensor) -> None:
        """Centre and scale new weights on a sample of real regions, whose inputs are seldom of unit size.

        It is then the differences between regions, not what they all share, that have the words' magnitude.
        """
        for projection, sample in ((self.features, features), (self.geometry, geometry)):
            sample = sample.to(projection.weight)
            spread = ((sample - sample.mean(0)) @ projection.weight.T).std()
            if spread > 1e-6:
                projection.weight *= word_embeddings.std() * 2**0.5 / spread
                projection.bias.copy_(-projection.weight @ sample.mean(0))


class VDBertEmbeddings(nn.Module):
    def __init__(self, config: VDBertConfig) -> None:
        super().__init__()
        self.config = config
        self.word_embeddings = nn.Embedding(config.vocab_size, config.hidden_size, padding_idx=config.pad_token_id)
        self.position_embeddings = nn.Embedding(config.max_position_embeddings, config.hidden_size)
        self.token_type_embeddings = nn.Embedding(config.type_vocab_size, config.hidden_size)
        self.regions = RegionEmbeddings(config) if config.region_feature_size else None
        self.LayerNorm = nn.LayerNorm(config.hidden_size, eps=config.layer_norm_eps)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)

    @torch.compiler.disable
    def embed_regions(
        self, input_ids: Tensor, features: Tensor | None, geometry: Tensor | None, mask: Tensor | None
    ) -> EmbeddedRegions:
        """Project each round's regions, once, however many sequences will hold them."""
        if mask is None and features is not None:
            mask = torch.ones_like(features[..., 0])
        counts = input_ids.new_zeros(len(input_ids)) if mask is None else mask.bool().sum(1)
        embeddings = None
        if features is not None and mask is not None:
            if self.regions is None:
                raise ValueError("This model is text-only and takes no image.")
            if features.shape[-1] != self.config.region_feature_size:
                raise ValueError(
                    f"This model reads {self.config.region_feature_size} features a region; got {features.shape[-1]}."
                )
            if geometry is None:
                raise ValueError("region_features needs region_geometry; the processor returns both.")
            if len(real := places(mask, features.device)):
                dtype = self.LayerNorm.weight.dtype
                embeddings = self.regions(*(x.flatten(0, 1)[real].to(dtype) for x in (features, geometry)))
        return EmbeddedRegions(embeddings, counts.cumsum(0) - counts, counts)

    def forward(self, token_ids: Tensor, positions: Tensor, regions: EmbeddedRegions) -> Tensor:
        """Embed packed tokens. `regions` has an entry for each token, that of its round."""
        embeddings = self.word_embeddings(token_ids) + self.position_embeddings(positions)
        if regions.embeddings is not None:
            # By position, never by token id: the slots hold [UNK], and so does real text.
            is_slot = (positions >= 1) & (positions <= regions.counts)
            nearest = (regions.starts + positions - 1).clamp(0, len(regions.embeddings) - 1)
            embeddings = torch.where(is_slot[:, None], regions.embeddings.index_select(0, nearest), embeddings)
        segments = (positions > regions.counts + 1).long()
        return self.dropout(self.LayerNorm(embeddings + self.token_type_embeddings(segments)))
