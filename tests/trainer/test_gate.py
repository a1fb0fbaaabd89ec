import numpy as np
import pytest

from ratoon.settings import Settings
from ratoon_trainer.gate import Evidence, judge


def right(count, photos=200):
    return np.arange(photos) < count


def verdict(candidate, releases, truth=None, established=0, **settings):
    truth = np.arange(len(candidate)) % 4 if truth is None else truth
    return judge(Evidence(truth, right(established, len(truth)), candidate, releases), Settings(**settings))


@pytest.mark.parametrize(("count", "passed"), [(181, True), (178, True), (177, False)])
def test_a_candidate_may_be_one_point_below(count, passed):
    assert verdict(right(count), {1: right(180)}).passed == passed


def test_small_losses_cannot_add_up_because_the_bar_is_the_best_release():
    refused = verdict(right(177), {1: right(180), 2: right(178)})
    assert (refused.passed, refused.best_version, refused.incumbent_top1) == (False, 1, 0.89)
    assert refused.reasons == ["top-1 is 88.5% against version 1's 90.0%, and may be 1.0% lower"]


@pytest.mark.parametrize(("count", "passed"), [(170, True), (169, False)])
def test_the_papers_rule_is_to_meet_the_incumbent(count, passed):
    assert verdict(right(count), {1: right(180), 2: right(170)}, gate_rule="meets_incumbent").passed == passed


# Guessing among four classes gets 65 of 200 right with probability 0.0103, and 66 with 0.0068.
@pytest.mark.parametrize(("count", "passed"), [(0, False), (50, False), (65, False), (66, True)])
def test_a_first_release_has_to_beat_chance_clearly(count, passed):
    assert verdict(right(count), {}).passed == passed


def test_naming_the_commonest_class_every_time_is_chance():
    assert not verdict(right(180), {}, truth=(~right(180)).astype(int)).passed


def test_winning_on_new_holdout_photos_does_not_excuse_losing_the_established_ones():
    refused = verdict(~right(40), {1: right(40)}, established=40)
    assert refused.top1 > refused.incumbent_top1
    assert refused.reasons == ["of 40 holdout photos verified before version 1, it loses 40 and gains 0"]
