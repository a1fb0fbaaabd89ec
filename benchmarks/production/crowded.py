"""A project of any size, made quickly: its rows are written by the database itself.

Observation n has the hash `digest(n)`, and shows `picture(n)`: one of a few drawings of its species.
"""

import random

from sqlalchemy import text

from ratoon import projects, publishing, taxa
from ratoon.tables import Base

SPECIES, DRAWINGS = 2719, 3
SYLLABLES = ["an", "bạc", "cây", "đinh", "hà", "lá", "lăng", "men", "nghệ", "ô", "pa", "rau", "sả", "tha", "tía", "xu"]
# Scatters the hashes, as real ones are.
STRIDE, PRIME = 2654435761, 4294967311


def digest(number):
    return f"{number * STRIDE % PRIME % 2**32:08x}" * 8


def picture(number):
    return number % SPECIES, number // SPECIES % DRAWINGS


def create(stores, size, seed, pending_share, **settings):
    """With a device, and its contributor, for every ten observations."""
    rng, now = random.Random(seed), stores.clock()
    with stores.database.write() as session:
        project = projects.create(session, "plants", {"triage": False, "increment_size": 10**8, **settings}, now)
        publishing.sign(stores, session, project)
        for number in range(SPECIES):
            taxon = taxa.add(session, project, f"species {number + 1}")
            taxon.names = {"vi": " ".join(rng.choices(SYLLABLES, k=3))}
            taxa.index(session, taxon)
        project.revision, is_sqlite = 1, session.get_bind().dialect.name == "sqlite"
        word = f"(n * {STRIDE} % {PRIME} % {2**32})"
        word = f"printf('%08x', {word})" if is_sqlite else f"lpad(to_hex({word}), 8, '0')"
        hashed, moment = " || ".join([word] * 8), f"'{now:%Y-%m-%d %H:%M:%S}'"
        # From 0 to 99, and unrelated to the species.
        luck, other = (f"(n * {rng.randrange(10**6, 10**7)} % 1000003 % 100)" for _ in range(2))
        is_pending, label = f"{other} < {round(100 * pending_share)}", f"'species ' || (n % {SPECIES} + 1)"

        def json(value):
            return value if is_sqlite else f"CAST({value} AS json)"

        def fill(table, rows, **columns):
            indexes = Base.metadata.tables[table].indexes
            for index in indexes:
                index.drop(session.connection())
            numbers = (
                f"WITH RECURSIVE s(n) AS (SELECT CAST(1 AS bigint) UNION ALL SELECT n + 1 FROM s WHERE n < {rows})"
            )
            names, values = (
                ", ".join(f'"{name}"' for name in ("project_id", *columns)),
                ", ".join(map(str, (1, *columns.values()))),
            )
            session.execute(text(f"{numbers} INSERT INTO {table} ({names}) SELECT {values} FROM s".replace(":", r"\:")))
            for index in indexes:
                index.create(session.connection())

        fill("contributors", size // 10, is_backlog="false", right=0, wrong=0, accepted=0)
        fill(
            "tokens",
            size // 10,
            role="'device'",
            sha256=hashed,
            note="''",
            contributor_id="n",
            created_at=moment,
            seen_at=moment,
            running_version=1,
            canary="false",
        )
        fill(
            "observations",
            size,
            **dict.fromkeys(["public_id", "group_id"], "'id' || n"),
            **dict.fromkeys(["confirmed", "erased", "damaged", "novel", "drawn"], "false"),
            **dict.fromkeys(["revision", "increment", "scored_with"], 1),
            **dict.fromkeys(["proposed_label", "proposed_key"], label),
            sha256=hashed,
            media=json(f"""'{{"image": "' || {word} || '"}}'"""),
            suggestions=json("'[[1, 0.6], [2, 0.2], [3, 0.1]]'"),
            contributor_id=f"CASE WHEN n % 7 < 3 OR {is_pending} THEN n % {size // 10} + 1 END",
            received_at=moment,
            split=f"CASE WHEN {luck} < 20 THEN 'holdout' WHEN {luck} < 25 THEN 'calibration' ELSE 'train' END",
            state=f"CASE WHEN {is_pending} THEN 'pending' ELSE 'verified' END",
            taxon_id=f"CASE WHEN NOT {is_pending} THEN n % {SPECIES} + 1 END",
            verified_by=f"CASE WHEN NOT {is_pending} THEN 'expert' END",
            flagged=f"(n % 101 = 0 AND NOT {is_pending})",
            fit_to_train="true",
            reason="'disagreement'",
            rank=f"n * {STRIDE} % 1000003",
        )
        # PostgreSQL does so by itself within a minute.
        if not is_sqlite:
            session.execute(text("ANALYZE"))
