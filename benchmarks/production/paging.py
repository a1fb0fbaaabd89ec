"""Every paged route, and what else runs all the time, with 3.1 million observations against 310,000."""

from contextlib import ExitStack

import httpx

from benchmarks.production import crowded, timing
from benchmarks.production.stack import stack
from ratoon.stores import Stores
from ratoon_gateway.server import serving
from tests.harness import Plants

SIZES = (310_000, 3_100_000)


def get(path, **query):
    def call(plants):
        found = plants.as_("admin").get(path, params=query).raise_for_status().json()
        assert len(found["items"] if isinstance(found, dict) else found) == query.get("limit", 100)

    return call


PAGED = {
    "review-queue": get("review-queue"),
    "review-queue, from its middle": get("review-queue", cursor="500000.0_0"),
    "review-queue, one species": get("review-queue", label="species 7", limit=12),
    "review-queue/claims": lambda one: (
        one.as_("admin").post("review-queue/claims", json={"count": 3}).raise_for_status()
    ),
    "flagged": get("flagged"),
    "tokens": get("tokens", cursor=20_000),
    "contributors": get("contributors", after=20_000),
    "taxa, a search": get("taxa", q="dinh", limit=10),
}
OTHERS = {
    "one sweep": Plants.sweep,
    "metrics": lambda one: httpx.get(f"{one.root}/metrics", verify=False).raise_for_status(),
    "status": Plants.status,
}


def main(options):
    with ExitStack() as started:
        projects = []
        for size in SIZES:
            started.enter_context(stack(options.embedded, s3=False))
            crowded.create(
                stores := started.enter_context(Stores()), size, options.seed, pending_share=0.3, triage=True
            )
            projects.append(Plants(stores, started.enter_context(serving(stores))))
        for calls, rounds in ((PAGED, 31), (OTHERS, 3)):
            timing.compare(calls, projects, [f"{size:,}" for size in SIZES], rounds)
