"""`ratoon-edge MODEL [PHOTO]`: cold start, latency and peak memory on this hardware, as in paper 1's table 10."""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from ratoon_edge.errors import RatoonError
from ratoon_edge.media import Frame
from ratoon_edge.model import Model
from ratoon_edge.runtime import Graph

LAUNCHES, WARM_UP, RUNS = 5, 10, 50
FIRST_ANSWER = """
import sys
from pathlib import Path
from ratoon_edge.model import Model
model = Model(Path(sys.argv[1]).read_bytes(), int(sys.argv[2]))
ask = model.count if model.counts else model.identify
ask(Path(sys.argv[3]).read_bytes() if sys.argv[3:] else model.self_test_picture)
"""


def latency_ms(graph: Graph, pixels: Frame) -> float:
    times = []
    for _ in range(WARM_UP + RUNS):
        start = time.perf_counter()
        graph.run(pixels)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[WARM_UP:])


def measure(model_file: Path, photo_file: Path | None, threads: int) -> dict[str, float]:
    model = Model(model_file.read_bytes(), threads)
    model.self_test()
    pixels = model.frame(photo_file.read_bytes() if photo_file else model.self_test_picture)
    command = [
        sys.executable,
        "-c",
        FIRST_ANSWER,
        str(model_file),
        str(threads),
        *([str(photo_file)] if photo_file else []),
    ]
    launches = []
    for _ in range(LAUNCHES):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        launches.append(time.perf_counter() - start)
    # macOS counts bytes, and Linux kibibytes.
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "cold_start_s": round(statistics.median(launches), 3),
        "latency_ms": round(latency_ms(model, pixels), 2),
        "peak_memory_mb": round(peak / 1e6),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs a model's self-test, and times it on this hardware.")
    parser.add_argument("model", type=Path, help="a .tflite file from `ratoon model export`")
    parser.add_argument("photo", type=Path, nargs="?", help="default: the model's self-test picture")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    try:
        print(json.dumps(measure(arguments.model, arguments.photo, arguments.threads), indent=2))
    except (RatoonError, OSError) as error:
        sys.exit(f"error: {error}")
