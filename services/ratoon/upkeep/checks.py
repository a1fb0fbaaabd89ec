"""Verifies rows against objects, and keeps photos that are lost or damaged out of the way of runs."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from sqlalchemy import select, update

from ratoon import keys, projects
from ratoon.batching import ahead, chunks
from ratoon.errors import Unavailable
from ratoon.objects import Shelf
from ratoon.stores import Stores
from ratoon.tables import Observation
from ratoon.upkeep import inventory
from ratoon.upkeep.inventory import Need
from ratoon_edge import media
from ratoon_edge.errors import PhotoError, PhotoTooLarge

Show = Callable[[str, int, int], None]

# With more than this share of the photos gone, it is the store that is wrong, and no model should be made of the rest.
MOST_LOST, FEW = 0.2, 10
WRONG_STORE = "{} of {} photos cannot be read; is this the right object store? If so, run `ratoon check --accept-loss`"


@dataclass
class Findings:
    project: str
    photos: int
    files: int
    problems: list[str] = field(default_factory=list)


def check(stores: Stores, name: str, show: Show, quick: bool = False, accepts_loss: bool = False) -> Findings:
    """`quick` only lists the store. Otherwise every object is read, and runs then go by what was found."""
    with stores.database.read() as session:
        project = projects.find(session, name)
        photos, files = list(inventory.photos(session, project)), inventory.models(session, project)
    find, found = _absent if quick else _broken, Findings(name, len(photos), len(files))
    lost = list(find(stores.photos(name), photos, show))
    if is_implausible(lost, len(photos)) and not accepts_loss:
        found.problems.append(WRONG_STORE.format(len(lost), len(photos)))
    elif not quick:
        lost = _mark(stores, name, lost)
    found.problems += [
        f"{need.name} is missing or damaged" for need in (*lost, *find(stores.models(name), files, show))
    ]
    if project.public_key and not keys.is_whole(stores.config, name, project.public_key):
        found.problems.append(
            "its signing key is not in RATOON_KEYS_DIR, or is damaged; with Compose, check in the worker"
        )
    return found


def set_aside(stores: Stores, name: str, show: Show) -> bool:
    """For a run that has met an unreadable photo. Finds all of them at once, and says whether any is news."""
    with stores.database.read() as session:
        photos = list(inventory.photos(session, projects.find(session, name)))
    lost = list(_broken(stores.photos(name), photos, show, decodes=True))
    # A photo from before a limit was tightened is no sign that the store is the wrong one.
    if is_implausible([need for need in lost if not _is_over_a_limit(stores.photos(name), need)], len(photos)):
        raise Unavailable(WRONG_STORE.format(len(lost), len(photos)))
    return not all(need.is_damaged for need in _mark(stores, name, lost))


def is_implausible(lost: Sequence[Need], among: int) -> bool:
    return sum(not need.is_damaged for need in lost) > max(FEW, MOST_LOST * among)


def _absent(shelf: Shelf, needs: Sequence[Need], show: Show) -> Iterator[Need]:
    stored = {key.rpartition("/")[2] for key in shelf.objects.keys(shelf.prefix)}
    return (need for need in needs if need.digest not in stored)


def _broken(shelf: Shelf, needs: Sequence[Need], show: Show, decodes: bool = False) -> Iterator[Need]:
    def is_whole(need: Need) -> bool:
        content = inventory.intact(shelf, need.digest)
        return content is not None and (not (decodes or need.is_damaged) or _decodes(content))

    def broken(chunk: list[Need]) -> list[Need]:
        return [need for need in chunk if not is_whole(need)]

    with ThreadPoolExecutor(8) as threads:
        for number, found in enumerate(ahead(threads, broken, chunks(needs, 64), 8)):
            show("checking", 64 * number, len(needs))
            yield from found


def _decodes(content: bytes) -> bool:
    try:
        media.check_whole(content)
    except PhotoError:
        return False
    return True


def _is_over_a_limit(shelf: Shelf, need: Need) -> bool:
    try:
        media.check_whole(inventory.intact(shelf, need.digest) or b"")
    except PhotoError as error:
        return isinstance(error, PhotoTooLarge)
    return False


def _mark(stores: Stores, name: str, lost: list[Need]) -> list[Need]:
    """Marks just these as damaged. Returns those of them that were not erased meanwhile."""
    with stores.database.write() as session:
        project = projects.find(session, name, lock=True)
        own = (Observation.project_id == project.id, ~Observation.erased, ~Observation.freed)
        before = set(session.scalars(select(Observation.sha256).where(*own, Observation.damaged)))
        session.execute(update(Observation).where(*own, Observation.damaged).values(damaged=False))
        for chunk in chunks(lost, 1000):
            named = Observation.sha256.in_(need.digest for need in chunk)
            session.execute(update(Observation).where(*own, named).values(damaged=True))
        after = set(session.scalars(select(Observation.sha256).where(*own, Observation.damaged)))
        project.revision += before != after
    return [need for need in lost if need.digest in after]
