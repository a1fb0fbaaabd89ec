"""Brings the device to the release that a trusted manifest offers it.

Whatever route the bytes took, they are installed only if their SHA-256 is the manifest's and the model passes
its self-test here.
"""

import contextlib
import hashlib
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import bsdiff4

from ratoon_edge import offers, trust
from ratoon_edge.answers import Taxon
from ratoon_edge.client import CHANNEL_HEADER, FAILED_HEADER, FAILURE_HEADER, VERSION_HEADER, Client
from ratoon_edge.credentials import Credentials
from ratoon_edge.errors import Damaged, ModelError, SyncError, Untrusted
from ratoon_edge.model import Model, taxa_of
from ratoon_edge.offers import File, Offer, Patch
from ratoon_edge.policy import Policy
from ratoon_edge.slots import Slots
from ratoon_edge.state import State


class Updater:
    def __init__(
        self,
        slots: Slots,
        state: State,
        client: Client,
        credentials: Credentials,
        policy: Policy,
        channel: str,
        load: Callable[[bytes], Model],
    ) -> None:
        self._slots = slots
        self._state = state
        self._client = client
        self._credentials = credentials
        self._policy = policy
        self._channel = channel
        self._load = load

    @property
    def version(self) -> int:
        return self._slots.current.version if self._slots.current else 0

    def update(self, metered: bool) -> bool:
        """Says whether a model was installed."""
        offer, current = self._poll(), self._slots.current
        if offer is None or offer.version in self._state.get("failed", []):
            return False
        if offer.has_failed and not offer.is_urgent:
            return False
        if current and (current.version, current.sha256) == (offer.version, offer.artifact.sha256):
            return False
        if (content := self._obtain(offer, metered)) is None:
            return False
        try:
            self._load(content).self_test()
        except ModelError as error:
            # The bytes were right, so fetching them again would only spend the owner's data.
            self._state.set(failed=[*self._state.get("failed", []), offer.version], failure=str(error))
            self._keep_warnings(content)
            raise
        else:
            self._slots.install(offer.version, content)
            self._state.set(warnings=[])
        finally:
            self._report_now()
        return True

    def load(self, content: bytes) -> Model:
        """Loads an installed model, with the warnings of any newer one that failed here."""
        model = self._load(content)
        if kept := self._state.get("warnings"):
            model.rules = model.rules.with_warnings([Taxon(**fields) for fields in kept])
        return model

    def _keep_warnings(self, content: bytes) -> None:
        """Keeps the warnings of a model that cannot run here, for the one that can."""
        # A file that this library cannot read at all has nothing to offer.
        with contextlib.suppress(zipfile.BadZipFile, KeyError, ValueError, TypeError):
            risky = [taxon for taxon in taxa_of(content) if taxon.toxicity == "toxic" or taxon.resembles]
            self._state.set(warnings=[asdict(taxon) for taxon in risky])

    def _report(self) -> dict[str, str]:
        report = {VERSION_HEADER: str(self.version), CHANNEL_HEADER: self._channel}
        if failed := self._state.get("failed"):
            cause = " ".join(self._state.get("failure").encode("ascii", "replace").decode()[:200].split())
            report |= {FAILED_HEADER: str(failed[-1]), FAILURE_HEADER: cause}
        return report

    def _report_now(self) -> None:
        # The next poll reports it anyway; this only lets a rollout react sooner.
        with contextlib.suppress(SyncError):
            self._manifest()

    def _manifest(self) -> bytes:
        signed = self._client.manifest(report := self._report())
        told = [report, f"{self._client.now():%G-%V}"]
        if self._client.is_cached and told != self._state.get("told"):
            # Updates go on while the server behind the cache is down.
            with contextlib.suppress(SyncError):
                self._client.report(report)
                self._state.set(told=told)
        return signed

    def _poll(self) -> Offer | None:
        if (pin := self._credentials.pin()) is None:
            return None
        try:
            manifest, pin = trust.verify(self._manifest(), pin, self._client.now())
        except Untrusted:
            self._client.forget_manifest()
            raise
        self._credentials.keep(pin)
        canary, failed = self._channel == "canary", self._state.get("failed", [])
        return offers.choose(manifest, self._state.get("id"), canary, self.version, failed)

    def _obtain(self, offer: Offer, metered: bool) -> bytes | None:
        """The artifact's bytes, or None where it is better to wait."""
        for held in self._slots.held:
            if held.sha256 == offer.artifact.sha256 and (content := self._slots.read(held)):
                return content
        if self._slots.held and offer.patches_due and self._client.now() < offer.patches_due:
            return None
        metered = metered and not offer.is_urgent
        chain = offers.cheapest_chain(offer, [held.version for held in self._slots.held])
        if chain and self._state.get("patches_failed") != offer.version:
            try:
                return self._patched(chain, offer, metered)
            except SyncError as error:
                if not isinstance(error, Damaged) and error.status != 404:
                    raise
                self._state.set(patches_failed=offer.version)
        files = self._fetch([offer.artifact], metered)
        return files[0] if files else None

    def _patched(self, chain: list[Patch], offer: Offer, metered: bool) -> bytes | None:
        base = next(held for held in self._slots.held if held.version == chain[0].from_version)
        if (content := self._slots.read(base)) is None:
            raise SyncError("the model to patch is damaged")
        if (patches := self._fetch(chain, metered)) is None:
            return None
        try:
            for patch in patches:
                content = bsdiff4.patch(content, patch)
        except ValueError as error:
            raise Damaged(f"a patch does not apply: {error}") from error
        return _checked(content, offer.artifact)

    def _fetch(self, files: Sequence[File], metered: bool) -> list[bytes] | None:
        """None if the cellular budget does not cover what is still missing."""
        paths = [self._slots.folder / f"{file.sha256}.part" for file in files]
        for abandoned in set(self._slots.folder.glob("*.part")) - set(paths):
            abandoned.unlink()
        before = _size(paths)
        if metered and not self._policy.may_download(offers.size_of(files) - before, self._balance()):
            return None
        try:
            for file, path in zip(files, paths, strict=True):
                self._client.download(file, path)
        finally:
            if metered:
                self._state.set(budget=[self._balance() - (_size(paths) - before), self._client.now().isoformat()])
        try:
            return [_checked(path.read_bytes(), file) for file, path in zip(files, paths, strict=True)]
        except Damaged:
            for path in paths:
                path.unlink()
            raise

    def _balance(self) -> float:
        now = self._client.now()
        self._state.set(budget=self._state.get("budget", [self._policy.cellular_budget, now.isoformat()]))
        balance, since = self._state.get("budget")
        return self._policy.saved_up(balance, now - datetime.fromisoformat(since))


def _size(paths: Sequence[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.exists())


def _checked(content: bytes, file: File) -> bytes:
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise Damaged(f"the checksum of {file.url} is not the one in the manifest")
    return content
