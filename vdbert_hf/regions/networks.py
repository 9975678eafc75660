"""Extractors that run a pretrained network."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models import detection
from torchvision.ops import roi_align
from transformers import AutoImageProcessor, AutoModel, DetrForObjectDetection

from ..common.hub import load_quietly
from .extractors import Extractor, Regions, grid_boxes


class _Network(Extractor):
    @abstractmethod
    def load(self) -> nn.Module: ...

    @abstractmethod
    def run(self, images: Tensor) -> dict[str, Tensor]:
        """The regions of `images`, bytes of the shape (pictures, 3, side, side)."""

    @cached_property
    def network(self) -> Any:
        return self.load().eval().to(self.device).to(memory_format=torch.channels_last)

    def extract(self, pixels: np.ndarray) -> Regions:
        images = torch.from_numpy(pixels).permute(0, 3, 1, 2).to(self.device)
        # A CPU gains nothing from a batch, and one picture at a time gives the same bits whatever the batch.
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            parts = [self.run(batch) for batch in images.split(1 if images.is_cpu else len(images))]
        return {name: torch.cat([part[name] for part in parts]).cpu().numpy() for name in parts[0]}


class _HubNetwork(_Network):
    @cached_property
    def image_processor(self) -> Any:
        return AutoImageProcessor.from_pretrained(self.identity["model"], trust_remote_code=False)

    def load_weights(self, kind: Any) -> Any:
        """Load quietly, since a checkpoint's classifier is left out on purpose. A pooler goes unused, too."""
        name = self.identity["model"]
        model, missing = load_quietly(kind, name)
        if lacking := sorted(key for key in missing if "pooler." not in key):
            raise ValueError(f"{name} lacks {len(lacking)} of the extractor's weights, such as {lacking[0]}.")
        return model

    def normalize(self, images: Tensor) -> Tensor:
        pixel_values = self.image_processor(images, do_resize=False, do_center_crop=False, return_tensors="pt")
        return pixel_values["pixel_values"].to(self.device, memory_format=torch.channels_last)


class Grid(_HubNetwork):
    """A vision backbone's last feature map, averaged into a `grid` by `grid`."""

    def __init__(self, model: str = "microsoft/resnet-50", size: int = 224, grid: int = 6) -> None:
        self.identity = {"name": "grid", "model": model, "size": size, "grid": grid}
        self.side, self.grid = size, grid

    def load(self) -> nn.Module:
        model = self.load_weights(AutoModel)
        model = getattr(model, "vision_model", model)
        if model.main_input_name != "pixel_values":
            raise ValueError(f"The grid extractor needs a vision backbone; {self.identity['model']} is not one.")
        return model

    def run(self, images: Tensor) -> dict[str, Tensor]:
        states = self.network(self.normalize(images)).last_hidden_state
        if states.ndim == 3:  # A transformer's patches come last, after its class and register tokens.
            side = math.isqrt(states.shape[1])
            states = states[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))
        features = nn.functional.adaptive_avg_pool2d(states, self.grid).flatten(2).transpose(1, 2)
        return {"features": features, "boxes": torch.from_numpy(grid_boxes(self.grid)).expand(len(images), -1, -1)}


class Detr(_HubNetwork):
    """DETR's most confident boxes, each with its backbone's features averaged over it."""

    def __init__(self, model: str = "facebook/detr-resnet-50", size: int = 384, regions: int = 36) -> None:
        self.identity = {"name": "detr", "model": model, "size": size, "regions": regions}
        self.side, self.regions = size, regions

    def load(self) -> nn.Module:
        return self.load_weights(DetrForObjectDetection)

    def run(self, images: Tensor) -> dict[str, Tensor]:
        maps = []
        with self.network.model.backbone.register_forward_hook(lambda _, __, levels: maps.append(levels[-1][0])):
            output = self.network(self.normalize(images))
        regions = _most_confident(
            self.image_processor.post_process_object_detection(output, threshold=-1), self.regions
        )
        regions["boxes"] = regions["boxes"].clamp(0, 1)
        pooled = roi_align(maps[0], list(regions["boxes"]), 1, spatial_scale=maps[0].shape[-1], aligned=True)
        return regions | {"features": pooled.view(*regions["scores"].shape, -1)}


class FasterRcnn(_Network):
    """The most confident boxes of torchvision's COCO Faster R-CNN, each with the 1,024 features of its box head."""

    def __init__(self, size: int = 800, regions: int = 36) -> None:
        self.identity = {"name": "faster_rcnn", "size": size, "regions": regions}
        self.side, self.regions = size, regions

    def load(self) -> nn.Module:
        return detection.fasterrcnn_resnet50_fpn(
            weights="COCO_V1", min_size=self.side, box_score_thresh=-1, box_detections_per_img=self.regions
        )

    def run(self, images: Tensor) -> dict[str, Tensor]:
        network = self.network
        batch, _ = network.transform(list(images / 255))
        maps = network.backbone(batch.tensors)
        found, _ = network.roi_heads(maps, network.rpn(batch, maps)[0], batch.image_sizes)
        regions = _most_confident(found, self.regions)
        pooled = network.roi_heads.box_roi_pool(maps, list(regions["boxes"]), batch.image_sizes)
        features = network.roi_heads.box_head(pooled).view(*regions["scores"].shape, -1)
        return regions | {"features": features, "boxes": regions["boxes"] / batch.image_sizes[0][0]}


def _most_confident(detections: list[dict[str, Tensor]], count: int) -> dict[str, Tensor]:
    if (found := min(len(picture["scores"]) for picture in detections)) < count:
        raise ValueError(f"The detector gives {found} boxes, so it cannot keep regions={count}.")
    best = [picture["scores"].argsort(descending=True, stable=True)[:count] for picture in detections]
    return {
        ours: torch.stack([picture[theirs][kept] for picture, kept in zip(detections, best, strict=True)])
        for ours, theirs in (("boxes", "boxes"), ("classes", "labels"), ("scores", "scores"))
    }
