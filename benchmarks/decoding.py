"""Peak memory and processor time of decoding large and hostile pictures, all synthetic. Linux only.

python -m benchmarks.decoding FOLDER    # The pictures are drawn into FOLDER once, which takes a few minutes.
"""

import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from ratoon.exporting.pictures import untagged
from ratoon_edge import photo
from ratoon_edge.errors import PhotoError

TURNED = Image.Exif()
TURNED[ExifTags.Base.Orientation] = 6
HEIC = {"enc_params": {"preset": "ultrafast"}}
# By file name: the size, the mode and the options for saving.
PICTURES = {
    "strip.png": ((119_000_000, 1), "1", {}),
    "120a.png": ((12_000, 10_000), "RGBA", {"compress_level": 1}),
    "108.jpg": ((12_000, 9000), "RGB", {"exif": TURNED}),
    "108prog.jpg": ((12_000, 9000), "RGB", {"exif": TURNED, "progressive": True}),
    "108.heic": ((12_000, 9000), "RGB", HEIC),
    "pano.jpg": ((16_382, 3628), "RGB", {}),
    "12a444.heic": ((4000, 3000), "RGBA", {**HEIC, "chroma": 444}),
    "12a444.avif": ((4000, 3000), "RGBA", {"exif": TURNED, "speed": 10, "subsampling": "4:4:4"}),
    "12a.webp": ((4000, 3000), "RGBA", {"exif": TURNED, "method": 0, "lossless": True, "quality": 0}),
    "12a.tif": ((4000, 3000), "RGBA", {"exif": TURNED, "compression": "tiff_adobe_deflate", "strip_size": 2**30}),
}


def decode(content):
    photo.decode(content, 224, 224)


def decode_four_at_once(content):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(decode, [content] * 4))


def draw(path, size, mode, options):
    pillow_heif.options.GRID_TILE_SIZE = 512
    colours = Image.fromarray(np.random.default_rng(0).integers(0, 255, (30, 40, 4), dtype=np.uint8))
    image = Image.new(mode, size) if mode == "1" else colours.convert(mode).resize(size, Image.Resampling.BILINEAR)
    image.save(path, **options)


def megabytes(figure):
    return int(re.search(rf"{figure}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 10**6


def measure(work, path):
    content = path.read_bytes()
    before, started, outcome = megabytes("VmRSS"), time.process_time(), ""
    try:
        work(content)
    except PhotoError:
        outcome = ", refused"
    return f"{megabytes('VmHWM') - before:.0f} MB, {time.process_time() - started:.1f} s{outcome}"


def in_new_process(work, *arguments):
    with ProcessPoolExecutor(1, get_context("fork")) as process:
        return process.submit(work, *arguments).result()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    print("| Picture | Decode | Four at once | Export |\n|---|---|---|---|")
    for name, recipe in PICTURES.items():
        if not (folder / name).exists():
            in_new_process(draw, folder / name, *recipe)
        cells = [in_new_process(measure, work, folder / name) for work in (decode, decode_four_at_once, untagged)]
        print("|", " | ".join([name, *cells]), "|", flush=True)
