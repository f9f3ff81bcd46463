import numpy as np
import pytest
from scipy import stats

from lib.errors import InputError
from lib.text import (
    Ball,
    ExponentialNoise,
    MaskNoise,
    SaferNoise,
    SmoothedClassifier,
    SynonymClasses,
    SynonymTable,
    Text,
)
from lib.text.smoothing import certified_radius, fewest_samples

CLASSES = SynonymClasses([["good", "fine"], ["film", "movie", "picture"]])

# Masking rate, swaps, a score, and the least it can fall to (by linear programme).
MASKED = [
    (0.7, 1, 0.7, 0.4),
    (0.7, 1, 0.99, 0.69),
    (0.7, 3, 0.7, 0.043),
    (0.7, 3, 0.99, 0.333),
    (0.7, 5, 0.7, 0.0),
    (0.7, 5, 0.99, 0.15807),
    (0.9, 1, 0.7, 0.6),
    (0.9, 1, 0.99, 0.89),
    (0.9, 3, 0.7, 0.429),
    (0.9, 3, 0.99, 0.719),
    (0.9, 5, 0.7, 0.29049),
    (0.9, 5, 0.99, 0.58049),
]


def always(column, n_classes=2):
    return lambda texts: np.eye(n_classes)[[column] * len(texts)]


def first_word(texts):
    return np.eye(2)[[int(text.startswith("good")) for text in texts]]


@pytest.mark.parametrize(("rate", "swaps", "score", "worst"), MASKED)
def test_the_radius_search_serves_any_noise(rate, swaps, score, worst):
    noise, text = MaskNoise(mask_rate=rate), Text("word " * 9)
    assert noise.tradeoff(text, swaps)(1 - score) == pytest.approx(worst, abs=1e-6)
    radius = certified_radius(noise, text, score=score, max_swaps=5)
    assert (radius >= swaps) == (worst > 0.5)


def test_unanimous_votes_give_the_closed_form_radius():
    # With classes of two, the best test of r swaps counts moved words: a binomial.
    noise = ExponentialNoise(CLASSES, epsilon=1.0)
    found = SmoothedClassifier(always(2, 3), noise).certify("good " * 30, max_swaps=20, rng=0)
    assert (found.prediction, found.sound) == (2, True)
    assert found.lower_bound == pytest.approx(0.001 ** (1 / 1000))

    def worst(r):
        p = stats.binom.pmf(range(r + 1), r, 1 / (1 + np.e))
        return np.interp(found.lower_bound, np.cumsum(p), np.cumsum(p[::-1]))

    assert worst(found.radius) > 0.5 > worst(found.radius + 1)


def test_the_radius_is_max_swaps_when_every_word_may_go():
    smoothed = SmoothedClassifier(always(0), ExponentialNoise(CLASSES, epsilon=0.5))
    for text in ("good film", "nothing to swap", ""):
        assert smoothed.certify(text, max_swaps=50, rng=0).radius == 50


def test_a_tie_abstains():
    smoothed = SmoothedClassifier(first_word, ExponentialNoise(CLASSES, epsilon=0))
    found = smoothed.certify("good film", max_swaps=2, rng=0)
    assert (found.prediction, found.radius) == (None, 0)
    assert smoothed.predict("good film", rng=0) is None


def test_false_claims_stay_within_alpha():
    # At a tie any answer is false. Choosing the class on the votes that bound it would double this.
    noise = ExponentialNoise(CLASSES, epsilon=0)
    smoothed = SmoothedClassifier(first_word, noise, n_samples=25, alpha=0.12)
    rng = np.random.default_rng(0)
    rate = np.mean([smoothed.predict("good", rng=rng) is not None for _ in range(2000)])
    assert rate == pytest.approx(stats.binom.sf(15, 25, 0.5), abs=0.025)
    assert stats.binom.sf(15, 25, 0.5) <= 0.12


def test_predict_draws_fresh_noise_by_default():
    seen = []

    def model(texts):
        seen.append(texts)
        return always(0)(texts)

    smoothed = SmoothedClassifier(model, ExponentialNoise(CLASSES, epsilon=0), n_samples=20)
    assert smoothed.predict("good film " * 9) == smoothed.predict("good film " * 9) == 0
    assert seen[:2] != seen[2:]


@pytest.mark.parametrize(
    "noise",
    [
        ExponentialNoise(CLASSES, epsilon=0.3),
        MaskNoise(mask_rate=0.5),
        SaferNoise(SynonymTable({"good": ["fine"], "film": ["movie", "picture"]})),
        Ball(SynonymTable({"good": ["fine"], "film": ["movie", "picture"]}), max_swaps=2),
    ],
)
def test_draws_do_not_depend_on_the_batches(noise):
    text, rng = Text("a good film, a good film"), np.random.default_rng(3)
    pieces = [string for n in (1, 7, 42) for string in noise.sample(text, n, rng).strings()]
    assert pieces == noise.sample(text, 50, np.random.default_rng(3)).strings()


def test_fewest_samples_is_the_threshold():
    noise, text = ExponentialNoise(CLASSES, epsilon=0.3), "good film " * 10
    n = fewest_samples(noise, Text(text), max_swaps=10, alpha=0.001)
    few, enough = (SmoothedClassifier(always(0), noise, n_samples=k) for k in (n - 1, n))
    assert few.certify(text, max_swaps=10).radius < enough.certify(text, max_swaps=10).radius == 10


@pytest.mark.parametrize(
    "bad",
    [{"n_samples": 0}, {"n_samples": 1.5}, {"alpha": 0}, {"alpha": np.nan}, {"batch_size": 0}],
)
def test_settings_out_of_range(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        SmoothedClassifier(always(0), ExponentialNoise(CLASSES, epsilon=1), **bad)
