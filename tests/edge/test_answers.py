import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratoon_edge.answers import Rules, Taxon, Thresholds

VECTORS = json.loads((Path(__file__).parents[2] / "docs/device-vectors.json").read_text())["answers"]
TAXA = [Taxon(**one) for one in VECTORS["taxa"] + VECTORS["other_toxic_taxa"]]
RULES = Rules(TAXA, VECTORS["leads"], Thresholds(**VECTORS["thresholds"]))


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["case"])
def test_the_published_cases(case):
    answer = asdict(RULES.answer([np.array(one, np.float32) for one in case["photos"]], case["locale"]))
    assert (answer["kind"], answer["name"]) == (case["kind"], case["name"])
    assert [one["label"] for one in answer["candidates"]] == case["candidates"]
    assert [[one["label"], one["look_alike"]] for one in answer["toxic_warnings"]] == case["toxic_warnings"]


@given(st.lists(st.lists(st.floats(-100, 10), min_size=6, max_size=6), min_size=1, max_size=5))
def test_a_toxic_species_that_any_photo_makes_plausible_is_warned_of(logits):
    photos = [(np.exp(one) / np.exp(one).sum()).astype(np.float32) for one in logits]
    answer = RULES.answer(photos)
    assert answer.candidates
    warned = {one.label for one in answer.toxic_warnings}
    assert "Solanum dulcamara" in warned or max(one[3] for one in photos) < 0.01
    assert "Conium maculatum" in warned or max(one[4] for one in photos) < 0.01
