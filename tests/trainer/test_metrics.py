import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, top_k_accuracy_score

from ratoon_trainer import metrics


def test_forgetting_by_hand():
    # With K = 2 the first increment changes nothing: the losses are 0, 0.1, 0.1 and -0.3.
    assert metrics.forgetting(0.5, [0.5, 0.4, 0.4, 0.8]) == pytest.approx((-0.025, -0.3))


@pytest.mark.parametrize(
    ("seeds", "interval"),
    [
        ([-10.66, -8.93, -10.81], (-12.73, -7.54)),
        ([-3.67, -5.13, -3.09], (-6.57, -1.35)),
        ([-11.64, -7.99, -10.66], (-14.79, -5.40)),
    ],
)
def test_intervals_reproduce_the_papers_from_its_table_6(seeds, interval):
    assert metrics.t_interval(seeds) == pytest.approx(interval, abs=0.005)


def test_one_seed_has_no_interval():
    assert metrics.t_interval([0.5]) is None


@given(st.integers(0, 10_000))
def test_accuracy_agrees_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(12, size=40)
    scores = rng.normal(size=(40, 15)) + 2 * np.eye(15)[truth]
    found = metrics.accuracy(np.argsort(-scores)[:, :10], truth)
    expected = [top_k_accuracy_score(truth, scores, k=k, labels=range(15)) for k in (1, 5, 10)]
    expected += [f1_score(truth, scores.argmax(axis=1), average=how) for how in ("macro", "weighted")]
    assert list(vars(found).values()) == pytest.approx(expected)
