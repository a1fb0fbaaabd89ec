"""The installed model, and the one before it.

One rename installs a model, so a crash at any point leaves a whole one in place. The file names hold all the
state: `<install number>-v<version>-<sha256>.tflite`.
"""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from ratoon_edge.durable import make_folder, write_durably

NAME = re.compile(r"(\d{8})-v(\d+)-([0-9a-f]{64})\.tflite")


@dataclass(frozen=True, order=True)
class Installed:
    number: int
    version: int
    sha256: str
    path: Path

    def read(self) -> bytes | None:
        """None if the file is damaged or gone."""
        try:
            content = self.path.read_bytes()
        except OSError:
            return None
        return content if hashlib.sha256(content).hexdigest() == self.sha256 else None


class Slots:
    def __init__(self, folder: Path) -> None:
        make_folder(folder)
        self.folder = folder
        # Newest first, and only those that are whole.
        self.held = [one for one in self._on_disk() if one.read()]

    @property
    def current(self) -> Installed | None:
        return self.held[0] if self.held else None

    def read(self, installed: Installed) -> bytes | None:
        """A file that turns out to be damaged is held no longer, so the next sync replaces it."""
        if (content := installed.read()) is None:
            self.held = [one for one in self.held if one != installed]
        return content

    def install(self, version: int, content: bytes) -> None:
        number, sha256 = (
            max((one.number for one in self._on_disk()), default=0) + 1,
            hashlib.sha256(content).hexdigest(),
        )
        path = self.folder / f"{number:08d}-v{version}-{sha256}.tflite"
        write_durably(path, content)
        self.held = [Installed(number, version, sha256, path), *self.held[:1]]
        for other in set(self.folder.iterdir()) - {one.path for one in self.held}:
            other.unlink()

    def _on_disk(self) -> list[Installed]:
        names = ((NAME.fullmatch(path.name), path) for path in self.folder.iterdir())
        return sorted((Installed(int(m[1]), int(m[2]), m[3], path) for m, path in names if m), reverse=True)
