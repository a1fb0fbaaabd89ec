"""`python -m ratoon_trainer.job ID ATTEMPT`: the process in which a worker has one claimed job carried out."""

import logging
import sys

from ratoon.jobs import Claim
from ratoon.stores import Stores
from ratoon_edge.errors import RatoonError
from ratoon_trainer.execution import execute

if __name__ == "__main__":
    with Stores() as stores:
        try:
            execute(stores, Claim(*(int(argument) for argument in sys.argv[1:])))
        except RatoonError as error:
            logging.getLogger("ratoon").error("run %s failed: %s", sys.argv[1], error)
            sys.exit(1)
