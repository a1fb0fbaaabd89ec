"""Tells the operator's webhook what needs knowing. An event commits with its cause, and is sent at least once."""

import hashlib
import hmac
import json
import logging
import random
import uuid
from datetime import datetime, timedelta
from typing import Literal

import httpx
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from ratoon import outbound
from ratoon.config import Config
from ratoon.stores import Stores
from ratoon.tables import Event, Project
from ratoon_edge import backoff

Kind = Literal["release", "gate_refused", "rollout_halted", "failures_reported"]

# Chat services read markup in `text`, so it holds none of the users' words.
TEXTS = {
    "release": "{project}: version {version} was released",
    "gate_refused": "{project}: the gate did not let run {run} through",
    "rollout_halted": "{project}: version {version} was rolled back",
    "failures_reported": "{project}: devices without standing report that version {version} fails",
}
SIGNATURE_HEADER = "Ratoon-Signature"
TRIED_FOR, TIMEOUT_SECONDS = timedelta(days=3), 10

log = logging.getLogger(__name__)


def record(session: Session, project: Project, kind: Kind, now: datetime, **details: object) -> None:
    body = {"id": str(uuid.uuid4()), "event": kind, "project": project.name, "at": now.isoformat(), **details}
    body["text"] = TEXTS[kind].format(**body)
    session.add(Event(project_id=project.id, kind=kind, body=body, created_at=now, due_at=now))


def was_recorded(session: Session, project: Project, kind: Kind, version: int) -> bool:
    """Whether there is such an event about this version. Events are kept for a week."""
    same = (Event.project_id == project.id, Event.kind == kind, Event.body["version"].as_integer() == version)
    return session.scalar(select(Event.id).where(*same).limit(1)) is not None


def deliver(stores: Stores) -> None:
    """In order, up to the first that fails."""
    now = stores.clock()
    if stores.config.webhook_url is None:
        return
    with stores.database.read() as session:
        unsent = select(Event).where(Event.sent_at.is_(None), Event.created_at > now - TRIED_FOR)
        waiting = session.scalars(unsent.order_by(Event.id).limit(20)).all()
    for event in waiting:
        if event.due_at > now or not _claim(stores, event, now) or not _post(stores.config, event):
            return
        with stores.database.write() as session:
            session.execute(update(Event).where(Event.id == event.id).values(sent_at=now))


def _claim(stores: Stores, event: Event, now: datetime) -> bool:
    """Puts the next try off, so that another sweep does not send it meanwhile."""
    later = now + timedelta(seconds=TIMEOUT_SECONDS + backoff.delay(event.attempts + 1, random.Random()))
    claim = update(Event).where(Event.id == event.id, Event.attempts == event.attempts)
    with stores.database.write() as session:
        return session.scalar(claim.values(attempts=event.attempts + 1, due_at=later).returning(Event.id)) is not None


def _post(config: Config, event: Event) -> bool:
    assert config.webhook_url
    content, headers = json.dumps(event.body).encode(), {"Content-Type": "application/json"}
    if config.webhook_secret:
        digest = hmac.new(config.webhook_secret.get_secret_value().encode(), content, hashlib.sha256)
        headers[SIGNATURE_HEADER] = f"sha256={digest.hexdigest()}"
    deadline = outbound.Deadline()
    deadline.start(TIMEOUT_SECONDS)
    # The operator chose this URL, so it may well be on a private network.
    transport = outbound.Transport(deadline, allow_private=True)
    try:
        with (
            httpx.Client(transport=transport, timeout=TIMEOUT_SECONDS) as client,
            client.stream("POST", str(config.webhook_url), content=content, headers=headers) as answer,
        ):
            cause = None if answer.is_success else f"HTTP {answer.status_code}"
    except httpx.HTTPError as error:
        # Its message may hold the URL, which for most chat services is the secret.
        cause = type(error).__name__
    if cause:
        log.warning("the webhook failed, and will be tried again", extra={"cause": cause})
    return cause is None
