"""A release's model card, as data and as Markdown."""

import json
import re
from pathlib import Path
from typing import Any

import jinja2

from ratoon.stores import Stores
from ratoon.tables import Release


def read(stores: Stores, project: str, release: Release) -> dict[str, Any]:
    stored = json.loads(stores.models(project).get(release.card))
    own = {"version": release.version, "sha256": release.sha256, "size": release.size}
    return {**own, "released_at": release.created_at.isoformat(), **stored}


def markdown(card: dict[str, Any]) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, trim_blocks=True, undefined=jinja2.StrictUndefined)
    pages.filters |= {"text": _as_text, "percent": "{:.1%}".format}
    return pages.get_template("model_card.md").render(card)


def _as_text(value: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~!#$])", r"\\\1", str(value))
