import numpy as np

from lib.synth.fitting.balanced import BalancedMixture
from lib.synth.fitting.regression import load_mixture
from lib.synth.mixture import CategoricalMixture

SIZES = [2, 1, 3, 4]


def test_a_balanced_sample_has_closer_pairs_and_the_same_triples_on_average():
    rng = np.random.default_rng(4)
    laws = [rng.dirichlet(np.ones(size), 600).T.astype(np.float32) for size in SIZES]
    errors = []
    for model in (CategoricalMixture(laws, 1), load_mixture(BalancedMixture(laws, 1).tensors())):
        counts = np.zeros((30, *SIZES))
        for table in counts:
            np.add.at(table, tuple(model.sample(400, rng).T), 1 / 400)
        errors.append(np.abs(counts.sum((1, 2)) - model.marginal([2, 3])).mean())
        assert np.abs(counts.mean(0) - model.marginal(range(4))).max() < 0.006
    assert errors[1] < errors[0] / 2
