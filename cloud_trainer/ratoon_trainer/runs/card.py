"""A release's model card, as the JSON that is stored with it."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from ratoon.licences import UNSTATED
from ratoon.tables import Split
from ratoon_edge.model import description_of
from ratoon_trainer.runs.snapshot import Snapshot


def of_release(
    data: Snapshot, artifact: bytes, performance: Mapping[str, Any] | None, network: Mapping[str, Any] | None
) -> bytes:
    """`performance` is on the holdout, if there is one. An adopted model has no `network`."""
    description = description_of(artifact)
    taxa = description.get("taxa", [])
    credits = Counter((row.creator, row.licence or UNSTATED) for row in data.rows)
    card = {
        "project": data.project,
        "adopted": network is None,
        "inputs": description["inputs"],
        "classes": len(taxa),
        "toxic_classes": sum(taxon["toxicity"] == "toxic" for taxon in taxa),
        "photos": {split.value: len(data.in_split(split)) for split in Split},
        "field_photos": sum(row.contributor is not None for row in data.rows),
        "credits": [{"creator": who, "licence": licence, "photos": n} for (who, licence), n in credits.most_common()],
        "holdout": performance,
        "thresholds": description.get("thresholds", {}),
        "network": network,
        "settings": data.settings.model_dump(),
    }
    return json.dumps(card).encode()
