import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.covariance import shrunk_covariance

from ratoon_trainer import lda
from ratoon_trainer.task import Classify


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
    for ours, theirs in zip(lda.solve(first), lda.solve(second), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-8)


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


def test_logits_are_mahalanobis_distances_under_the_shrunk_covariance():
    features, targets = data(0)
    means = np.stack([features[targets == one].mean(axis=0) for one in range(4)])
    precision = np.linalg.inv(shrunk_covariance(np.cov((features - means[targets]).T, bias=True), lda.SHRINKAGE))
    offsets = features[:, None] - means
    expected = -0.5 * np.einsum("ncd,de,nce->nc", offsets, precision, offsets)
    weight, bias = lda.solve(gathered((features, targets)))
    logits = features @ weight.T + bias
    np.testing.assert_allclose(logits - logits[:, :1], expected - expected[:, :1], atol=1e-4)


def test_scores_are_scaled_to_how_often_they_are_right():
    features, targets = data(1, photos=4200, width=100, noise=5.0)
    weight, bias = Classify().solve(
        gathered((features[:200], targets[:200]), width=100), features[200:1200], targets[200:1200]
    )
    odds = np.exp(features[1200:] @ weight.T + bias)
    confidence = (odds.max(axis=1) / odds.sum(axis=1)).mean()
    assert abs(confidence - (odds.argmax(axis=1) == targets[1200:]).mean()) < 0.04
