"""The little that a device has to remember: its id, token, pinned key and budget.

It is kept twice, each copy with a checksum, so that neither a power cut nor one damaged file loses it.
"""

import json
import threading
from pathlib import Path
from typing import Any

from ratoon_edge.durable import read_sealed, write_sealed


class State:
    def __init__(self, folder: Path) -> None:
        self._paths = (folder / "state", folder / "state.copy")
        self._lock = threading.Lock()
        first, second = (read_sealed(path) for path in self._paths)
        self._values: dict[str, Any] = json.loads(first or second or b"{}")
        if first != second:
            self._save(self._values)

    def get(self, name: str, default: Any = None) -> Any:
        return self._values.get(name, default)

    def set(self, **values: object) -> None:
        with self._lock:
            if (changed := self._values | values) != self._values:
                self._save(changed)
                self._values = changed

    def _save(self, values: dict[str, Any]) -> None:
        for path in self._paths:
            write_sealed(path, json.dumps(values).encode())
