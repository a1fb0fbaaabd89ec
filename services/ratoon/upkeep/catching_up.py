"""Brings a backup's rows up to date from the journal, and locks staff out where the journal may be incomplete.

Only the object store that the service went on writing to is known to have the whole journal. A backup's folder is
not: it may have been out of reach, or be an older copy, and nothing in it can tell.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from ratoon.journal import copies, entries
from ratoon.journal.facts import Entry, Fact
from ratoon.objects import Objects
from ratoon.stores import Stores
from ratoon.tables import Project, SignIn, Token
from ratoon.tables.journal import JournalEntry, LastBackup
from ratoon.upkeep import replay


@dataclass(frozen=True)
class Outcome:
    notes: list[str]
    # The hashes of the photos that were erased after the backup.
    erased: set[str]
    revoked_staff: int


def catch_up(stores: Stores, session: Session, project: Project, backup: Objects, is_current: bool) -> Outcome:
    """Replays the entries that the backup's objects or the object store hold, and that the backup's rows lack.

    `session` is on a copy of those rows. `is_current` says that nothing has happened since they were saved.
    """
    own = select(JournalEntry.sha256, JournalEntry.content).where(JournalEntry.project_id == project.id)
    known = {digest: Entry.model_validate_json(content) for digest, content in session.execute(own)}
    contents = copies.read([backup, stores.objects], project.name, known)
    readable = _parsed(contents)
    later = {digest: entry for digest, entry in readable.items() if entry.project_created_at == project.created_at}
    for digest in later:
        entries.add(session, project, contents[digest] or b"")
    facts = facts_to_replay(known.values(), later.values())
    notes = replay.apply(session, project, facts, stores.config, stores.clock())

    is_whole = len(readable) == len(contents) and not has_gap(known, later)
    revoked_staff = 0
    if not (is_whole and (is_current or _has_same_store(stores, session, project))):
        revoked_staff = replay.revoke_staff(session, project, stores.clock())
        notes.append(_doubt(session.get(LastBackup, project.id), later.values(), revoked_staff))
    if later or not is_current:
        # Signing out is not in the journal, since signing in again costs little.
        own_tokens = select(Token.id).where(Token.project_id == project.id)
        if session.scalars(delete(SignIn).where(SignIn.token_id.in_(own_tokens)).returning(SignIn.token_id)).all():
            notes.append("everyone was signed out of the console")
    return Outcome(notes, replay.erased_photos(facts), revoked_staff)


def facts_to_replay(known: Collection[Entry], later: Collection[Entry]) -> list[Fact]:
    """In order, from the first entry that the rows lack. Known ones after it are repeated, to keep the last word."""
    if not later:
        return []
    start = min(entry.recorded_at for entry in later)
    in_order = sorted((*known, *later), key=lambda entry: entry.recorded_at)
    return [fact for entry in in_order if entry.recorded_at >= start for fact in entry.facts]


def has_gap(known: Collection[str], later: Mapping[str, Entry]) -> bool:
    """Whether an entry follows one that is nowhere to be found."""
    return any(
        entry.previous and entry.previous not in known and entry.previous not in later for entry in later.values()
    )


def _parsed(contents: Mapping[str, bytes | None]) -> dict[str, Entry]:
    """Leaves out an entry that is damaged, or that a newer Ratoon wrote."""
    parsed = {}
    for digest, content in contents.items():
        with suppress(ValidationError):
            parsed[digest] = Entry.model_validate_json(content or b"")
    return parsed


def _has_same_store(stores: Stores, session: Session, project: Project) -> bool:
    backup = session.get(LastBackup, project.id)
    return bool(backup and backup.store_id and backup.store_id == copies.store_id(stores.objects, project.name))


def _doubt(backup: LastBackup | None, later: Collection[Entry], revoked_staff: int) -> str:
    times = [entry.recorded_at for entry in later]
    if backup:
        times.append(backup.made_at)
    since = f"{max(times):%Y-%m-%d %H:%M} UTC" if times else "the backup"
    return (
        f"the journal may be incomplete, above all after {since}, so every curator's and admin's token and account"
        f" was revoked ({revoked_staff} in all). Give access again with `ratoon curator invite` and `ratoon token"
        " create`, and repeat any erasure, rollback, toxic mark, or revocation of a device or enrolment key since then"
    )
