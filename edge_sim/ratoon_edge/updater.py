"""Keeps a working model on the device.

A download is checked and run before one rename installs it, so a crash at any point leaves the old model
in place. The file names hold all the state: `<install number>-v<version>-<sha256>.tflite`.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ratoon_edge.client import Client, Offer
from ratoon_edge.durable import make_folder, move_durably
from ratoon_edge.errors import ModelError, SyncError
from ratoon_edge.model import Model


@dataclass(frozen=True)
class Installed:
    version: int
    sha256: str
    path: Path
    model: Model


class Updater:
    def __init__(self, folder: Path, client: Client) -> None:
        make_folder(folder)
        self._folder = folder
        self._client = client
        self._unusable = ""
        self.current = self._newest_working()

    @property
    def version(self) -> int:
        return self.current.version if self.current else 0

    def update(self) -> bool:
        """Polls the manifest, and says whether a model was installed."""
        offer = self._client.poll(self.version)
        if offer is None or offer.sha256 == self._unusable:
            return False
        if self.current and (offer.version, offer.sha256) == (self.current.version, self.current.sha256):
            return False
        self._install(offer)
        return True

    def _install(self, offer: Offer) -> None:
        partial = self._folder / f"{offer.sha256}.part"
        if self.current and self.current.sha256 == offer.sha256:
            partial.write_bytes(self.current.path.read_bytes())
        self._client.download(offer, partial)
        if partial.stat().st_size < offer.size:
            raise SyncError(f"the download of version {offer.version} ended early")
        try:
            model = _load(partial, offer.sha256)
        except (SyncError, ModelError) as error:
            partial.unlink()
            if isinstance(error, ModelError):
                # The bytes were right, so fetching them again would only spend the user's data.
                self._unusable = offer.sha256
            raise
        number = max((int(path.name[:8]) for path in self._models()), default=0) + 1
        path = self._folder / f"{number:08d}-v{offer.version}-{offer.sha256}.tflite"
        move_durably(partial, path)
        keep = {path, self.current.path if self.current else path}
        self.current = Installed(offer.version, offer.sha256, path, model)
        for old in {*self._models(), *self._folder.glob("*.part")} - keep:
            old.unlink()

    def _models(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]" * 8 + "-v*-*.tflite"), reverse=True)

    def _newest_working(self) -> Installed | None:
        for path in self._models():
            version, sha256 = path.stem.partition("-v")[2].rsplit("-", 1)
            try:
                return Installed(int(version), sha256, path, _load(path, sha256))
            except (SyncError, ModelError, OSError):
                continue
        return None


def _load(path: Path, sha256: str) -> Model:
    artifact = path.read_bytes()
    if hashlib.sha256(artifact).hexdigest() != sha256:
        raise SyncError("the model's checksum is not the one in the manifest")
    model = Model(artifact)
    scores = model.probabilities(np.full((model.height, model.width, 3), 128, np.uint8))
    if not np.isclose(scores.sum(), 1.0, atol=0.02):
        raise ModelError("the model does not give probabilities on this device")
    return model
