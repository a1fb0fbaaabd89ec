"""A throwaway installation, for the commands that simulate."""

import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ratoon_cli.terminal import note

if TYPE_CHECKING:
    from ratoon_sim.cast import Cast

SYNTHETIC_SPECIES, SYNTHETIC_PHOTOS, SYNTHETIC_PLANTS = 6, 50, 150
SYNTHETIC_NOTE = "The photos are synthetic drawings, so their accuracy says nothing about real plants."


@contextmanager
def scratch_home() -> Iterator[Path]:
    """Points this process and its children at a new home, so that they cannot reach an operator's real stores."""
    # An exit, unlike the default, stops child processes and removes the folder.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    for name in [name for name in os.environ if name.upper().startswith("RATOON_") and name != "RATOON_THREADS"]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="ratoon-") as folder:
        os.environ.update(RATOON_HOME=f"{folder}/home", RATOON_SWEEP_SECONDS="1")
        yield Path(folder)


def cast_photos(
    photos: Path | None, folder: Path, seed: int, show: Callable[[str, int, int], None], counts: bool = False
) -> "Cast":
    """With no photos, draws synthetic ones in `folder`."""
    from ratoon import survey
    from ratoon_sim import cast, rosettes, synthetic

    if photos is None:
        note(SYNTHETIC_NOTE)
        write = (
            partial(rosettes.write_folder, plants=SYNTHETIC_PLANTS)
            if counts
            else partial(synthetic.write_folder, species=SYNTHETIC_SPECIES, photos=SYNTHETIC_PHOTOS)
        )
        photos = write(folder / "photos")
    return (cast.by_plant if counts else cast.divide)(survey.survey(photos, show, counts), seed)
