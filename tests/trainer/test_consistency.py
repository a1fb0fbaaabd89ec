"""The checks of single classes, on answers that are written out by hand."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratoon_trainer.classifying.consistency import Comparison, examine
from ratoon_trainer.classifying.gate import Evidence
from ratoon_trainer.runs import history, lineage
from ratoon_trainer.runs.snapshot import Row
from ratoon_trainer.scoring import Answers

MINT, BASIL, SAGE, NEW = range(4)
NAMES = dict(enumerate(["mint", "basil", "sage", "a new class"]))


def answers(*ranks):
    return Answers(np.stack(ranks, axis=1), np.ones(len(ranks[0])), np.zeros(len(ranks[0]), bool))


def found(*groups, is_incumbent=True, relabelled=None):
    """Each group is how many photos, of which kinds, their label, the release's answer and the candidate's."""
    sizes, kinds, *columns = zip(*groups, strict=True)
    truth, theirs, ours = (np.repeat(column, sizes) for column in columns)
    masks = {
        name: np.repeat([name in kind for kind in kinds], sizes) for name in ("earlier", "later", "unseen", "confirmed")
    }
    comparison = Comparison(
        7, is_incumbent, range(3), truth, answers(ours, truth), answers(theirs), relabelled=relabelled or {}, **masks
    )
    return [(finding.check, finding.outcome, set(finding.taxa)) for finding in examine(comparison, NAMES)]


def remembered(*taxa):
    return [(12, "earlier", taxon, taxon, taxon) for taxon in taxa]


@pytest.mark.parametrize(
    ("lost_to", "is_lost"),
    [
        ({BASIL: 10}, False),
        ({BASIL: 11}, True),
        ({BASIL: 8, SAGE: 7}, False),
        ({BASIL: 8, SAGE: 8}, True),
        ({NEW: 15}, False),
        ({NEW: 16}, True),
    ],
)
def test_a_class_is_lost_when_one_other_takes_most_of_it_or_nearly_all_of_it_goes(lost_to, is_lost):
    lost = [(photos, "earlier", MINT, MINT, taxon) for taxon, photos in lost_to.items()]
    kept = (20 - sum(lost_to.values()), "earlier", MINT, MINT, MINT)
    assert [check for check, _, _ in found(*lost, kept)] == (["earlier"] if is_lost else [])


def test_an_older_release_counts_a_class_as_lost_only_with_labels_to_blame():
    lost = (20, "earlier", MINT, MINT, BASIL)
    assert found(lost, is_incumbent=False) == []
    assert found(lost, (20, "later", BASIL, MINT, BASIL), is_incumbent=False) == [("earlier", "failed", {MINT, BASIL})]


def test_a_swap_is_found_though_the_candidate_remembers_every_training_photo():
    swapped = [(4, "later", MINT, BASIL, MINT), (4, "later", BASIL, MINT, BASIL)]
    assert found(*remembered(MINT, BASIL), *swapped) == [("labels", "failed", {MINT, BASIL})]
    assert found(*swapped) == [("labels", "held", {MINT, BASIL})]


def test_labels_that_are_shifted_along_three_classes_are_found():
    shifted = [(5, "later", taxon, (taxon + 1) % 3, taxon) for taxon in range(3)]
    assert found(*remembered(MINT, BASIL, SAGE), *shifted) == [("labels", "failed", {MINT, BASIL, SAGE})]


def test_two_species_that_a_release_cannot_tell_apart_are_no_swap():
    mixed = [(12, "later", MINT, BASIL, MINT), (12, "later", BASIL, MINT, BASIL)]
    right = [(8, "later", taxon, taxon, taxon) for taxon in (MINT, BASIL)]
    assert found(*remembered(MINT, BASIL), *mixed, *right) == []


@pytest.mark.parametrize(
    ("kind", "basil_before", "taken", "expected"),
    [
        ("later", BASIL, 2, [("labels", "failed", {MINT, BASIL})]),
        pytest.param("later", BASIL, 1, [], id="photos of a new kind that harm nothing"),
        pytest.param("later", MINT, 2, [], id="the release never knew basil well"),
        pytest.param("later confirmed", BASIL, 2, [], id="a curator has looked again"),
    ],
)
def test_one_class_filed_under_another_is_found_where_it_does_harm(kind, basil_before, taken, expected):
    basil = [(6, "earlier unseen", BASIL, basil_before, BASIL), (20, kind, BASIL, MINT, BASIL)]
    mint = [(taken, "earlier unseen", MINT, MINT, BASIL), (6 - taken, "earlier unseen", MINT, MINT, MINT)]
    assert found(*remembered(MINT, BASIL), *basil, *mint) == expected


@pytest.mark.parametrize(("there", "back", "is_held"), [(16, 16, True), (15, 15, False), (30, 0, False)])
def test_relabelling_is_held_only_where_classes_trade_most_of_their_photos(there, back, is_held):
    changes = {(MINT, BASIL): there, (MINT, MINT): 30 - there, (BASIL, MINT): back, (BASIL, BASIL): 30 - back}
    assert found(*remembered(SAGE), relabelled=changes) == ([("labels", "held", {MINT, BASIL})] if is_held else [])


@given(
    st.lists(st.tuples(st.integers(1, 30), st.sampled_from(["earlier", "later"]), *[st.integers(0, 2)] * 2), min_size=1)
)
def test_a_candidate_that_answers_as_the_release_does_has_lost_no_class(groups):
    assert all(check != "earlier" for check, _, _ in found(*[(*group, group[-1]) for group in groups]))


@pytest.mark.parametrize(("releases", "expected"), [(0, []), (1, [1]), (3, [3, 1]), (9, [9, 5, 1]), (40, [40, 36, 16])])
def test_the_gate_looks_back_to_three_releases_at_most(releases, expected):
    assert lineage.spaced(range(1, releases + 1)) == expected


def test_a_large_project_costs_a_bounded_sample_that_has_the_swapped_classes():
    numbers = np.arange(60_000)
    labels, is_fresh, is_holdout = numbers % 300, numbers >= 30_000, numbers // 300 % 5 == 0
    rows = [
        Row(n, str(n), str(n), n % 300, "holdout" if is_holdout[n] else "train", n, 0, None, False, None, None)
        for n in range(60_000)
    ]
    truth, established = labels[is_holdout], ~is_fresh[is_holdout]
    theirs = np.where(~established & np.isin(truth, (250, 251)), 501 - truth, truth)
    evidence = Evidence(
        truth, answers(truth), {1: answers(theirs)}, range(300), established, ~established, Counter(labels.tolist())
    )
    sampled = Counter(
        row.target for row in history.sample(rows, [history.Reference(1, 29_999, range(300), {})], evidence)
    )
    assert (sampled.total(), sampled[250], sampled[251]) == (880, 44, 44)
