"""Queue pages and name search with 300,000 observations, against 3,000, over HTTP.

    python benchmarks/queue_scale.py

The rows are synthetic and have no photos. Both projects have 2,719 species, and a third of their observations
pending. Each is in an embedded home of its own, and they are timed in turns.
"""

import random
import statistics
import time
import uuid
from contextlib import ExitStack

import httpx
from sqlalchemy import insert

from ratoon import projects, taxa, tokens
from ratoon.batching import chunks
from ratoon.config import Config
from ratoon.stores import Stores
from ratoon.tables import Observation, Role
from ratoon.text import fold
from ratoon_cli.scratch import scratch_home
from ratoon_cli.terminal import print_table
from ratoon_gateway.server import serving

SIZES, SPECIES, ROUNDS = (3000, 300_000), 2719, 60
SYLLABLES = ["an", "bạc", "cây", "đinh", "hà", "lá", "lăng", "men", "nghệ", "ô", "pa", "rau", "sả", "tha", "tía", "xu"]


def fill(stores, size):
    rng, now = random.Random(0), stores.clock()
    with stores.database.write() as session:
        project = projects.create(session, "p", {}, now)
        token = tokens.issue(session, project, Role.CURATOR, now).token
        species = []
        for number in range(SPECIES):
            taxon = taxa.resolve(session, project, f"{''.join(rng.choices(SYLLABLES, k=3)).title()} species{number}")
            taxon.names = {"vi": " ".join(rng.choices(SYLLABLES, k=3))}
            taxa.index(session, taxon)
            species.append(taxon)

        def row(number):
            # The first species is a common one, so that its grid page is full at either size.
            taxon, id = (
                species[0] if number % 20 == 0 else rng.choice(species),
                str(uuid.UUID(int=rng.getrandbits(128))),
            )
            is_pending = number % 3 == 0
            return {
                **{"project_id": project.id, "contributor_id": 1, "public_id": id, "sha256": id, "group_id": id},
                **{
                    "media": {},
                    "received_at": now,
                    "split": "train",
                    "reason": "disagreement",
                    "rank": rng.uniform(0, 1e6),
                },
                **{"proposed_label": taxon.name, "proposed_key": fold(taxon.name), "scored_with": 1},
                "suggestions": [[species[0].id, 0.6], [rng.choice(species).id, 0.2], [rng.choice(species).id, 0.1]],
                "state": "pending" if is_pending else "verified",
                "taxon_id": None if is_pending else taxon.id,
                "verified_by": None if is_pending else "expert",
            }

        for numbers in chunks(range(size), 10_000):
            session.execute(insert(Observation.__table__), [row(number) for number in numbers])
    return token, species[0].name


def main():
    with scratch_home() as scratch, ExitStack() as stack:
        clients = []
        for size in SIZES:
            stores = stack.enter_context(Stores(Config(home=scratch / str(size))))
            token, label = fill(stores, size)
            url = f"{stack.enter_context(serving(stores))}/v1/projects/p"
            clients.append(
                stack.enter_context(httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}))
            )
        first = {http: http.get("review-queue").json()["items"][0]["id"] for http in clients}
        calls = {
            "first page of the queue": lambda http: http.get("review-queue"),
            "a page from its middle": lambda http: http.get("review-queue", params={"cursor": "500000.0_0"}),
            "a page of one species": lambda http: http.get("review-queue", params={"label": label, "limit": 24}),
            "claiming the next three": lambda http: http.post("review-queue/claims", json={"count": 3}),
            "one case": lambda http: http.get(f"observations/{first[http]}/case"),
            "name search": lambda http: http.get("taxa", params={"q": "dinh la"}),
        }
        rows = []
        for name, call in calls.items():
            times = [[], []]
            for _ in range(ROUNDS):
                for http, taken in zip(clients, times, strict=True):
                    start = time.perf_counter()
                    call(http).raise_for_status()
                    taken.append(1000 * (time.perf_counter() - start))
            small, large = map(statistics.median, times)
            rows.append((name, f"{small:.1f}", f"{large:.1f}", f"{large / small:.2f}x"))
    print_table(["median ms", *(f"{size:,}" for size in SIZES), "ratio"], rows)


if __name__ == "__main__":
    main()
