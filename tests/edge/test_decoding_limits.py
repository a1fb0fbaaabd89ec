"""Small files that ask for much memory or time, and large honest ones."""

import json
import struct
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sqlalchemy import select

from ratoon.exporting import exporter
from ratoon.tables import Observation
from ratoon_edge import heif, media, memory
from ratoon_edge.device import Device
from ratoon_edge.errors import PhotoError, PhotoTooLarge
from ratoon_edge.photo import decode
from ratoon_sim import synthetic
from ratoon_trainer.execution import train_now
from tests.harness import Plants, encode, lay_out, picture

pytestmark = pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")

LEAF = picture(synthetic.draw(0, 0))
PEAK = """
import json, re, sys
from concurrent.futures import ThreadPoolExecutor
from ratoon_edge import exif, photo
from ratoon_edge.errors import PhotoError

def megabytes():
    return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1000

def work(_):
    exif.place_and_time(content)
    try:
        return photo.decode(content, 64, 64).shape
    except PhotoError as error:
        return str(error)

content, threads, before = sys.stdin.buffer.read(), int(sys.argv[1]), megabytes()
outcomes = list(ThreadPoolExecutor(threads).map(work, range(threads)))
print(json.dumps([megabytes() - before, outcomes[0]]))
"""


def peak(content, threads=1):
    """The megabytes that a fresh process takes to read a photo as an upload does, and the shape or the refusal."""
    done = subprocess.run([sys.executable, "-c", PEAK, str(threads)], input=content, capture_output=True, check=True)
    return json.loads(done.stdout)


def chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def png(width, height, before_pixels=b"", rgba=False, rows=None):
    """A black PNG, of one bit a pixel unless `rgba`. With `rows`, it holds only so many."""
    header = struct.pack(">IIBBBBB", width, height, *((8, 6) if rgba else (1, 0)), 0, 0, 0)
    row = bytes(1 + (4 * width if rgba else (width + 7) // 8))
    pixels = chunk(b"IDAT", zlib.compress(row * (rows or height), 1))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + before_pixels + pixels + chunk(b"IEND", b"")


def tiff(pixels, **tags):
    """A grey 16 x 16 TIFF with these further tags, each named `t` and its number."""
    entries = {256: 16, 257: 16, 258: 8, 259: 8, 262: 1} | {int(name[1:]): value for name, value in tags.items()}
    table = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in sorted(entries.items()))
    return b"II*\0" + struct.pack("<I", 8 + len(pixels)) + pixels + struct.pack("<H", len(entries)) + table + bytes(4)


def test_a_strip_of_119_million_pixels_is_refused_from_its_header():
    megabytes, outcome = peak(png(119_000_000, 1))
    assert megabytes < 30
    assert "65,535 pixels a side" in outcome


def test_an_animated_pngs_canvas_is_not_filled_before_its_size_is_checked():
    frame = chunk(b"fcTL", struct.pack(">IIIIIHHBB", 0, 13_000, 13_000, 0, 0, 1, 1, 1, 0))
    megabytes, outcome = peak(png(13_000, 13_000, chunk(b"acTL", struct.pack(">II", 1, 0)) + frame, True, rows=1))
    assert megabytes < 30
    assert "120 megapixels" in outcome


def test_an_animated_png_gives_its_first_frame():
    animated = encode(LEAF, "PNG", save_all=True, append_images=[Image.new("RGB", LEAF.size)])
    np.testing.assert_array_equal(decode(animated, *LEAF.size), LEAF)


def test_large_pictures_at_once_keep_to_the_budget():
    megabytes, outcome = peak(png(8000, 8000, rgba=True), threads=4)
    assert outcome == [64, 64, 3]
    assert megabytes < 1500


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF"])
@pytest.mark.parametrize("size", [(1602, 16), (16, 1602)])
def test_every_format_is_held_to_the_limit_on_shape(format, size):
    with pytest.raises(PhotoTooLarge, match="100 to 1"):
        decode(encode(Image.new("RGB", size), format), 8, 8)


@pytest.mark.parametrize("size", [(12_000, 9000), (16_382, 3628), (30_000, 2000), (6400, 64)])
@pytest.mark.parametrize("progressive", [False, True])
def test_the_largest_phone_photos_and_panoramas_decode(size, progressive):
    photo = encode(Image.new("L", size, 99), progressive=progressive)
    assert decode(photo, 1, 1).tolist() == [[[99, 99, 99]]]


def test_a_progressive_jpeg_of_endless_scans_is_refused():
    photo = encode(LEAF, progressive=True)
    last_scan = photo[photo.rindex(b"\xff\xda") : -2]
    with pytest.raises(PhotoError, match="100 scans"):
        decode(photo[:-2] + last_scan * 100 + photo[-2:], 8, 8)
    # A motion photo's video follows the picture, and may hold any bytes.
    assert decode(photo + last_scan * 100, 8, 8).shape == (8, 8, 3)


@pytest.mark.parametrize(("filler", "cause"), [(b"\xff\xe5\x00\x02", "segments"), (b"\xff", "stray bytes")])
def test_a_jpeg_with_an_endless_header_is_refused(filler, cause):
    photo = encode(LEAF)
    with pytest.raises(PhotoError, match=cause):
        decode(photo[:2] + filler * 100_010 + photo[2:], 8, 8)


def test_a_png_of_endless_chunks_is_refused():
    with pytest.raises(PhotoError, match="chunks"):
        decode(png(8, 8, chunk(b"prIv", b"") * 100_000), 8, 8)


def test_a_tiff_whose_tile_dwarfs_it_is_refused():
    pixels = zlib.compress(bytes(256)).ljust(16)
    assert decode(tiff(pixels, t322=16, t323=16, t324=8, t325=16), 1, 1).tolist() == [[[0, 0, 0]]]
    with pytest.raises(PhotoTooLarge, match="MB to decode"):
        decode(tiff(pixels, t322=32_768, t323=32_768, t324=8, t325=16), 1, 1)


@pytest.mark.parametrize("format", ["HEIF", "AVIF"])
@pytest.mark.parametrize("frames", [1, 2])
def test_a_heic_or_avif_is_measured_by_what_is_coded_and_not_by_what_it_declares(format, frames, monkeypatch):
    monkeypatch.setattr(pillow_heif.options, "GRID_TILE_SIZE", 64)
    scene = LEAF.resize((256, 192))
    photo = encode(scene, format, save_all=True, append_images=[Image.new("RGB", scene.size)][: frames - 1])
    assert np.abs(decode(photo, 256, 192).astype(int) - scene).mean() < 6
    understated = photo.replace(struct.pack(">4sIII", b"ispe", 0, 256, 192), struct.pack(">4sIII", b"ispe", 0, 64, 64))
    assert understated != photo
    assert heif.File(understated).coded_pixels() == 256 * 192


def test_a_small_heic_on_a_huge_canvas_is_refused(monkeypatch):
    monkeypatch.setattr(pillow_heif.options, "GRID_TILE_SIZE", 64)
    photo, grid = encode(LEAF.resize((256, 192)), "HEIF"), b"\0\0\2\3"
    with pytest.raises(PhotoTooLarge, match="MB to decode"):
        decode(photo.replace(grid + struct.pack(">HH", 256, 192), grid + struct.pack(">HH", 16_000, 16_000)), 8, 8)


def test_a_heic_with_a_sound_thumbnail_and_a_broken_picture_is_not_whole():
    photo = encode(Image.effect_noise((256, 256), 60).convert("RGB"), "HEIF", thumbnails=[64])
    start = photo.index(b"mdat") + 4
    broken = photo[:start] + b"\xff" * 64 + photo[start + 64 :]
    assert decode(broken, 32, 32).shape == (32, 32, 3)
    media.check_whole(photo)
    with pytest.raises(PhotoError, match="damaged"):
        media.check_whole(broken)


def test_every_way_in_refuses_a_strip(released, tmp_path):
    strip = png(70_000, 1)
    leaves = Plants(released.stores, released.root, "leaves").create(task="count")
    answers = [
        released.upload(strip),
        released.as_("device").post("identify", files={"image": strip}),
        leaves.upload(synthetic.draw(0, 0), depth=strip),
        leaves.upload(synthetic.draw(0, 0), thermal=strip),
    ]
    assert [(answer.status_code, "a side" in answer.text) for answer in answers] == [(413, True)] * 4
    (skipped,) = released.import_folder(lay_out(tmp_path / "photos", {"mint/strip.png": strip})).skipped
    assert "a side" in skipped.reason
    with Device(tmp_path / "device", released.url, enrolment_key="unused") as device, pytest.raises(PhotoTooLarge):
        device.capture(strip)


def test_strips_that_an_earlier_version_stored_stop_no_run_or_export(released, tmp_path):
    ids = released.verify(0, range(500, 530))
    with released.stores.database.write() as session:
        for number, row in enumerate(session.scalars(select(Observation).where(Observation.public_id.in_(ids)))):
            row.sha256 = released.stores.photos("plants").put(png(119_000_000 + number, 1))
    report = exporter.run(released.stores, "plants", tmp_path / "out", "folders", False, lambda *_: None)
    assert (report.exported, len(report.skipped)) == (100, 30)
    assert train_now(released.stores, "plants", {"gate_tolerance": 1})["released"]
    assert {row.public_id for row in released.observations() if row.damaged} == set(ids)


@given(st.lists(st.integers(0, 10), max_size=30))
def test_a_budget_serves_everyone_and_is_never_overdrawn(sizes):
    budget, held, totals, lock = memory.Budget(10), [], [], threading.Lock()

    def borrow(size):
        with budget.reserved(size):
            with lock:
                held.append(size)
                totals.append(sum(held))
            zlib.compress(bytes(50_000))  # Lets other threads run.
            with lock:
                held.remove(size)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(borrow, sizes))
    assert len(totals) == len(sizes)
    assert max(totals, default=0) <= 10


def test_an_ordinary_photo_does_not_wait_for_huge_ones():
    with ThreadPoolExecutor(1) as threads, memory.reserved(memory.LARGE_BUDGET_BYTES):
        assert threads.submit(decode, encode(LEAF.resize((4000, 3000))), 64, 64).result(60).shape == (64, 64, 3)
