import numpy as np
import pytest

from ratoon.settings import Settings
from ratoon_trainer.classifying.gate import Evidence, judge
from ratoon_trainer.scoring import Answers

PHOTOS = 200
TRUTH = np.arange(PHOTOS) % 4


def first(count):
    return np.arange(PHOTOS) < count


def answers(right, truth=TRUTH, instead=None, confidence=0.9, warned=False):
    """Where it is wrong it names the next class, or `instead`, and has the truth second."""
    wrong = (truth + 1) % 4 if instead is None else np.full(PHOTOS, instead)
    ranked = np.stack([np.where(right, truth, wrong), np.where(right, wrong, truth)], axis=1)
    return Answers(ranked, np.full(PHOTOS, confidence), np.full(PHOTOS, warned))


def verdict(candidate, releases, settings=None, **given):
    evidence = {"truth": TRUTH, "known": range(4), "established": first(0), "field": first(0), "sizes": {0: 1}}
    evidence |= given
    ours, *theirs = (
        one if isinstance(one, Answers) else answers(one, evidence["truth"]) for one in (candidate, *releases)
    )
    return judge(Evidence(candidate=ours, releases=dict(enumerate(theirs, 1)), **evidence), Settings(**settings or {}))


def outcomes(verdict):
    return {check.name: check.outcome for check in verdict.checks}


# Two photos are the tolerance, and two standard errors of seven lost photos are 5.3 more.
@pytest.mark.parametrize(("count", "passed"), [(181, True), (177, True), (173, True), (172, False)])
def test_a_candidate_may_be_one_point_below_and_what_chance_explains(count, passed):
    assert verdict(first(count), [first(180)]).passed == passed


@pytest.mark.parametrize(("lost", "passed"), [(1, True), (2, True), (3, True), (5, False)])
def test_a_few_photos_of_a_small_holdout_do_not_refuse_a_candidate(lost, passed):
    truth = TRUTH[:30]
    ours, theirs = (
        Answers(answers(right).ranked[:30], np.ones(30), np.zeros(30, bool)) for right in (~first(lost), first(30))
    )
    evidence = Evidence(truth, ours, {1: theirs}, range(4), np.ones(30, bool), np.ones(30, bool), {0: 1})
    assert judge(evidence, Settings()).passed == passed


def test_small_losses_cannot_add_up_because_the_bar_is_the_best_release():
    refused = verdict(first(172), [first(180), first(173)])
    assert (refused.passed, refused.best_version, refused.incumbent_top1) == (False, 1, 0.865)
    assert refused.reasons == ["top-1 is 86.0% against version 1's 90.0%, and may be 3.8% lower on 200 photos"]
    assert (refused.newly_wrong, refused.top5) == (1 / 200, 1)


def test_the_best_of_many_releases_is_allowed_its_luck():
    assert verdict(first(171), [first(180), first(175)], best_picked_from=19).passed
    assert not verdict(first(171), [first(180), first(175)], best_picked_from=1).passed


def test_the_best_release_never_blocks_what_is_as_good_as_the_incumbent():
    assert verdict(first(160), [first(180), first(160)]).passed


@pytest.mark.parametrize(("count", "passed"), [(170, True), (169, False)])
def test_the_papers_rule_is_to_meet_the_incumbent(count, passed):
    assert verdict(first(count), [first(180), first(170)], {"gate_rule": "meets_incumbent"}).passed == passed


# Guessing among four classes gets 65 of 200 right with probability 0.0103, and 66 with 0.0068.
@pytest.mark.parametrize(("count", "passed"), [(0, False), (50, False), (65, False), (66, True)])
def test_a_first_release_has_to_beat_chance_clearly(count, passed):
    assert verdict(first(count), []).passed == passed


def test_naming_the_commonest_class_every_time_is_chance():
    assert not verdict(first(180), [], truth=(~first(180)).astype(int)).passed


def test_winning_on_new_holdout_photos_does_not_excuse_losing_the_established_ones():
    refused = verdict(~first(40), [first(40)], established=first(40))
    assert refused.top1 > refused.incumbent_top1
    assert refused.reasons == [
        "of 40 established holdout photos, it loses 40 that the incumbent gets right, and gains 0"
    ]


def test_established_photos_that_a_new_class_takes_are_left_to_top1():
    assert verdict(answers(~first(10), instead=9), [first(40)], established=first(40)).passed


# Five photos lost and none gained are the fewest that are two standard errors beyond a point.
@pytest.mark.parametrize(("lost", "outcome"), [(4, "passed"), (5, "failed")])
def test_a_significant_loss_on_field_photos_alone_is_refused(lost, outcome):
    found = verdict(~first(lost), [first(100)], field=first(50))
    assert (outcomes(found)["top1"], outcomes(found)["field"], found.passed) == ("passed", outcome, outcome == "passed")


def test_a_significant_loss_on_the_rarer_classes_is_refused():
    rare = TRUTH == 3
    found = verdict(~(rare & first(40)), [rare], sizes={0: 90, 1: 90, 2: 90, 3: 5})
    assert (outcomes(found)["top1"], outcomes(found)["rare"]) == ("passed", "failed")


def test_a_check_with_too_few_photos_is_untested_and_blocks_nothing():
    found = verdict(~first(20), [first(100)], field=first(29))
    assert outcomes(found) == {"top1": "passed"} | dict.fromkeys(("established", "rare", "field", "toxic"), "untested")
    assert found.passed


@pytest.mark.parametrize(
    ("how", "incumbent_right", "toxic", "held"),
    [
        ({}, True, [0], True),
        ({"confidence": 0.4}, True, [0], False),
        ({"warned": True}, True, [0], False),
        ({}, False, [0], False),
        ({}, True, [0, 1], False),
        ({}, True, [1], False),
    ],
)
def test_only_a_new_confident_unwarned_miss_of_a_toxic_species_holds(how, incumbent_right, toxic, held):
    found = verdict(answers(~first(1), **how), [~first(0 if incumbent_right else 1)], toxic=toxic)
    assert (found.held, found.passed) == (held, not held)


def test_a_candidate_may_not_drop_what_an_adopted_model_knows():
    assert "'yam'" in verdict(first(200), [first(100)], dropped=["yam"]).reasons[0]


@pytest.mark.parametrize(("lost", "passed"), [(4, True), (20, False)])
def test_a_candidate_may_not_win_on_new_classes_by_losing_the_old(lost, passed):
    is_old = TRUTH < 2
    ours = answers(~(is_old & first(2 * lost)), instead=3)
    found = verdict(ours, [is_old], known=[0, 1], added=[2, 3])
    assert (found.passed, found.top1 > found.incumbent_top1, outcomes(found)["top1"]) == (passed, True, "passed")
    assert (found.old_classes.top1, found.old_classes.incumbent_top1, found.new_classes.top1) == (1 - lost / 100, 1, 1)


def test_a_gross_loss_on_few_old_photos_is_refused_too():
    truth = np.where(first(12), 0, 2)
    assert outcomes(verdict(~first(4), [first(12)], truth=truth, known=[0, 1], added=[2, 3]))["old"] == "failed"
