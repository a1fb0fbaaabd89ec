"""The processes that torchrun starts for a deep run. Outside torchrun there is one, and none of this does anything.

The first leads: it holds the job, and exports. The others only help to train, each on its part of every batch.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

T = TypeVar("T")

# Names a file through which the processes find each other, so that no port is opened for that.
MEETING_VARIABLE = "RATOON_TEAM_FILE"
# The others wait while the leader exports, or waits for its turn.
PATIENCE = timedelta(days=2)


def rank() -> int:
    return int(os.environ["RANK"]) if size() > 1 else 0


def size() -> int:
    return int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def part(items: Sequence[T]) -> Sequence[T]:
    """Never empty unless `items` is, since every process has to take each step."""
    return items[rank() % max(len(items), 1) :: size()]


@contextmanager
def joined() -> Iterator[None]:
    import torch
    from torch import distributed

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    meeting = f"file://{os.environ[MEETING_VARIABLE]}" if MEETING_VARIABLE in os.environ else None
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
    distributed.init_process_group(backend, meeting, PATIENCE, size(), rank())
    yield
    distributed.destroy_process_group()


def of_leader(value: T) -> T:
    """Every process has to call it, and gets what the leader gave."""
    if size() == 1:
        return value
    from torch import distributed

    values: list[Any] = [value]
    distributed.broadcast_object_list(values)
    return values[0]  # type: ignore[no-any-return]


def wait() -> None:
    """Until every process has got here."""
    if size() > 1:
        from torch import distributed

        distributed.barrier()
