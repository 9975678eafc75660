"""Giving a model the regions that it was trained on, and no others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..common.files import FilePath, Picture
from ..model.geometry import region_arrays
from ..model.modeling import VDBertForVisualDialog
from ..model.processor import VDBertProcessor
from ..regions.extractors import DEFAULT_EXTRACTOR, Identity, describe, load_extractor, needs_features
from ..regions.sources import RegionSource

_SAMPLE_PICTURES = 64


@dataclass
class RegionSupply:
    """Where the user says that the regions are: in files, or in pictures that an extractor turns into regions."""

    regions: FilePath | Sequence[FilePath] | None = None
    images: FilePath | None = None
    extractor: str | None = None
    device: torch.device | None = None

    def __post_init__(self) -> None:
        if self.regions and (self.images or self.extractor):
            raise ValueError("Give either regions, or images with their extractor; not both.")

    def open(
        self, pictures: list[Picture], model: VDBertForVisualDialog, processor: VDBertProcessor, adapt: bool = False
    ) -> RegionSource | None:
        """The regions of `pictures`, or `None` for text alone.

        With `adapt`, a model that has not learnt from any regions yet is fitted to these.
        """
        config = model.config
        projections = model.bert.embeddings.regions
        sees = projections is not None
        given = bool(self.regions or self.images or self.extractor)
        is_new = adapt and (projections is None or (not config.stages and projections.is_as_drawn))
        if given and not sees and not is_new:
            raise ValueError("This model is text-only; leave out the regions and images.")

        if self.regions:
            source = RegionSource.from_files(pictures, self.regions)
        elif given or (sees and any(image for image, _ in pictures)):
            choice = self.extractor or processor.extractor or (DEFAULT_EXTRACTOR if is_new else None)
            if choice is None:
                raise ValueError(needs_features(config.region_feature_size))
            extractor = load_extractor(choice, self.device)
            if not is_new:
                _check_extractor(extractor.identity, processor, config.region_feature_size)
            source = RegionSource.from_pictures(pictures, self.images, extractor)
        elif sees and config.stages:
            raise ValueError("This model was trained with pictures; give their regions or images.")
        else:
            source = None

        if is_new:
            _fit(model, processor, source, pictures)
        elif source is not None:
            _check_extractor(source.extractor, processor, config.region_feature_size)
            if source.feature_size != config.region_feature_size:
                raise ValueError(
                    f"This model reads {config.region_feature_size} features a region; got {source.feature_size}."
                )
            if lacking := sorted({*processor.region_fields} - {*source.fields}):
                raise ValueError(f"This model was trained with the regions' {' and '.join(lacking)}, which these lack.")
        return source


def _check_extractor(identity: Identity | None, processor: VDBertProcessor, feature_size: int | None) -> None:
    if identity == processor.extractor:
        return
    if processor.extractor is None:
        raise ValueError(needs_features(feature_size))
    theirs = describe(identity) if identity else "an unnamed extractor"
    raise ValueError(f"This model reads features from {describe(processor.extractor)}, but these are from {theirs}.")


def _fit(
    model: VDBertForVisualDialog, processor: VDBertProcessor, source: RegionSource | None, pictures: list[Picture]
) -> None:
    size = None if source is None else source.feature_size
    if size != model.config.region_feature_size:
        if size is not None and hasattr(model, "peft_config"):
            raise ValueError(
                f"An adapter cannot change the regions' size; build the model with region_feature_size={size}."
            )
        model.bert.reset_regions(size)
    processor.extractor = None if source is None else source.extractor
    processor.region_fields = [] if source is None else source.fields
    projections = model.bert.embeddings.regions
    # An adapter's base must stay as it will be reloaded.
    if source is not None and projections is not None and not hasattr(model, "peft_config"):
        sample = [source[picture] for picture in pictures[:: max(len(pictures) // _SAMPLE_PICTURES, 1)]]
        arrays = zip(*(region_arrays(regions, source.fields) for regions in sample), strict=True)
        features, geometry = (torch.from_numpy(np.concatenate(parts)) for parts in arrays)
        projections.balance(model.get_input_embeddings().weight, features, geometry)
