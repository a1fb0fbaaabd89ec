import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratoon import tiers
from ratoon.consensus import Vote, conclude

START = datetime(2026, 1, 1, tzinfo=UTC)
AGREED = tiers.Facts(True, 1, echoed=False, suggested=1, novel=False, references=9, trust=0.8, guarded=False)


def votes(text, hours=1):
    """`a1 b-`: reviewer a says taxon 1, and then b rejects."""
    words = enumerate(text.split())
    return [
        Vote(ord(who), None if what == "-" else int(what), START + timedelta(hours=hours * n))
        for n, (who, what) in words
    ]


@pytest.mark.parametrize(
    ("text", "conclusion"),
    [
        ("a1", "second_opinion"),
        ("a1 a1", "second_opinion"),
        ("a1 b1", "settled"),
        ("a-", "settled"),
        ("a1 b2", "disputed"),
        ("a1 b-", "disputed"),
        ("a1 b2 c3", "disputed"),
        ("a1 b2 c2", "settled"),
        ("a1 b2 a2", "settled"),
        ("a1 b1 c2", "disputed"),
        ("a1 b1 c2 d1", "settled"),
    ],
)
def test_consensus_of_two(text, conclusion):
    assert conclude(votes(text), 2, solo=False) == conclusion


@pytest.mark.parametrize(
    ("hours", "solo", "conclusion"), [(24, True, "settled"), (5, True, "second_opinion"), (24, False, "second_opinion")]
)
def test_one_curator_counts_twice_only_if_allowed_and_on_a_later_day(hours, solo, conclusion):
    assert conclude(votes("a1 a1", hours), 2, solo) == conclusion


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("12-")), min_size=1, max_size=8), st.integers(2, 3))
def test_no_label_is_settled_without_that_many_different_experts(cast, needed):
    if conclude(votes(" ".join(map("".join, cast))), needed, solo=False) == "settled" and cast[-1][1] != "-":
        assert list(dict(cast).values()).count(cast[-1][1]) >= needed


@pytest.mark.parametrize(
    ("change", "objection"),
    [
        ({}, None),
        ({"guarded": True}, "guarded"),
        ({"suggested": 2}, "disagreement"),
        ({"suggested": None}, "no_suggestion"),
        ({"taxon": None}, "new_label"),
        ({"echoed": True}, "echoed"),
        ({"trust": 0.4}, "untrusted"),
        ({"on_probation": True}, "probation"),
        ({"references": 4}, "rare"),
        ({"novel": True}, "novel"),
    ],
)
def test_any_one_objection_sends_an_upload_to_an_expert(change, objection):
    assert tiers.objection(replace(AGREED, **change)) == objection


def test_trust_is_earned_from_experts_alone_and_lost_by_errors():
    assert tiers.trust(0, 0, 1000) == 0
    assert tiers.trust(2, 0, 0) < tiers.MIN_TRUST < tiers.trust(5, 0, 0)
    assert tiers.trust(5, 3, 0) < tiers.MIN_TRUST


@given(st.integers(0, 300), st.integers(0, 300), st.integers(0, 3000))
def test_an_error_never_raises_trust(right, wrong, accepted):
    assert tiers.trust(right, wrong + 1, accepted) <= tiers.trust(right, wrong, accepted) + 1e-12


@given(st.integers(0, 2000), st.floats(0.005, 1))
def test_a_thinner_record_is_allowed_less_and_audited_more(streak, share):
    thin, thick = tiers.allowance(streak), tiers.allowance(streak + 1)
    assert thin <= thick <= min(streak, 100)
    assert share <= tiers.audit_chance(thick, share) <= tiers.audit_chance(thin, share) <= 1


def is_on(draws):
    return tiers.threshold(tiers.evidence(draws)) is not None


def test_the_proof_takes_509_clean_draws_and_one_error_undoes_it():
    assert [is_on([(0.9, True)] * count) for count in (508, 509)] == [False, True]
    assert not is_on([(0.9, True)] * 5000 + [(0.9, False)])
    assert not is_on([(0.99, True)] * 600 + [(0.6, False)])
    assert not is_on([(0.9, None)] + [(0.9, True)] * 600)
    assert not is_on([(0.9, True)] * 600 + [(0.9, None), (0.9, False)])


def test_errors_below_a_threshold_do_not_count_against_it():
    assert tiers.threshold(tiers.evidence([(0.6, False), (0.99, True)] * 600)) == 0.8


def test_at_one_percent_error_it_seldom_switches_on_however_often_it_looks():
    def ever_on(seed):
        rng = random.Random(seed)
        draws = [(0.99, rng.random() >= 0.01) for _ in range(3000)]
        # The proof only peaks just before an error, so looking there is looking always.
        return any(is_on(draws[:end]) for end in range(509, 3001) if end == 3000 or not draws[end][1])

    assert sum(map(ever_on, range(100))) <= 5


@given(st.sampled_from([*tiers.USEFULNESS, "other"]), st.floats(0, 1), st.booleans())
def test_no_photo_gets_more_than_a_weeks_head_start(reason, confidence, is_drawn):
    assert 0 <= tiers.head_start(reason, confidence, is_drawn) <= 7 * 86400
