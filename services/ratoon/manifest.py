"""The statement of what devices should run. It is written with a release, and served as it was written."""

import json

from ratoon.tables import Release


def render(project: str, release: Release | None) -> bytes:
    document: dict[str, object] = {"project": project, "version": 0, "artifact": None, "patches": []}
    if release is None:
        document["detail"] = "this project has no model yet"
    else:
        document["version"] = release.version
        document["released_at"] = release.created_at.isoformat(timespec="seconds")
        document["artifact"] = {
            "url": f"artifacts/{release.sha256}.tflite",
            "sha256": release.sha256,
            "size": release.size,
        }
    return json.dumps(document, indent=2).encode()
