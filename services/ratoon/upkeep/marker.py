"""The file that marks a folder as a backup, and says of which projects."""

from collections.abc import Sequence
from pathlib import Path

from ratoon.errors import Conflict, Invalid
from ratoon.tables import Project

NAME = "ratoon-backup"


def claim(folder: Path, live: Sequence[Project]) -> None:
    """Lists these projects in it. A scheduled backup of the wrong stores, or of emptied ones, is refused."""
    if not live:
        raise Invalid("these stores hold no project to back up; is RATOON_HOME or RATOON_DATABASE_URL right?")
    lines = {_line(project) for project in live}
    if others := set((folder / NAME).read_text().splitlines()) - lines:
        name = min(others).split()[0]
        raise Conflict(f"{folder} is a backup of other stores, with the project {name!r}; give a new folder")
    (folder / NAME).write_text("\n".join(sorted(lines)))


def lists(folder: Path, project: Project) -> bool:
    """Whether the folder can be reached, and is a backup of this project."""
    try:
        return _line(project) in (folder / NAME).read_text(errors="replace").splitlines()
    except OSError:
        return False


def _line(project: Project) -> str:
    return f"{project.name} {project.created_at.isoformat()}"
