"""Stores of their own for a benchmark, which this process and its children are pointed at."""

import os
from contextlib import ExitStack, contextmanager, suppress

from ratoon.errors import Unavailable
from ratoon.stores import Stores
from ratoon_cli.scratch import scratch_home
from tests import servers
from tests.harness import eventually


@contextmanager
def stack(embedded, s3=True):
    with ExitStack() as started:
        folder = started.enter_context(scratch_home())
        os.environ.update(RATOON_TOKEN_RATE="1000000", RATOON_SWEEP_SECONDS="5")
        if not embedded:
            database = started.enter_context(servers.postgres(syncs=True))
            os.environ["RATOON_DATABASE_URL"] = f"{database.url}/postgres"
            os.environ["RATOON_BROKER_URL"] = started.enter_context(servers.valkey(folder)).url
            if s3:
                os.environ["RATOON_S3_URL"] = f"{started.enter_context(servers.seaweed()).url}/ratoon"
        with Stores() as stores:
            eventually(lambda: _takes_writes(stores))
        yield folder


def _takes_writes(stores):
    """SeaweedFS answers some seconds before it can."""
    with suppress(Unavailable):
        stores.objects.put("ready", bytes(10**5))
        return True
