import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from deixis import DeixisError
from deixis.perception.pictures import open_picture, pictures_in

GREY = Image.fromarray(np.repeat(np.repeat(np.array([[0, 80, 160], [255, 40, 200]], np.uint8), 16, 0), 16, 1))


def assert_looks_like(path, expected):
    assert np.abs(np.asarray(open_picture(path), int) - np.asarray(expected.convert("RGB"))).max() <= 3


@pytest.mark.parametrize(("mode", "name"), [("L", "a.png"), ("P", "a.gif"), ("CMYK", "a.jpg"), ("LA", "a.png")])
def test_colour_modes(mode, name, tmp_path):
    GREY.convert(mode).save(tmp_path / name, quality=100)
    assert_looks_like(tmp_path / name, GREY)


def test_sixteen_bits_are_scaled_not_clipped(tmp_path):
    Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257).save(tmp_path / "a.png")
    assert_looks_like(tmp_path / "a.png", GREY)


def test_transparency_shows_white(tmp_path):
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save(tmp_path / "a.png")
    assert_looks_like(tmp_path / "a.png", Image.new("RGB", (4, 4), "white"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_equals_pillows(orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    GREY.save(tmp_path / "a.jpg", exif=exif, quality=100)
    with Image.open(tmp_path / "a.jpg") as saved:
        assert_looks_like(tmp_path / "a.jpg", ImageOps.exif_transpose(saved))


def test_broken_exif_is_passed_over(tmp_path):
    GREY.save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\xff\xff\xff\xffnonsense", quality=100)
    assert_looks_like(tmp_path / "a.jpg", GREY)


def test_a_truncated_picture_is_refused(tmp_path):
    Image.effect_noise((64, 64), 50).save(tmp_path / "a.jpg")
    (tmp_path / "a.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:900])
    with pytest.raises(DeixisError, match=r"a\.jpg cannot be read"):
        open_picture(tmp_path / "a.jpg")


@pytest.mark.parametrize("side", [13_000, 23_000])
def test_a_huge_picture_is_refused_from_its_header(side, tmp_path):
    GREY.save(tmp_path / "a.png")
    content = bytearray((tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(DeixisError, match="limit of 150 megapixels"):
        open_picture(tmp_path / "a.png")


def test_a_folder_lists_its_pictures_and_no_litter(tmp_path):
    for name in ("b.JPG", "a.png", "._a.png", "Thumbs.db"):
        (tmp_path / name).touch()
    assert [path.name for path in pictures_in(tmp_path)] == ["a.png", "b.JPG"]
