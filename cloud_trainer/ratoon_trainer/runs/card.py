"""A release's model card, as the JSON that is stored with it."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ratoon.licences import UNSTATED
from ratoon.tables import Split
from ratoon.taxa import Class
from ratoon_edge.model import Model
from ratoon_trainer.card import performance
from ratoon_trainer.runs.snapshot import Snapshot
from ratoon_trainer.scoring import Answers


def of_release(
    data: Snapshot,
    artifact: bytes,
    answers: Answers | None,
    network: Mapping[str, Any] | None,
    new: Sequence[Class] = (),
) -> bytes:
    """`answers` are for the holdout, if there is one. An adopted model has no `network`, and may bring `new` taxa."""
    description, holdout = Model(artifact).description, data.in_split(Split.HOLDOUT)
    taxa = data.taxa | {taxon.id: taxon for taxon in new}
    sizes = Counter(row.taxon for row in data.in_split(Split.TRAIN))
    credits = Counter((row.creator, row.licence or UNSTATED) for row in data.rows)
    card = {
        "project": data.project,
        "adopted": network is None,
        "input": description["inputs"][0],
        "classes": len(description["taxa"]),
        "toxic_classes": sum(taxon["toxicity"] == "toxic" for taxon in description["taxa"]),
        "photos": {split.value: len(data.in_split(split)) for split in Split},
        "field_photos": sum(row.contributor is not None for row in data.rows),
        "credits": [{"creator": who, "licence": licence, "photos": n} for (who, licence), n in credits.most_common()],
        "holdout": answers and performance(answers, np.array([row.taxon for row in holdout]), taxa, sizes),
        "thresholds": description["thresholds"],
        "network": network,
        "settings": data.settings.model_dump(),
    }
    return json.dumps(card).encode()
