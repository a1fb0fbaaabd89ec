"""`python -m ratoon_trainer.job ID ATTEMPT`: the process in which a worker has one claimed job carried out."""

import logging
import sys

from ratoon import jobs, logs
from ratoon.jobs import Claim
from ratoon.stores import Stores
from ratoon.tables import Lane
from ratoon_edge.errors import RatoonError
from ratoon_trainer.execution import as_team, execute, job_of


def main(claim: Claim) -> None:
    with Stores() as stores:
        is_share = job_of(stores, claim).lane == Lane.SHARE
        as_team(stores, lambda: execute(stores, claim))
        # A share takes no longer than starting a process does.
        while is_share and (another := jobs.claim_next(stores, [Lane.SHARE])):
            execute(stores, another)


if __name__ == "__main__":
    logs.configure()
    try:
        main(Claim(*(int(argument) for argument in sys.argv[1:])))
    except Exception as error:
        is_expected, job = isinstance(error, RatoonError), {"job": int(sys.argv[1])}
        logging.getLogger("ratoon").error("job failed: %s", error, extra=job, exc_info=not is_expected)
        sys.exit(1)
