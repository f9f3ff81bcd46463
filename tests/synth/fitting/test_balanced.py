import numpy as np

from lib.synth.fitting.balanced import BalancedMixture, draw_balanced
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


def test_forbidding_a_cell_takes_no_rows_from_the_earlier_column():
    laws = [np.full((2, 1), 0.5, np.float32)] * 2
    forbidden = {(0, 1): np.array([[0, 1], [0, 0]], np.uint8)}
    rows = BalancedMixture(laws, 1, forbidden).sample(4000, np.random.default_rng(0))
    shares = np.bincount(2 * rows[:, 0] + rows[:, 1]) / 4000
    assert shares[1] == 0
    assert abs(shares[0] - 0.5) < 0.02  # drawing such rows again would leave a third


def test_a_row_with_no_allowed_code_is_drawn_again():
    laws = [np.full((2, 1), 0.5, np.float32)] * 2
    forbidden = {(0, 1): np.array([[1, 1], [0, 0]], np.uint8)}
    rows = BalancedMixture(laws, 1, forbidden).sample(500, np.random.default_rng(0))
    assert len(rows) == 500 and rows[:, 0].all()


def test_a_shortfall_is_not_made_up_by_rows_in_which_the_code_is_rare():
    rare = np.arange(4000) < 2000
    chances = np.where(rare, [[0.99], [0.01]], 0.5).astype(np.float32)
    known, gram = np.ones((1, 4000), np.float32), np.full((1, 1), 4000, np.float32)
    wanted = np.array([[2400, 1600]], np.float32)  # chance alone gives 1,020 the second code
    plain, kept = (
        draw_balanced(chances, known, gram, wanted, np.random.default_rng(0), keep_rare=keep)
        for keep in (False, True)
    )
    assert 1450 < kept.sum() < 1650
    assert kept[rare].sum() < 0.7 * plain[rare].sum()


def test_the_chance_of_a_forbidden_code_goes_to_the_usual_one():
    # Under the second latent value, 2% of the rows have the wrong test, and its results are 1 or 2.
    tests = np.array([[1, 0.02], [0, 0.98]], np.float32)
    results = np.array([[1, 0], [0, 0.99], [0, 0.01]], np.float32)
    forbidden = {(0, 1): np.array([[0, 1, 0], [0, 0, 0]], np.uint8)}
    rows = BalancedMixture([tests, results], 1, forbidden).sample(8000, np.random.default_rng(0))
    assert np.sum((rows[:, 0] == 0) & (rows[:, 1] == 2)) < 6  # the mixture has 0.8, and not 80
