import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ratoon_edge import measurements, media
from ratoon_edge.answers import rounded
from ratoon_edge.errors import PhotoError, PhotoTooLarge
from ratoon_sim import rosettes
from tests.harness import encode, picture

PARTS = rosettes.draw(3).parts
READINGS = np.asarray(picture(PARTS["depth"]))


def saved(values, form="TIFF", **options):
    return encode(Image.fromarray(values), form, **options)


def test_a_bundle_gives_back_every_byte_and_a_lone_photo_is_itself():
    assert media.unpack(media.pack(**PARTS)) == PARTS
    assert media.pack(**PARTS) == media.pack(**dict(reversed(PARTS.items())))
    assert media.pack(PARTS["image"], depth=None) == PARTS["image"]
    with pytest.raises(PhotoError, match="zip"):
        media.pack(media.pack(**PARTS))


@pytest.mark.parametrize(
    "file",
    [
        saved(READINGS),
        saved(READINGS, compression="tiff_lzw"),
        saved(READINGS.astype(">u2")),
        saved(READINGS.astype(np.int32)),
        saved((READINGS / 1000).astype(np.float32)),
        saved(np.where(READINGS, READINGS, np.nan).astype(np.float32)),
    ],
    ids=["tiff", "lzw", "big-endian", "32 bits", "metres", "holes as NaN"],
)
def test_the_form_and_unit_of_a_measurement_do_not_matter(file):
    expected = measurements.decode(PARTS["depth"], "depth", 64, 64)
    assert np.ptp(expected) > 0.9
    np.testing.assert_allclose(measurements.decode(file, "depth", 64, 64), expected, atol=1e-4)
    np.testing.assert_array_equal(picture(measurements.untagged(file, "depth")[0]), picture(file))


@given(st.integers(1, 60_000))
def test_a_step_of_one_in_sixteen_bits_is_seen(level):
    readings = np.full((16, 16), level, np.uint16)
    readings[:4] += 1
    plane = measurements.decode(saved(readings, "PNG"), "thermal", 16, 16)
    assert (plane[0, 0], plane[-1, -1]) == (1, 0)


def test_a_missing_modality_is_zeros():
    frame = media.decode(media.pack(PARTS["image"], thermal=PARTS["thermal"]), 32, 24, media.MODALITIES)
    assert (frame.shape, frame[..., 3].any(), frame[..., 4].any()) == ((24, 32, 5), False, True)


@pytest.mark.parametrize(
    ("depth", "cause"),
    [
        (encode(Image.new("RGB", (8, 8)), "PNG"), "colour picture"),
        (PARTS["image"], "PNG, TIFF"),
        (PARTS["depth"][:500], "cut off"),
        (b"", "empty"),
        (saved(READINGS[:, :64], "PNG"), "portrait and the upright photo landscape"),
    ],
)
def test_an_unusable_measurement_is_named_with_its_cause(depth, cause):
    with pytest.raises(PhotoError, match=f"depth.*{cause}"):
        media.checked(encode(Image.new("RGB", (80, 60))), depth=depth)


def test_a_measurement_of_too_many_pixels_is_refused():
    with pytest.raises(PhotoTooLarge, match="25 megapixels"):
        media.checked(PARTS["image"], thermal=encode(Image.new("L", (5001, 5000)), "PNG"))


def test_halves_round_up_and_no_count_is_negative():
    assert [rounded(estimate) for estimate in (-3.2, 0.49, 2.5, 3.5)] == [0, 0, 3, 4]
