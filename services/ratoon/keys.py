"""The keys that sign manifests: one file for each, which only the publishing side reads."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from joserfc import jws
from joserfc.errors import JoseError
from joserfc.jwk import ECKey

from ratoon.config import Config
from ratoon.errors import Unavailable
from ratoon.tables import Project
from ratoon_edge.durable import write_durably
from ratoon_edge.trust import ALGORITHM, ROTATION


def is_here(config: Config, project: Project) -> bool:
    """Whether a command may sign. It makes no first key on a machine that may not be the worker's."""
    if project.public_key:
        return _path(config, project).exists()
    return config.database_url is None or config.keys_dir is not None


def sign(config: Config, project: Project, kind: str, payload: bytes) -> str:
    """Gives the project its first key if it has none. The caller holds the project's lock."""
    if project.public_key is None:
        _install(config, project, ECKey.generate_key("P-256", auto_kid=True))
    try:
        key = ECKey.import_key(_path(config, project).read_bytes())
    except FileNotFoundError as error:
        raise Unavailable(
            f"the signing key of {project.name} is not at {error.filename}; workers and the sweep have to share"
            " RATOON_KEYS_DIR. If the key is lost, see `ratoon key rotate --help`"
        ) from error
    return jws.serialize_compact({"alg": ALGORITHM, "typ": kind, "kid": key.thumbprint()}, payload, key)


def rotate(config: Config, project: Project, *, lost: bool = False) -> Path | None:
    """The old key vouches for the new one. Returns the old key's file, to delete once the change has committed."""
    new = ECKey.generate_key("P-256", auto_kid=True)
    statement = json.dumps({"project": project.name, "key": new.as_dict(private=False)}).encode()
    project.rotations = [] if lost else [*project.rotations, sign(config, project, ROTATION, statement)]
    old = _path(config, project) if project.public_key else None
    _install(config, project, new)
    return old


def is_whole(config: Config, name: str, public_key: Mapping[str, Any]) -> bool:
    """Whether the keys folder has the private half of this public key, undamaged."""
    try:
        key = ECKey.import_key(_file(config, name, public_key).read_bytes())
    except (FileNotFoundError, ValueError, JoseError):
        return False
    return key.is_private and key.thumbprint() == public_key["kid"]


def copy(project: Project, source: Config, target: Config) -> bool:
    """False if the project has a key, and neither side has its file whole. A damaged file replaces no other."""
    if not project.public_key:
        return True
    if is_whole(source, project.name, project.public_key):
        write_durably(_path(target, project), _path(source, project).read_bytes())
    return is_whole(target, project.name, project.public_key)


def _install(config: Config, project: Project, key: ECKey) -> None:
    project.public_key = dict(key.as_dict(private=False))
    write_durably(_path(config, project), key.as_pem(private=True))


def _path(config: Config, project: Project) -> Path:
    assert project.public_key
    return _file(config, project.name, project.public_key)


def _file(config: Config, name: str, public_key: Mapping[str, Any]) -> Path:
    return config.keys_folder() / f"{name}.{public_key['kid']}.pem"
