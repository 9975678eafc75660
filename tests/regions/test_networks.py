"""The networks here are small, or at least random, so these tests cover the plumbing and not what is detected."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torchvision.models import detection

from vdbert_hf.regions.extractors import load_extractor

PICTURES = [
    Image.fromarray(np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8))
    for width, height in ((90, 40), (1, 1), (30, 200))
]


def resnet(**fields):
    return transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 12], depths=[1, 1], **fields)


def saved(folder, model, processor):
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@pytest.fixture(params=["resnet", "vit", "detr", "faster_rcnn"])
def extractor(request, tmp_path, monkeypatch):
    torch.manual_seed(0)
    if request.param == "faster_rcnn":
        build = detection.fasterrcnn_resnet50_fpn
        small = {"weights": None, "weights_backbone": None, "num_classes": 3, "rpn_post_nms_top_n_test": 20}

        def seeded(**settings):
            torch.manual_seed(0)
            return build(**settings)

        monkeypatch.setattr(detection, "fasterrcnn_resnet50_fpn", lambda **kwargs: seeded(**kwargs | small))
        return load_extractor("faster_rcnn,size=64,regions=4")
    if request.param == "detr":
        sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 7}
        config = transformers.DetrConfig(backbone_config=resnet(out_features=["stage2"]), **sizes)
        model = transformers.DetrForObjectDetection(config)
        for weight in model.model.backbone.parameters():
            torch.nn.init.kaiming_normal_(weight)
        folder = saved(tmp_path, model, transformers.DetrImageProcessor())
        return load_extractor(f"detr,model={folder},size=64,regions=4")
    vit = transformers.ViTConfig(hidden_size=12, num_hidden_layers=1, intermediate_size=8, image_size=64)
    model = transformers.AutoModel.from_config(vit if request.param == "vit" else resnet())
    return load_extractor(f"grid,model={saved(tmp_path, model, transformers.ViTImageProcessor())},size=64,grid=2")


def test_regions_are_the_same_alone_and_in_a_batch_of_mixed_sizes(extractor):
    pixels = [extractor.read(picture) for picture in PICTURES]
    batch = extractor(pixels)
    assert (batch["features"].shape[:2], batch["features"].dtype, batch["boxes"].dtype) == (
        (3, 4),
        "float16",
        "float32",
    )
    assert not np.array_equal(batch["features"][0], batch["features"][1])
    for row, picture in enumerate(PICTURES):
        np.testing.assert_equal({name: array[row : row + 1] for name, array in batch.items()}, extractor([pixels[row]]))
        assert (batch["boxes"][row] >= 0).all()
        assert (batch["boxes"][row] <= picture.size * 2).all()
    if "scores" in batch:
        assert (np.diff(batch["scores"]) <= 0).all()
    assert load_extractor(extractor.identity).identity == extractor.identity


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_gpu_gives_the_cpus_regions(extractor):
    pixels = [extractor.read(picture) for picture in PICTURES]
    expected, got = extractor(pixels), load_extractor(extractor.identity, torch.device("cuda"))(pixels)
    for name, array in expected.items():
        np.testing.assert_allclose(got[name], array, atol=2e-3 * abs(array).max())


def test_a_grid_cell_is_the_mean_of_its_part_of_the_feature_map(tmp_path):
    model = transformers.ResNetModel(resnet()).eval()
    extractor = load_extractor(f"{saved(tmp_path, model, transformers.ViTImageProcessor())},size=64,grid=2")
    pixels = extractor.read(PICTURES[0])
    feature_map = model(torch.tensor(pixels.array).permute(2, 0, 1)[None] / 127.5 - 1).last_hidden_state[0].detach()
    regions = extractor([pixels])
    assert regions["boxes"][0, 1].tolist() == [45, 0, 90, 20]
    np.testing.assert_allclose(regions["features"][0, 1], feature_map[:, :4, 4:].mean((1, 2)), rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("choice", "cause"), [("yolo", "one of grid"), ("detr,grid=3", "has the settings"), ("patches,grid=0", "like 6")]
)
def test_bad_choices_are_named(choice, cause):
    with pytest.raises(ValueError, match=cause):
        load_extractor(choice)
