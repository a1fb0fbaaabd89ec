import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.covariance import shrunk_covariance
from sklearn.metrics.pairwise import cosine_similarity

from ratoon_trainer.candidate import Head
from ratoon_trainer.classifying import lda
from ratoon_trainer.classifying.scaling import calibrate


def data(seed, photos=120, classes=4, width=6, noise=1.0):
    rng = np.random.default_rng(seed)
    targets = np.arange(photos) % classes
    return 3 + rng.normal(size=(classes, width))[targets] + noise * rng.normal(size=(photos, width)), targets


def gathered(*batches, classes=4, width=6):
    statistics = lda.Statistics.empty(width).with_classes(classes)
    for batch in batches:
        statistics.add(*batch)
        statistics = lda.Statistics.unpack(statistics.pack())
    return statistics


def assert_same_head(first, second):
    np.testing.assert_allclose(lda.solve(first).weight, lda.solve(second).weight, atol=1e-8)


@given(st.integers(0, 1000), st.integers(1, 9))
def test_any_order_and_batching_equals_one_fit(seed, batches):
    features, targets = data(seed)
    parts = np.array_split(np.random.default_rng(seed).permutation(len(targets)), batches)
    assert_same_head(gathered(*((features[part], targets[part]) for part in parts)), gathered((features, targets)))


@given(st.integers(0, 1000), st.integers(3, 119))
def test_taking_photos_out_equals_never_having_had_them(seed, kept):
    features, targets = data(seed)
    kept = max(kept, 12)
    withdrawn = gathered((features, targets), (features[kept:], targets[kept:], -1))
    assert_same_head(withdrawn, gathered((features[:kept], targets[:kept])))


def test_logits_are_cosines_under_the_shrunk_covariance():
    features, targets = data(0)
    means = np.stack([features[targets == one].mean(axis=0) for one in range(4)])
    covariance = shrunk_covariance(np.cov((features - means[targets]).T, bias=True), lda.SHRINKAGE)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance)).T
    expected = cosine_similarity(features @ whiten, means @ whiten) * np.linalg.norm(features @ whiten, axis=1)[:, None]
    logits = features @ lda.solve(gathered((features, targets))).weight.T
    np.testing.assert_allclose(logits - logits[:, :1], expected - expected[:, :1], atol=1e-4)


def test_scores_are_scaled_to_how_often_they_are_right():
    features, targets = data(1, photos=4200, width=100, noise=5.0)
    weight = lda.solve(gathered((features[:200], targets[:200]), width=100)).weight
    head = calibrate(Head(weight, np.zeros(4)), features[200:1200], targets[200:1200])
    odds = np.exp(head.outputs(features[1200:]))
    confidence = (odds.max(axis=1) / odds.sum(axis=1)).mean()
    assert abs(confidence - (odds.argmax(axis=1) == targets[1200:]).mean()) < 0.04
