from itertools import product

import numpy as np
import pytest
from safetensors.numpy import load, save
from scipy import stats

from lib.errors import InputError
from lib.synth.mixture import CategoricalMixture

SIZES = [2, 1, 3, 4]


@pytest.fixture
def mixture():
    rng = np.random.default_rng(0)
    return CategoricalMixture(
        [rng.dirichlet(np.ones(s), 5).T.astype(np.float32) for s in SIZES], 77
    )


def enumerated(mixture):
    joint = np.zeros(SIZES)
    for k, *row in product(range(5), *map(range, SIZES)):
        joint[tuple(row)] += np.prod([mixture.laws[j][v, k] for j, v in enumerate(row)]) / 5
    return joint


def test_marginals_match_enumeration(mixture):
    joint = enumerated(mixture)
    assert np.allclose(mixture.marginal([0, 1, 2, 3]), joint)
    assert np.allclose(mixture.marginal([3, 0]), joint.sum((1, 2)).T)
    assert np.allclose(mixture.marginal([2]), joint.sum((0, 1, 3)))


def test_each_row_has_the_law_even_in_a_small_sample(mixture):
    rng = np.random.default_rng(1)
    rows = np.array([mixture.sample(n, rng)[0] for n in [3, 12] * 1000])
    seen = np.bincount(np.ravel_multi_index(rows.T, SIZES), minlength=24)
    expected = enumerated(mixture).ravel()
    assert stats.chisquare(seen, expected / expected.sum() * len(rows)).pvalue > 1e-3
    assert mixture.sample(0, rng).shape == (0, 4)


def test_a_large_sample_is_stratified_and_invents_no_dependence():
    half = np.full((2, 3), 0.5, np.float32)
    never = np.array([[0] * 3, [1] * 3, [0] * 3], np.float32)
    rows = CategoricalMixture([half, half, never], 1).sample(30_000, np.random.default_rng(2))
    assert rows.sum(0).tolist() == [15_000, 15_000, 30_000]
    assert abs(np.corrcoef(rows[:, 0], rows[:, 1])[0, 1]) < 0.03
    assert abs(np.corrcoef(rows[:, 0], np.arange(30_000))[0, 1]) < 0.03


def test_tensors_round_trip_and_damage_is_refused(mixture):
    tensors = load(save(mixture.tensors()))
    again = CategoricalMixture.from_tensors(tensors)
    assert again.n_rows == 77 and all(map(np.array_equal, again.laws, mixture.laws))
    for damage in ({"laws": tensors["laws"] * np.nan}, {"sizes": np.array([5, 5])}, {"n_rows": 1}):
        with pytest.raises(InputError):
            CategoricalMixture.from_tensors(tensors | damage)
