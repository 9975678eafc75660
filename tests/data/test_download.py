"""Against a loopback server only."""

import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from vdbert_hf.data import download


@pytest.fixture
def served(tmp_path, monkeypatch):
    folder = tmp_path / "served"
    folder.mkdir()
    with zipfile.ZipFile(folder / "val.zip", "w") as archive:
        archive.writestr("inner/val.json", '{"data": 1}')
    with zipfile.ZipFile(folder / "photos.zip", "w") as archive:
        archive.writestr("photos/1.jpg", "pixels")
        archive.writestr("../../../escaped.jpg", "pixels")
    (folder / "dense.json").write_text("[2]")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        url = f"http://127.0.0.1:{server.server_port}/{{}}?dl=1".format
        addresses = {("1.0", "val"): ([url("val.zip"), url("dense.json")], [url("photos.zip")])}
        monkeypatch.setattr(download, "ADDRESSES", addresses)
        monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", False)
        yield folder
        server.shutdown()


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_dialogs_labels_and_on_request_photos(vdbert, served, tmp_path):
    vdbert("download", "val", "--output_dir", tmp_path / "data")
    texts = {"val.json": '{"data": 1}', "dense.json": "[2]"}
    assert files(tmp_path / "data") == texts
    vdbert("download", "val", "--output_dir", tmp_path / "data", "--images")
    photos = {"images/photos/photos/1.jpg": "pixels", "images/photos/escaped.jpg": "pixels"}
    assert files(tmp_path / "data") == texts | photos
    assert "no split test" in vdbert("download", "test", "--output_dir", tmp_path / "data", fails=True)


@pytest.mark.parametrize("name", ["val.zip", "dense.json"])
@pytest.mark.parametrize("kill", [lambda path: path.unlink(), lambda path: path.write_text("<html>Gone</html>")])
def test_a_dead_link_says_what_to_do_by_hand(vdbert, served, tmp_path, name, kill):
    kill(served / name)
    assert f"Get {name} by hand" in vdbert("download", "val", "--output_dir", tmp_path / "data", fails=True)
    target = tmp_path / "data" / name.replace("zip", "json")
    assert not target.exists()
    target.parent.mkdir(exist_ok=True)
    target.write_text("by hand")
    vdbert("download", "val", "--output_dir", tmp_path / "data")
    assert target.read_text() == "by hand"
