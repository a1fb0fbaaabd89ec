"""Holds both gates to their rates, on a few of the benchmark's seeded chains of simulated releases."""

import pytest

from benchmarks.gate import CORRELATIONS, COUNT_CORRELATIONS, SIZES, SimulatedClasses, SimulatedCounts, drift, refused

# Models that differ as much as a new encoder makes them are the harder case.
CLASSES, COUNTS = CORRELATIONS["new encoders"], COUNT_CORRELATIONS["new encoders"]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("world", "correlation"), [(SimulatedClasses, CLASSES), (SimulatedCounts, COUNTS)])
def test_under_one_good_candidate_in_twenty_is_refused(world, correlation, size):
    assert refused(world, size, correlation, runs=30, chains=15) < 0.05


@pytest.mark.parametrize(("size", "loss"), [(30, 0.4), (150, 0.15), (1000, 0.06)])
def test_a_clearly_worse_classifier_is_refused(size, loss):
    assert refused(SimulatedClasses, size, CLASSES, -loss, runs=1, chains=30) >= 0.9


@pytest.mark.parametrize(("size", "rise"), [(30, 5), (150, 1.5), (1000, 0.5)])
def test_a_clearly_worse_counter_is_refused(size, rise):
    assert refused(SimulatedCounts, size, COUNTS, rise, runs=1, chains=30) >= 0.9


# Unchecked, eighty losses of half a point would come to forty points.
@pytest.mark.parametrize(("size", "most"), [(30, 0.3), (150, 0.1), (1000, 0.04)])
def test_small_losses_add_up_only_to_what_the_holdout_cannot_show(size, most):
    assert -drift(SimulatedClasses, size, CORRELATIONS["refits"], runs=80, chains=3) < most
