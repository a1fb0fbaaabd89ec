"""Applies to a backup's rows the facts that the journal recorded after it. Each function returns notes for a person."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import contributors, erasure, guards, ingest, keys, releases, rollouts, taxon_edits, tokens
from ratoon.batching import chunks
from ratoon.config import Config
from ratoon.errors import Conflict
from ratoon.journal.facts import (
    ClaimErased,
    Fact,
    KeyRotated,
    OfToken,
    PasswordChanged,
    PhotoWithdrawn,
    ReleaseReverted,
    TaxonFact,
    TokenChanged,
)
from ratoon.submission import Submission
from ratoon.tables import Account, Observation, Project, Receipt, Role, Split, State, Token
from ratoon.upkeep import taxon_replay
from ratoon_edge.errors import RatoonError

F = TypeVar("F", bound=Fact)


def apply(session: Session, project: Project, facts: Sequence[Fact], config: Config, now: datetime) -> list[str]:
    """`facts` are in the order in which they came about. `config` is that of the stores being restored into."""
    _erase_claims(session, project, _only(ClaimErased, facts))
    return [
        *_change_tokens(session, project, _only(TokenChanged, facts)),
        *_end_passwords(session, project, _only(PasswordChanged, facts)),
        # First, since a rollback cancels the runs that the other changes ask for.
        *_revert(session, project, _only(ReleaseReverted, facts), now),
        *_withdraw(session, project, _only(PhotoWithdrawn, facts), now),
        *_edit_taxa(session, project, [fact for fact in facts if isinstance(fact, TaxonFact)], now),
        *_follow_key(project, _only(KeyRotated, facts), config),
    ]


def revoke_staff(session: Session, project: Project, now: datetime) -> int:
    """Revokes the token of every curator and admin, with their passwords and links. Returns how many there were."""
    staff = (Token.project_id == project.id, Token.role.in_((Role.CURATOR, Role.ADMIN)), Token.revoked_at.is_(None))
    token_ids = session.scalars(select(Token.id).where(*staff)).all()
    for token_id in token_ids:
        tokens.revoke(session, project, token_id, now)
    for account in session.scalars(select(Account).where(Account.project_id == project.id)).all():
        account.password_hash = account.invitation = None
    return len(token_ids)


def erased_photos(facts: Iterable[Fact]) -> set[str]:
    return {fact.sha256 for fact in _only(PhotoWithdrawn, facts) if fact.erased}


def _only(kind: type[F], facts: Iterable[Fact]) -> list[F]:
    return [fact for fact in facts if isinstance(fact, kind)]


def _token(session: Session, project: Project, fact: OfToken) -> Token | None:
    """None for a token that is newer than the backup."""
    token = session.get(Token, fact.token_id)
    return token if token and (token.project_id, token.created_at) == (project.id, fact.token_created_at) else None


def _change_tokens(session: Session, project: Project, facts: Sequence[TokenChanged]) -> list[str]:
    """The last word on a token holds, except that one which the backup has as revoked stays so."""
    latest = {token: fact for fact in facts if (token := _token(session, project, fact))}
    live = {token: fact for token, fact in latest.items() if not token.revoked_at}
    notes = [
        f"{token.note} was invited again after the backup, and needs `ratoon curator invite` once more"
        for token, fact in latest.items()
        if token.revoked_at and not fact.revoked_at
    ]
    for token, fact in live.items():
        token.role = fact.role
        if fact.revoked_at:
            tokens.revoke(session, project, token.id, fact.revoked_at)
    return _counted(sum(bool(token.revoked_at) for token in live), "tokens revoked again") + notes


def _end_passwords(session: Session, project: Project, facts: Sequence[PasswordChanged]) -> list[str]:
    """The journal holds no password, so whoever set a new one needs a new link."""
    token_ids = {token.id for fact in facts if (token := _token(session, project, fact))}
    notes = []
    for account in session.scalars(select(Account).where(Account.token_id.in_(token_ids)).order_by(Account.login)):
        account.password_hash = account.invitation = None
        if not account.token.revoked_at:
            notes.append(f"the password of {account.token.note} changed after the backup; use `ratoon curator reset`")
    return notes


def _revert(session: Session, project: Project, facts: Sequence[ReleaseReverted], now: datetime) -> list[str]:
    reasons = {fact.version: fact.reason for fact in facts}
    undone = [found for found in releases.listed(session, project) if found.version in reasons and not found.reverted]
    for release in undone:
        if not release.reverted:
            _go_back(session, project, release.parent, reasons[release.version], now)
        release.reverted = reasons[release.version]
    return _counted(len(undone), "releases reverted again")


def _go_back(session: Session, project: Project, version: int, reason: str, now: datetime) -> None:
    try:
        rollouts.roll_back(session, project, version, reason, now)
    except Conflict:
        if project.rollout is None:
            raise
        # That version was still on its way when the backup was made, and became stable before the rollback.
        rollouts.promote(session, project, now)
        _go_back(session, project, version, reason, now)


def _withdraw(session: Session, project: Project, facts: Sequence[PhotoWithdrawn], now: datetime) -> list[str]:
    found: list[Observation] = []
    for chunk in chunks({fact.sha256 for fact in facts}, 1000):
        own = select(Observation).where(Observation.project_id == project.id, Observation.sha256.in_(chunk))
        found += session.scalars(own)
    erased = erased_photos(facts)
    # A photo that is newer than the backup gets a blank row, so that it cannot come back and its bytes are deleted.
    newer = [_blank_row(project, digest, now) for digest in sorted(erased - {row.sha256 for row in found})]
    session.add_all(newer)
    session.flush()
    to_erase = [row for row in found if row.sha256 in erased and not row.erased]
    to_withdraw = [row for row in found if row.sha256 not in erased and row.state != State.WITHDRAWN]
    for observations, erase in ((to_erase + newer, True), (to_withdraw, False)):
        if observations:
            contributors.withdraw(session, project, observations, erase, now)
    return _counted(len(to_erase), "photos erased again") + _counted(len(to_withdraw), "photos withdrawn again")


def _blank_row(project: Project, digest: str, now: datetime) -> Observation:
    row = ingest.new(project, ingest.StoredPhoto(digest), Submission(), None, None, now)
    row.group_id = row.public_id
    row.split = Split.UNUSED
    return row


def _erase_claims(session: Session, project: Project, facts: Sequence[ClaimErased]) -> None:
    for fact in facts:
        if token := _token(session, project, fact):
            photo = select(Observation.id).where(
                Observation.project_id == project.id, Observation.sha256 == fact.sha256
            )
            erasure.blank_receipts(session, Receipt.token_id == token.id, Receipt.observation_id.in_(photo))


def _edit_taxa(session: Session, project: Project, facts: Sequence[TaxonFact], now: datetime) -> list[str]:
    if not facts:
        return []
    were_dangerous = guards.dangerous(session, project)
    edits, failures = 0, []
    for fact in facts:
        try:
            with session.begin_nested():
                edits += taxon_replay.apply(session, project, fact, now)
        except RatoonError as error:
            failures.append(f"a change of the taxon {fact.name!r} could not be made again, so check it: {error}")
    # Only once, since it reads every taxon and a toxic list is many facts.
    taxon_edits.follow_up(session, project, were_dangerous, now)
    return _counted(edits, "changes of taxa made again") + failures


def _follow_key(project: Project, facts: Sequence[KeyRotated], config: Config) -> list[str]:
    """Goes on with the newest key if its file has survived, since that is the key that devices trust."""
    if not facts or facts[-1].public_key == project.public_key:
        return []
    newest = facts[-1]
    if not keys.is_whole(config, project.name, newest.public_key):
        return [
            "the signing key was rotated after the backup, and the new key is not in RATOON_KEYS_DIR. Devices that"
            " followed it take no update until their app ships the key that `ratoon key show` prints"
        ]
    project.public_key, project.rotations = newest.public_key, newest.rotations
    return ["the signing key was rotated after the backup, and the new key is in use"]


def _counted(number: int, what: str) -> list[str]:
    return [f"{what}: {number}"] if number else []
