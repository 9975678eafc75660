from base64 import b64encode

import h5py
import numpy as np
import pytest
from torch.utils.data import DataLoader

from vdbert_hf.regions.sources import open_region_file

from .. import tiny

PICTURES = {5: tiny.regions(3, 5), 8: tiny.regions(1, 8)}


def encoded(array, dtype=np.float32):
    return b64encode(np.asarray(array, dtype).tobytes()).decode()


def bottom_up(path):
    rows = (
        [key, 640, 480, len(r["boxes"]), encoded(r["boxes"]), encoded(r["features"])] for key, r in PICTURES.items()
    )
    path.write_text("".join("\t".join(map(str, row)) + "\r\n" for row in rows) + "\r\n")
    return ["boxes"]


def lxmert(path):
    lines = []
    for key, r in PICTURES.items():
        detections = [encoded(r["classes"], np.int64), encoded(r["scores"])]
        attributes = [encoded(r["classes"] * 0, np.int64), encoded(r["scores"] * 0)]
        row = [key, 480, 640, *detections, *attributes, len(r["boxes"]), encoded(r["boxes"]), encoded(r["features"])]
        lines.append("\t".join(map(str, row)))
    path.write_text("\n".join(lines))
    return ["boxes", "classes", "scores"]


def ltmi(path):
    with h5py.File(path, "w") as file:
        file["image_id"], file["num_boxes"] = list(PICTURES), [3, 1]
        for theirs, ours in (("features", "features"), ("boxes", "boxes"), ("cls_indices", "classes")):
            file[theirs] = np.zeros((2, 4, *PICTURES[5][ours].shape[1:]), np.float32)
            for row, regions in enumerate(PICTURES.values()):
                file[theirs][row, : len(regions[ours])] = regions[ours]
    return ["boxes", "classes"]


@pytest.mark.parametrize("write", [bottom_up, lxmert, ltmi])
def test_each_family_reads_back_also_in_a_loader_worker(tmp_path, write):
    fields = write(tmp_path / "regions")
    file = open_region_file(tmp_path / "regions")
    assert (file.names, file.fields, file.feature_size) == ([5, 8], fields, tiny.FEATURES)
    expected = [{name: regions[name] for name in ("features", *fields)} for regions in PICTURES.values()]
    np.testing.assert_equal([file[0], file[1]], expected)
    loader = DataLoader(file, sampler=[0, 1], batch_size=None, collate_fn=dict, num_workers=1)
    np.testing.assert_equal(list(loader), expected)


def test_a_model_is_never_fed_zeros_for_a_field_that_it_was_trained_with(vdbert, bert, world, tmp_path):
    with h5py.File(world / "regions.h5") as full, h5py.File(tmp_path / "starter.h5", "w") as file:
        file["image_id"], file["features"] = full["image_ids"][:], full["features"][:]
    dialogs, starter, full = ["--dialogs", world / "train.jsonl"], tmp_path / "starter.h5", world / "regions.h5"

    def train(regions):
        folder = tmp_path / regions.stem
        vdbert("train", "--stage=joint", "--model", bert, *dialogs, "--regions", regions, "--output_dir", folder)
        return ["predict", "--model", folder, *dialogs, "--output", tmp_path / "out", "--regions"]

    assert "boxes and classes and scores, which these lack" in vdbert(*train(full), starter, fails=True)
    predict, outputs = train(starter), set()
    for regions in (starter, full):
        vdbert(*predict, regions)
        outputs.add((tmp_path / "out").read_text())
    assert len(outputs) == 1


def test_damage_names_the_file_and_the_picture(tmp_path):
    path = tmp_path / "regions"
    lxmert(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="regions: image 8: features"):
        open_region_file(path)[1]
    ltmi(path)
    with h5py.File(path, "a") as file:
        file["num_boxes"][1], file["features"][0, 0, 0] = 0, np.nan
    for row, cause in enumerate(["image 5: its features hold NaN", "image 8: it has no regions"]):
        with pytest.raises(ValueError, match=cause):
            open_region_file(path)[row]
