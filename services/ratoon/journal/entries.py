"""States a transaction's changes as facts, and adds them to the journal's table."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon.batching import chunks
from ratoon.journal import facts
from ratoon.journal.facts import Entry, Fact
from ratoon.journal.watching import IS_GIVEN, WATCHED, Changes
from ratoon.objects import sha256
from ratoon.tables import Account, LookAlike, Observation, Project, Receipt, Release, State, Taxon, Token
from ratoon.tables.journal import JournalEntry


def record(session: Session, changes: Changes, now: datetime) -> bool:
    """Adds an entry for each project whose watched rows have changed, and says whether there was one."""
    session.flush()
    by_project: defaultdict[int, list[Fact]] = defaultdict(list)
    for project_id, fact in _facts(session, changes):
        by_project[project_id].append(fact)
    for project_id, found in by_project.items():
        _append(session, session.get_one(Project, project_id), found, now)
    return bool(by_project)


def add(session: Session, project: Project, content: bytes) -> None:
    recorded_at = Entry.model_validate_json(content).recorded_at
    session.add(JournalEntry(project_id=project.id, sha256=sha256(content), content=content, recorded_at=recorded_at))


def _append(session: Session, project: Project, found: list[Fact], now: datetime) -> None:
    own = select(JournalEntry.sha256, JournalEntry.recorded_at).where(JournalEntry.project_id == project.id)
    last = session.execute(own.order_by(JournalEntry.recorded_at.desc()).limit(1)).first()
    entry = Entry(
        project_created_at=project.created_at,
        recorded_at=max(now, last.recorded_at + timedelta(microseconds=1)) if last else now,
        previous=last.sha256 if last else None,
        facts=found,
    )
    add(session, project, entry.model_dump_json().encode())


def _facts(session: Session, changes: Changes) -> Iterator[tuple[int, Fact]]:
    """Each with its project's id. They say how the rows stand now, so a change that was taken back does no harm."""
    for token in _changed(session, changes, Token):
        yield token.project_id, facts.TokenChanged(**_of(token), role=token.role, revoked_at=token.revoked_at)
    for account in _changed(session, changes, Account):
        yield account.project_id, facts.PasswordChanged(**_of(account.token))
    for observation in _changed(session, changes, Observation):
        if observation.state == State.WITHDRAWN:
            yield observation.project_id, facts.PhotoWithdrawn(sha256=observation.sha256, erased=observation.erased)
    for receipt in _changed(session, changes, Receipt):
        if receipt.claim and not any(receipt.claim.values()):
            token = session.get_one(Token, receipt.token_id)
            yield token.project_id, facts.ClaimErased(**_of(token), sha256=receipt.observation.sha256)
    for release in _changed(session, changes, Release):
        if release.reverted:
            yield release.project_id, facts.ReleaseReverted(version=release.version, reason=release.reverted)
    for project in _changed(session, changes, Project):
        yield project.id, facts.KeyRotated(public_key=project.public_key, rotations=project.rotations)
    yield from _taxon_facts(session, changes)


def _taxon_facts(session: Session, changes: Changes) -> Iterator[tuple[int, Fact]]:
    """Renames and mergers come first, since marks name their taxa as they are called afterwards."""
    changed: list[Taxon] = _changed(session, changes, Taxon)
    for taxon in changed:
        if (former := changes.former_names.get(taxon.id, taxon.name)) != taxon.name:
            yield taxon.project_id, facts.TaxonRenamed(name=former, new_name=taxon.name)
    for taxon in changed:
        if taxon.merged_into:
            successor = session.get_one(Taxon, taxon.merged_into)
            yield taxon.project_id, facts.TaxonMerged(name=taxon.name, into=successor.name)
    for chunk in chunks((taxon for taxon in changed if not taxon.merged_into), 1000):
        look_alikes = defaultdict(list)
        pairs = select(LookAlike.taxon_id, Taxon.name).join(Taxon, Taxon.id == LookAlike.other_id)
        own = LookAlike.taxon_id.in_(taxon.id for taxon in chunk)
        for taxon_id, name in session.execute(pairs.where(own, IS_GIVEN).order_by(Taxon.name)):
            look_alikes[taxon_id].append(name)
        for taxon in chunk:
            marked = facts.TaxonMarked(
                name=taxon.name,
                toxicity=taxon.toxicity,
                sensitive=taxon.sensitive,
                look_alikes=look_alikes[taxon.id],
                listed_as=taxon.listed_as,
                is_distinct=taxon.is_distinct,
            )
            yield taxon.project_id, marked


def _changed(session: Session, changes: Changes, table: type) -> list[Any]:
    key, _ = WATCHED[table]
    rows: list[Any] = []
    for chunk in chunks(sorted(changes.keys[table]), 1000):
        # A bulk statement may have left a loaded row out of date.
        rows += session.scalars(select(table).where(key.in_(chunk)).execution_options(populate_existing=True))
    return rows


def _of(token: Token) -> dict[str, Any]:
    return {"token_id": token.id, "token_created_at": token.created_at}
