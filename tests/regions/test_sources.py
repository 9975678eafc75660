import pickle

import h5py
import numpy as np
import pytest
from PIL import Image

from vdbert_hf.regions.extractors import Patches
from vdbert_hf.regions.pictures import open_picture
from vdbert_hf.regions.sources import RegionSource

from .. import tiny


def test_files_are_read_by_id_and_survive_pickling(tmp_path):
    paths = [tiny.write_regions(tmp_path / "a.h5", [9, 4]), tiny.write_regions(tmp_path / "b.h5", [7])]
    pictures = {(None, 4): 4, (None, 7): 7, ("x/COCO_val2014_000009.jpg", "COCO_val2014_000009"): 9}
    source = RegionSource.from_files(pictures, paths)
    for picture, image_id in pictures.items():
        np.testing.assert_equal(source[picture], tiny.regions(3, image_id))
        np.testing.assert_equal(pickle.loads(pickle.dumps(source))[picture], source[picture])


def test_bad_files_are_named(tmp_path):
    path = tiny.write_regions(tmp_path / "a.h5", [1])
    with pytest.raises(ValueError, match="no regions for image 2"):
        RegionSource.from_files([(None, 2)], path)
    with h5py.File(path, "a") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(ValueError, match="later release"):
        RegionSource.from_files([(None, 1)], path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match=r"a\.h5: not a readable"):
        RegionSource.from_files([(None, 1)], path)


def test_patches_are_the_pixels_of_their_boxes():
    picture = Image.new("RGB", (64, 32))
    picture.paste((255, 0, 255), (32, 0, 64, 16))
    extractor = Patches(grid=2)
    regions = extractor([extractor.read(picture)])
    assert regions["boxes"][0, 1].tolist() == [32, 0, 64, 16]
    inner_pixels = regions["features"][0].reshape(4, 8, 8, 3)[:, 1:-1, 1:-1]
    assert (inner_pixels[1] == [1, -1, 1]).all()
    assert (inner_pixels[[0, 2, 3]] == -1).all()


def test_pictures_are_found_and_extracted_again_only_when_they_change(tmp_path, monkeypatch):
    Image.new("RGB", (9, 9), "white").save(tmp_path / "COCO_train2014_000000000042.PNG")
    Image.new("L", (9, 9)).save(tmp_path / "cat.png")
    pictures = [(None, 42), ("/moved/cat.png", "cat")]

    def first_values():
        source = RegionSource.from_pictures(pictures, tmp_path, Patches())
        return [source[picture]["features"][0, 0] for picture in pictures]

    assert first_values() == [1, -1]
    with monkeypatch.context() as patch:
        patch.setattr(Patches, "extract", None)
        assert first_values() == [1, -1]
    Image.new("L", (12, 9), 255).save(tmp_path / "cat.png")
    assert first_values() == [1, 1]

    Image.new("L", (9, 9)).save(tmp_path / "other_42.png")
    with pytest.raises(ValueError, match="Image 42 could be"):
        first_values()


def test_pictures_open_as_a_viewer_shows_them(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("CMYK", (20, 10)).save(tmp_path / "turned.jpg", exif=exif)
    assert open_picture(tmp_path / "turned.jpg").size == (10, 20)
    assert open_picture(Image.new("RGBA", (2, 2))).getpixel((0, 0)) == (255, 255, 255)
    assert open_picture(Image.fromarray(np.full((2, 2), 0x8000, np.uint16))).getpixel((0, 0)) == (128, 128, 128)
