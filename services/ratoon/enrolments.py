"""Gives devices their tokens: for an enrolment key, or by pairing with a device that has one."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy.orm import Session

from ratoon import quotas, tokens
from ratoon.tables import EarlierToken, Role, Token
from ratoon.tokens import Caller, Issued


def enrol(session: Session, caller: Caller, earlier_secrets: Sequence[str], now: datetime) -> Issued:
    """Makes a new contributor's token. The caller is the enrolment key.

    The contributor may withdraw and erase what was sent with the device's earlier tokens. They gain nothing else, such
    as the earlier record or the right to read those photos, since the device may be one that was stolen and revoked.
    """
    tokens.hold_unrevoked(session, caller.token)
    issued = tokens.issue(session, caller.project, Role.DEVICE, now, enrolled_by=caller.token.id)
    token = session.get_one(Token, issued.id)
    # A token that is not known is no error: the database may have been restored from before it was made.
    known = filter(None, tokens.callers(session, list(set(earlier_secrets))) if earlier_secrets else [])
    earlier = [old.token for old in known if old.project.id == token.project_id and old.token.role == Role.DEVICE]
    session.add_all(EarlierToken(contributor_id=token.contributor_id, token_id=old.id) for old in earlier)
    quotas.carry_over(session, earlier, token, now)
    return issued


def pair(session: Session, caller: Caller, now: datetime) -> Issued:
    """Makes a token for another device of the caller's contributor, which ends when the caller's token is revoked."""
    parent = caller.token
    tokens.hold_unrevoked(session, parent)
    return tokens.issue(
        session,
        caller.project,
        Role.DEVICE,
        now,
        enrolled_by=parent.enrolled_by or parent.id,
        contributor_id=parent.contributor_id,
        paired_from=parent.id,
    )
