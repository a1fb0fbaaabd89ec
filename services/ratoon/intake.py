"""Takes uploads in.

The object is durable before its row commits, and both before the caller is answered. A repeat, known by its
key or by its bytes, stores nothing new and costs no quota. Uploads that arrive together share their queries and their
commit.
"""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from ratoon import erasure, ingest, jobs, projects, quotas, splits, taxa
from ratoon.batching import Batcher
from ratoon.errors import Conflict, TooMany
from ratoon.ingest import StoredPhoto
from ratoon.objects import sha256
from ratoon.quotas import Amount, Quota
from ratoon.stores import Stores
from ratoon.submission import Submission, check_fits
from ratoon.tables import Contributor, Observation, Project, Receipt, State
from ratoon.tokens import Caller
from ratoon_edge import media

_SAME = select(Observation).where(
    Observation.project_id == bindparam("project"), Observation.sha256.in_(bindparam("digests", expanding=True))
)
_GIVEN = select(Receipt).where(
    Receipt.token_id.in_(bindparam("tokens", expanding=True)), Receipt.key.in_(bindparam("keys", expanding=True))
)


@dataclass(frozen=True)
class _Upload:
    caller: Caller
    submission: Submission
    photo: StoredPhoto
    size: int
    quotas: list[Quota]
    # Whether this request has put the object.
    is_stored: bool = False

    @property
    def key(self) -> tuple[int, str]:
        name = erasure.ID_PREFIX + self.submission.id if self.submission.id else f"sha256:{self.photo.sha256}"
        return self.caller.token.id, name


class _Earlier:
    """The receipts and the observations that these uploads, all to one project, may be repeats of."""

    def __init__(self, session: Session, uploads: Sequence[_Upload]) -> None:
        tokens, keys = zip(*(one.key for one in uploads), strict=True)
        asked = {"project": uploads[0].caller.project.id, "digests": [one.photo.sha256 for one in uploads]}
        self.observations = {one.sha256: one for one in session.scalars(_SAME, asked)}
        erased = [f"sha256:{digest}" for digest, observation in self.observations.items() if observation.erased]
        given = session.scalars(_GIVEN, {"tokens": list(set(tokens)), "keys": [*keys, *erased]})
        self.receipts = {(one.token_id, one.key): one for one in given}

    def receipt(self, upload: _Upload) -> Receipt | Conflict | None:
        if (receipt := self.receipts.get(upload.key)) and receipt.observation.sha256 != upload.photo.sha256:
            return Conflict(f"the id {upload.submission.id!r} was used for another photo; make a new id for each")
        return receipt

    def is_held(self, upload: _Upload) -> bool:
        """Whether there is no need to store the upload's bytes: they are there, or are not wanted back."""
        observation = self.observations.get(upload.photo.sha256)
        if observation is None:
            return False
        if observation.freed:
            return observation.state == State.WITHDRAWN
        return observation.erased or not observation.damaged


class Intake:
    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        # For each project, so that one whose lock is held keeps no other waiting.
        self._looking = cache(lambda project: Batcher(self._look))
        self._recording = cache(lambda project: Batcher(self._record))
        # By project and identity: the uploads that their quotas have admitted, and that have not been answered yet.
        self._under_way = cache(lambda project: dict[int, _Upload]())

    def upload(self, caller: Caller, parts: Mapping[str, bytes], submission: Submission) -> tuple[Receipt, bool]:
        """The contributor's receipt, and whether the observation is new. `parts` has the pictures, by role."""
        stores, name = self._stores, caller.project.name
        check_fits(caller.project.settings, submission.label, submission.count, parts.keys() - {media.IMAGE})
        photo = media.pack(**parts)
        own_quotas = quotas.of_token(caller.token, caller.project.settings)
        upload = _Upload(caller, submission, StoredPhoto(sha256(photo)), len(photo), own_quotas)
        try:
            receipt, is_held = self._looking(name).submit(upload).result()
            if receipt and is_held:
                return receipt, False
            submission.check_time(stores.clock())
            # Known bytes are not stored again, which also keeps an erased photo erased.
            if is_held:
                return self._recording(name).submit(upload).result()
            with self._recording(name).expecting():
                stored = ingest.store_photo(stores, name, photo, upload.photo.sha256)
            return self._recording(name).submit(replace(upload, photo=stored, is_stored=True)).result()
        finally:
            self._under_way(name).pop(id(upload), None)

    def _look(self, uploads: Sequence[_Upload]) -> list[tuple[Receipt | None, bool] | Conflict | TooMany]:
        """Each upload's receipt, if it has one, and whether its bytes are held. Admits those that are to be stored."""
        now = self._stores.clock()
        under_way = self._under_way(uploads[0].caller.project.name)
        # Copied before the usage is read, so that an upload which commits in between is not missed by both.
        before = list(under_way.copy().values())
        admitted: list[_Upload] = []
        answers: list[tuple[Receipt | None, bool] | Conflict | TooMany] = []
        with self._stores.database.glance() as session:
            earlier = _Earlier(session, uploads)
            holders = {quota.holder for upload in uploads if not earlier.is_held(upload) for quota in upload.quotas}
            used = quotas.used_today(session, holders, now)
            for upload in uploads:
                receipt = earlier.receipt(upload)
                if isinstance(receipt, Conflict):
                    answers.append(receipt)
                elif earlier.is_held(upload):
                    answers.append((receipt, True))
                elif refusal := _over_quota(session, upload, used, [*before, *admitted], now):
                    answers.append(refusal)
                else:
                    admitted.append(upload)
                    answers.append((receipt, False))
        under_way.update((id(upload), upload) for upload in admitted)
        return answers

    def _record(self, uploads: Sequence[_Upload]) -> list[tuple[Receipt, bool] | Conflict]:
        now, answers, arrivals, receipts = self._stores.clock(), list[tuple[Receipt, bool] | Conflict](), [], []
        with self._stores.database.write() as session:
            project = projects.find(session, uploads[0].caller.project.name, lock=True)
            earlier = _Earlier(session, uploads)
            meant = taxa.meanings_of(session, project, filter(None, (one.submission.label for one in uploads)))
            senders = select(Contributor).where(
                Contributor.id.in_({one.caller.token.contributor_id for one in uploads})
            )
            contributors: dict[int | None, Contributor] = {one.id: one for one in session.scalars(senders)}
            charged = []
            for upload in uploads:
                observation = earlier.observations.get(upload.photo.sha256)
                if upload.is_stored and not earlier.is_held(upload):
                    charged.append(upload)
                if observation and upload.is_stored:
                    self._stored_again(session, project, observation, now)
                if observation and observation.erased:
                    # Neither the place and time nor an id that holds the time may come back with a repeat.
                    upload = replace(upload, submission=Submission.model_validate({}))
                said, sender = upload.submission, contributors[upload.caller.token.contributor_id]
                if receipt := earlier.receipt(upload):
                    answers.append(receipt if isinstance(receipt, Conflict) else (receipt, False))
                    continue
                is_new = observation is None
                if observation is None:
                    taxon = taxa.sole(meant[said.label]) if said.label else None
                    observation = ingest.new(project, upload.photo, said, taxon.name if taxon else None, sender, now)
                    arrivals.append(earlier.observations.setdefault(observation.sha256, observation))
                receipts.append(earlier.receipts.setdefault(upload.key, _receipt(upload, observation)))
                answers.append((receipts[-1], is_new))
            splits.place(session, project, arrivals)
            session.add_all(receipts)
            quotas.charge(session, _totals(charged), now)
        return answers

    def _stored_again(self, session: Session, project: Project, observation: Observation, now: datetime) -> None:
        """Brings an observation's row in line with its object, which an upload has just put back."""
        if observation.erased:
            jobs.queue(session, project, "erase", now, "withdrawal", photos=[observation.sha256])
            return
        observation.damaged = False
        # The clean-up may have deleted the object again, before this transaction had the lock.
        if observation.freed and self._stores.objects.stat(self._stores.photos(project.name).key(observation.sha256)):
            observation.freed = False
            observation.discarded_at = now


def _over_quota(
    session: Session, upload: _Upload, used: Mapping[str, Amount], admitted: Sequence[_Upload], now: datetime
) -> TooMany | None:
    # A second copy of a photo that is under way will be a repeat, and cost nothing.
    others = [other for other in admitted if other.photo.sha256 != upload.photo.sha256]
    distinct = {(other.caller.token.contributor_id, other.photo.sha256): other for other in others}
    under_way = _totals(list(distinct.values()))
    for quota in upload.quotas:
        refusal = quotas.refusal(quota, used, under_way, upload.size, now)
        if refusal and not (quota.is_shared and quotas.is_proven(session, upload.caller.token)):
            return refusal
    return None


def _totals(uploads: Sequence[_Upload]) -> dict[str, Amount]:
    return quotas.totals([(upload.quotas, upload.size) for upload in uploads])


def _receipt(upload: _Upload, observation: Observation) -> Receipt:
    public_id, claim, sender = observation.public_id, None, upload.caller.token.contributor_id
    if observation.contributor_id != sender:
        # Somebody else sent these bytes first; their record, its id included, stays theirs.
        public_id = str(uuid.uuid5(uuid.UUID(public_id), str(sender)))
        claim = upload.submission.model_dump(mode="json", include=set(Submission.model_fields) - {"id"})
    return Receipt(token_id=upload.key[0], key=upload.key[1], observation=observation, public_id=public_id, claim=claim)
