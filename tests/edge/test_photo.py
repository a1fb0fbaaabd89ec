import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms

from ratoon_edge.errors import PhotoError, PhotoTooLarge
from ratoon_edge.photo import MAX_BYTES, check_size, decode, preview
from ratoon_sim import synthetic
from tests.harness import encode, picture

UPRIGHT = picture(synthetic.draw(0, 0)).resize((96, 64))
# For each EXIF orientation, how a camera stores the upright scene.
STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def difference(photo, expected=UPRIGHT):
    return np.abs(decode(photo, 96, 64).astype(int) - np.asarray(expected)).mean()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_every_orientation_comes_out_upright(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    quality = {} if format in ("PNG", "TIFF") else {"quality": 95}
    assert difference(encode(UPRIGHT.transpose(STORED_AS[orientation]), format, exif=exif.tobytes(), **quality)) < 4


def test_a_multi_picture_jpeg_gives_its_first_frame():
    photo = encode(UPRIGHT, "MPO", save_all=True, append_images=[Image.new("RGB", UPRIGHT.size)], quality=95)
    assert picture(photo).format == "MPO"
    assert difference(photo) < 4


def test_cmyk_and_palette_pictures_keep_their_colours():
    assert difference(encode(UPRIGHT.convert("CMYK"), quality=95)) < 4
    assert difference(encode(UPRIGHT.quantize(256), "PNG")) < 4


def test_sixteen_bit_grey_is_scaled_and_not_clipped():
    photo = encode(Image.fromarray(np.full((8, 8), 0x4000, np.uint16)), "PNG")
    assert decode(photo, 1, 1).tolist() == [[[64, 64, 64]]]


def test_transparency_becomes_white():
    assert decode(encode(Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "PNG"), 1, 1).tolist() == [[[255, 255, 255]]]


def test_a_colour_profile_is_applied_and_a_broken_one_ignored():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"gXYZ", b"rXYZ").replace(b"____", b"gXYZ")
    red = Image.new("RGB", (8, 8), (255, 0, 0))
    assert np.allclose(decode(encode(red, "PNG", icc_profile=swapped), 1, 1), [0, 255, 0], atol=2)
    assert decode(encode(red, "PNG", icc_profile=b"junk"), 1, 1).tolist() == [[[255, 0, 0]]]


def test_a_preview_carries_no_tags():
    exif = Image.Exif()
    exif.get_ifd(0x8825)[2] = (21.0, 1.0, 2.0)
    shown = picture(preview(encode(UPRIGHT, exif=exif, comment="here", xmp=b"<place/>"), 48))
    assert shown.size == (48, 32)
    assert not shown.getexif()
    assert not {"comment", "xmp", "exif"} & shown.info.keys()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF"])
@pytest.mark.parametrize("kept", [0.01, 0.5, 0.9])
def test_a_cut_off_file_is_refused(format, kept):
    whole = encode(UPRIGHT, format)
    with pytest.raises(PhotoError, match="cut off"):
        decode(whole[: max(4, int(len(whole) * kept))], 8, 8)


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header_alone(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    small = encode(UPRIGHT, "PNG")
    with pytest.raises(PhotoTooLarge, match="120 megapixels"):
        decode(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:], 8, 8)


def test_the_size_limit_is_exact():
    check_size(MAX_BYTES)
    with pytest.raises(PhotoTooLarge, match="25 MB"):
        check_size(MAX_BYTES + 1)


@pytest.mark.skipif("RATOON_TEST_DATA" not in os.environ, reason="RATOON_TEST_DATA names no folder of real photos")
def test_real_files_from_cameras_decode():
    folder = Path(os.environ["RATOON_TEST_DATA"]) / "photo-formats"
    decoded = {path: decode(path.read_bytes(), 64, 64).astype(int) for path in folder.glob("*/*")}
    first, *others = (decoded[path] for path in sorted(folder.glob("orientation/*")))
    assert len(others) == 7
    assert all(np.abs(other - first).mean() < 3 for other in others)
