import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from toys import write

from deixis.corpus import multi30k
from deixis.corpus.datasets import ELSEWHERE
from deixis.training.recipe_files import read_recipe, shipped_recipes

FILES = {"data/task1/raw/val.en.gz": b"A dog.\n", "data/task1/tok/val.lc.norm.tok.en": b"a dog .\n"}


@pytest.fixture
def published(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / "published" / name).parent.mkdir(parents=True)
        (tmp_path / "published" / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    sums = [f"{hashlib.sha256(text).hexdigest()}  {name}" for name, text in FILES.items()]
    monkeypatch.setattr(multi30k, "CHECKSUMS", write(tmp_path / "sums", sums))
    return tmp_path / "published"


@pytest.fixture
def server(published, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=published)) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(multi30k, "ADDRESS", f"http://127.0.0.1:{running.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield
        running.shutdown()


def test_a_download_is_checked_and_goes_on_where_it_stopped(deixis, server, published, tmp_path):
    first, second = FILES
    command = ("data", "multi30k", "--out", tmp_path / "data")
    (published / second).write_bytes(b"tampered")
    assert "wrong checksum" in deixis(*command, code=2).err
    assert not (tmp_path / "data/multi30k" / second).exists()
    (published / second).unlink()
    assert "--source" in deixis(*command, code=2).err

    (published / second).write_bytes(FILES[second])
    (published / first).unlink()  # it arrived before, so it is not asked for again
    deixis(*command)
    assert gzip.decompress((tmp_path / "data/multi30k" / first).read_bytes()) == FILES[first]
    assert (tmp_path / "data/multi30k" / second).read_bytes() == FILES[second]


def test_a_local_copy_is_adopted_and_an_edited_file_is_not_replaced_unasked(deixis, published, tmp_path):
    command = ("data", "multi30k", "--out", tmp_path / "data", "--source", published / "data/task1")
    deixis(*command)
    edited = tmp_path / "data/multi30k/data/task1/tok/val.lc.norm.tok.en"
    edited.write_text("mine")
    assert "--overwrite" in deixis(*command, code=2).err
    deixis(*command, "--overwrite")
    assert edited.read_bytes() == b"a dog .\n"


@pytest.mark.parametrize("name", shipped_recipes())
def test_every_recipe_says_how_to_get_its_data(name, deixis, tmp_path):
    error = deixis("train", name, "--data", tmp_path, "--out", tmp_path / "model", code=2).err
    data = read_recipe(shipped_recipes()[name])["data"].get("name")
    if data in ELSEWHERE:
        assert ELSEWHERE[data].format(folder=tmp_path / data) in error
    else:
        assert (f"deixis data {data} --out {tmp_path}" if data else "Say what to train on") in error


@pytest.mark.parametrize("name", [name for name in shipped_recipes() if name.startswith("multi30k/")])
def test_the_download_holds_every_file_that_a_recipe_reads(name):
    data = read_recipe(shipped_recipes()[name])["data"]
    paths = [
        path for split in ("train", "valid") for key, path in data[split].items() if key not in ("images", "regions")
    ]
    for path in paths:
        named = path.format(**{"from": data["source_language"], "to": data["target_language"]})
        assert named.removeprefix("multi30k/") in multi30k.CHECKSUMS.read_text().split()


def test_scenes_are_the_same_every_time(deixis, scenes, tmp_path):
    deixis("data", "scenes", "--out", tmp_path, "--size", 20)
    assert (scenes / "train.jsonl").read_bytes().startswith((tmp_path / "scenes/train.jsonl").read_bytes())
    assert "already exists" in deixis("data", "scenes", "--out", tmp_path, code=2).err
    assert "Flickr30k" in deixis("data", "photos").out
