"""The statement of what devices should run. One serves every device, so it can be cached."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from ratoon.tables import Patch, Project, Release

# How long devices wait for a new release's patches, before they fetch the whole file.
PATCH_WAIT = timedelta(hours=1)
# Patches into this many releases before the one on offer are listed, for devices further behind to chain.
CHAIN = 6


def render(project: Project, releases: Mapping[int, Release], patches: Sequence[Patch], now: datetime) -> bytes:
    document: dict[str, object] = {
        "project": project.name,
        "sequence": project.sequence,
        "issued_at": _time(now),
        "expires_at": _time(project.expires_at or now),
        "version": 0,
        "artifact": None,
        "patches": [],
    }
    if project.stable_version:
        document |= _offer(project.stable_version, releases, patches)
    else:
        document["detail"] = "this project has no model yet"
    if rollout := project.rollout:
        stage = {"percent": rollout.percent, "salt": f"{project.name}:{rollout.version}", "paused": rollout.paused}
        document["rollout"] = _offer(rollout.version, releases, patches) | stage
    return json.dumps(document | {"rotations": project.rotations}, indent=1).encode()


def _offer(version: int, releases: Mapping[int, Release], patches: Sequence[Patch]) -> dict[str, object]:
    release = releases[version]
    ancestors = [release]
    while len(ancestors) <= CHAIN and ancestors[-1].parent:
        ancestors.append(releases[ancestors[-1].parent])
    links = {(one.parent, one.version) for one in ancestors}
    useful = [one for one in patches if one.to_version == version or (one.from_version, one.to_version) in links]
    offer: dict[str, object] = {
        "version": version,
        "released_at": _time(release.created_at),
        "artifact": {"url": f"artifacts/{release.sha256}.tflite", "sha256": release.sha256, "size": release.size},
        "patches": [
            {
                "from_version": patch.from_version,
                "to_version": patch.to_version,
                "url": f"patches/{patch.sha256}.bsdiff",
                "sha256": patch.sha256,
                "size": patch.size,
            }
            for patch in sorted(useful, key=lambda one: (-one.to_version, -one.from_version))
        ],
    }
    return offer if release.patched else offer | {"patches_due": _time(release.created_at + PATCH_WAIT)}


def _time(instant: datetime) -> str:
    return instant.isoformat(timespec="seconds")
