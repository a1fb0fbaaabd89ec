"""Takes uploads in.

The object is durable before its row commits, and both before the caller is answered. A repeat, known by its
key or by its bytes, stores nothing new. Uploads that arrive together share their queries and their commit.
"""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from ratoon import ingest, projects, splits, taxa
from ratoon.batching import Batcher
from ratoon.errors import Conflict
from ratoon.ingest import StoredPhoto
from ratoon.objects import sha256
from ratoon.stores import Stores
from ratoon.submission import Submission, check_fits
from ratoon.tables import Contributor, Observation, Receipt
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
    # Whether this request has put the object.
    is_stored: bool = False

    @property
    def key(self) -> tuple[int, str]:
        return self.caller.token.id, f"id:{self.submission.id}" if self.submission.id else f"sha256:{self.photo.sha256}"


class _Earlier:
    """The receipts and the observations that these uploads, all to one project, may be repeats of."""

    def __init__(self, session: Session, uploads: Sequence[_Upload]) -> None:
        tokens, keys = zip(*(one.key for one in uploads), strict=True)
        asked = {"project": uploads[0].caller.project.id, "digests": [one.photo.sha256 for one in uploads]}
        self.observations = {one.sha256: one for one in session.scalars(_SAME, asked)}
        given = session.scalars(_GIVEN, {"tokens": list(set(tokens)), "keys": list(keys)})
        self.receipts = {(one.token_id, one.key): one for one in given}

    def receipt(self, upload: _Upload) -> Receipt | Conflict | None:
        if (receipt := self.receipts.get(upload.key)) and receipt.observation.sha256 != upload.photo.sha256:
            return Conflict(f"the id {upload.submission.id!r} was used for another photo; make a new id for each")
        return receipt


class Intake:
    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        # For each project, so that one whose lock is held keeps no other waiting.
        self._looking = cache(lambda project: Batcher(self._look))
        self._recording = cache(lambda project: Batcher(self._record))

    def upload(self, caller: Caller, parts: Mapping[str, bytes], submission: Submission) -> tuple[Receipt, bool]:
        """The contributor's receipt, and whether the observation is new. `parts` has the pictures, by role."""
        stores, name = self._stores, caller.project.name
        check_fits(caller.project.settings, submission.label, submission.count, parts.keys() - {media.IMAGE})
        upload = _Upload(caller, submission, StoredPhoto(digest := sha256(photo := media.pack(**parts))))
        receipt, is_held = self._looking(name).submit(upload).result()
        if receipt and is_held:
            return receipt, False
        submission.check_time(stores.clock())
        # Known bytes are not stored again, which also keeps an erased photo erased.
        if not is_held:
            with self._recording(name).expecting():
                upload = replace(upload, photo=ingest.store_photo(stores, name, photo, digest), is_stored=True)
        return self._recording(name).submit(upload).result()

    def _look(self, uploads: Sequence[_Upload]) -> list[tuple[Receipt | None, bool] | Conflict]:
        with self._stores.database.glance() as session:
            earlier = _Earlier(session, uploads)
            held = {digest for digest, one in earlier.observations.items() if one.erased or not one.damaged}
            receipts = [(earlier.receipt(one), one.photo.sha256 in held) for one in uploads]
            return [receipt if isinstance(receipt, Conflict) else (receipt, is_held) for receipt, is_held in receipts]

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
            for upload in uploads:
                said, sender = upload.submission, contributors[upload.caller.token.contributor_id]
                observation = earlier.observations.get(upload.photo.sha256)
                if observation and observation.damaged and upload.is_stored:
                    observation.damaged = False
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
        return answers


def _receipt(upload: _Upload, observation: Observation) -> Receipt:
    public_id, claim, sender = observation.public_id, None, upload.caller.token.contributor_id
    if observation.contributor_id != sender:
        # Somebody else sent these bytes first; their record, its id included, stays theirs.
        public_id = str(uuid.uuid5(uuid.UUID(public_id), str(sender)))
        claim = upload.submission.model_dump(mode="json", include=set(Submission.model_fields) - {"id"})
    return Receipt(token_id=upload.key[0], key=upload.key[1], observation=observation, public_id=public_id, claim=claim)
