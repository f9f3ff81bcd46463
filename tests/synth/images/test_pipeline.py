import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from sklearn.neighbors import NearestCentroid

from lib.data import load_mnist
from lib.dp import zcdp_to_epsilon
from lib.errors import InputError
from lib.synth import ImageGenerator, curator, synthesize_images
from lib.synth.image_mixture import cosine_basis, denoise, plan, shrink

quiet = pytest.mark.filterwarnings("ignore:.*(lasses|labels|epsilon|delta)")


def fit(images, labels, **options):
    defaults = {"n_classes": 2, "epsilon": 10, "delta": 1e-5, "seed": 0}
    return synthesize_images(images, labels, **defaults | options)


def halves(shape=(6, 8), n=1200):
    """Class 0 is bright on the left and class 1 on the right, in the first colour only."""
    rng = np.random.default_rng(0)
    labels = (rng.random(n) < 0.25).astype(int)
    images = np.full((n, *shape[:2], np.prod(shape[2:], dtype=int)), 20, np.uint8)
    bright = (np.arange(shape[1]) >= shape[1] // 2) == labels[:, None]
    images[..., 0] += (bright * rng.integers(120, 220, (n, 1))).astype(np.uint8)[:, None]
    return images.reshape(n, *shape), labels


@pytest.mark.parametrize("shape", [(6, 8), (5, 8, 3), (1, 2), (64, 64), (64, 40, 3)])
def test_samples_have_each_class_s_look_and_share(shape):
    images, labels = halves(shape)
    drawn, classes = fit(images, labels, epsilon=5).sample(400, rng=0)
    assert (drawn.shape, drawn.dtype) == ((400, *shape), np.uint8)
    assert classes.mean() == pytest.approx(0.25, abs=0.06)
    for label in (0, 1):
        assert np.abs(drawn[classes == label].mean(0) - images[labels == label].mean(0)).mean() < 12
    brightness = drawn[classes == 0].reshape(-1, *shape[:2], np.prod(shape[2:], dtype=int))
    assert 18 < brightness[:, :, : max(1, shape[1] // 4), 0].mean((1, 2)).std() < 45  # really 29


def test_synthetic_digits_teach_nearly_as_well_as_real_ones():
    bits, labels = load_mnist()
    drawn, classes = fit(
        bits[:10_000].reshape(-1, 28, 28) * 255, labels[:10_000], n_classes=10, epsilon=1
    ).sample(2000, rng=0)
    assert np.isin(drawn, [0, 255]).mean() > 0.9  # the real ones are black and white
    model = NearestCentroid().fit(drawn.reshape(-1, 784) / 255 + np.eye(2000, 784), classes)
    assert model.score(bits[10_000:], labels[10_000:]) > 0.75  # real digits give 0.8


@quiet
@pytest.mark.parametrize("epsilon", [0.1, 10])
def test_the_noise_that_is_drawn_adds_up_to_the_budget(epsilon, monkeypatch):
    scales, bounds = [], []
    exact, measure = curator.exact_gaussian, curator.Curator.measure

    def spy(self, what, counts, *, rho, sensitivity):
        bounds.append(sensitivity)
        return measure(self, what, counts, rho=rho, sensitivity=sensitivity)

    monkeypatch.setattr(curator, "exact_gaussian", lambda s: scales.append(s) or exact(s))
    monkeypatch.setattr(curator.Curator, "measure", spy)
    facts = fit(*halves(), epsilon=epsilon, seed=None).facts
    costs = [exact(scale).map(float(bound)) for scale, bound in zip(scales, bounds, strict=True)]
    assert costs == pytest.approx([entry["rho"] for entry in facts["ledger"]])
    assert 0.9999 * epsilon < zcdp_to_epsilon(sum(costs), delta=1e-5) <= epsilon
    assert (facts["epsilon_spent"], facts["delta_spent"]) == (epsilon, 1e-5)
    assert facts["publishable"]


@quiet
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("epsilon", [1e-3, 1, 1e6])
def test_no_image_or_valid_label_stops_a_run(epsilon):
    black, white = np.zeros((300, 3, 3), np.uint8), np.full((1, 3, 3), 255, np.uint8)
    cases = [(black[:0], []), (white, [0]), (black, [1] * 300), (black, [-1] * 300)]
    cases += [(np.vstack([black, white]), [0] * 300 + [odd]) for odd in (0, 1, -1)]
    for seed, (images, labels) in enumerate(cases):
        generator = fit(images, np.array(labels, int), epsilon=epsilon, seed=seed)
        drawn, classes = generator.sample(3)
        assert drawn.shape == (3, 3, 3) and set(classes) <= {0, 1}
        json.dumps(generator.facts, allow_nan=False)


def test_lost_classes_faint_classes_and_stray_labels_are_reported():
    images, labels = halves(n=3000)
    labels[:160], labels[200:500] = 3, -1
    with pytest.warns(UserWarning) as caught:
        generator = fit(images, labels, n_classes=4, epsilon=1)
    lost, faint, strays = generator.facts["notes"]
    assert [str(warning.message) for warning in caught] == [lost, faint, strays]
    assert "[2] are empty" in lost and "[3] are mostly noise" in faint and "label -1" in strays
    assert 2 not in generator.sample()[1]
    assert 0 < abs(generator.facts["class_counts"][0] - np.sum(labels == 0)) < 150
    assert 0 < abs(len(generator.sample()[1]) - 2700) < 300


@pytest.mark.parametrize("weak", [{"epsilon": 11}, {"delta": 0.001}])
def test_a_weak_budget_is_reported(weak):
    with pytest.warns(UserWarning, match=f"^{next(iter(weak))} = "):
        assert len(fit(*halves(), **weak).facts["notes"]) == 1


GOOD = {"images": np.zeros((4, 5, 5), np.uint8), "labels": np.zeros(4, int)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": np.zeros((4, 5, 5))}, "uint8"),
        ({"images": [[[0]]] * 4}, "uint8"),
        ({"images": np.zeros((4, 25), np.uint8)}, r"not \(n, 25\)"),
        ({"images": np.zeros((4, 3, 5, 5), np.uint8)}, r"not \(n, 3, 5, 5\)"),
        ({"images": np.zeros((4, 5, 5, 4), np.uint8)}, "shape"),
        ({"images": np.zeros((4, 65, 5), np.uint8)}, "1 to 64"),
        ({"images": np.zeros((4, 5, 0), np.uint8)}, "1 to 64"),
        ({"labels": np.zeros(4)}, "integers"),
        ({"labels": np.array(list("abab"))}, "integers"),
        ({"labels": np.zeros(3, int)}, "one label for each"),
        ({"labels": np.zeros((4, 2), int)}, "one label for each"),
        ({"n_classes": 0}, "n_classes"),
        (
            {"n_classes": 1, "labels": np.ones(4, int)},
            "labels are not in 0 to 0: they run from 1 to 1",
        ),
        ({"n_classes": 1001}, "n_classes"),
        ({"epsilon": np.nan}, "epsilon"),
        ({"epsilon": 1e15}, "epsilon"),
        ({"delta": 0}, "delta"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        fit(**GOOD | change)


def test_a_saved_generator_draws_the_same_and_keeps_no_seed(tmp_path):
    generator = fit(*halves(), seed=987654321)
    generator.save(tmp_path)
    loaded = ImageGenerator.load(tmp_path)
    assert loaded.facts == generator.facts and not loaded.facts["publishable"]
    assert np.array_equal(loaded.sample(9, rng=1)[0], generator.sample(9, rng=1)[0])
    assert np.array_equal(
        loaded.sample(9, rng=1)[0], fit(*halves(), seed=987654321).sample(9, rng=1)[0]
    )
    assert "987654321" not in (tmp_path / "images.json").read_text()
    assert loaded.sample(0)[0].shape == (0, 6, 8)


def test_damaged_and_later_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        ImageGenerator.load(tmp_path)
    fit(*halves()).save(tmp_path)
    about, weights = tmp_path / "images.json", tmp_path / "images.safetensors"
    good = load_file(weights)
    for change in [{"means": good["means"] * np.nan}, {"owners": good["owners"][:1]}]:
        save_file(good | change, weights)
        with pytest.raises(InputError, match="damaged"):
            ImageGenerator.load(tmp_path)
    weights.write_bytes(b"not tensors")
    with pytest.raises(InputError, match="damaged"):
        ImageGenerator.load(tmp_path)
    about.write_text(json.dumps(json.loads(about.read_text()) | {"format_version": 2}))
    with pytest.raises(InputError, match="version 2"):
        ImageGenerator.load(tmp_path)


def test_the_basis_is_orthonormal_and_starts_flat():
    basis = cosine_basis((5, 7, 3), 40)
    assert np.allclose(basis.T @ basis, np.eye(40)) and np.allclose(basis[:, 0], 105**-0.5)


def test_no_plan_passes_the_sizes_at_which_sums_are_exact():
    frequencies, directions, clusters = plan(np.full(3, 1e15), rho=1e12, n_values=64 * 64 * 3)
    assert directions <= frequencies <= 2**10 / 2 and clusters.max() <= 32


def test_denoising_recovers_a_planted_eigenvalue_and_shrinking_lowers_the_error():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(400, 400))
    matrix = (noise + noise.T) / 2**0.5 + np.diag([40] + [0] * 399)
    assert np.linalg.eigvalsh(matrix)[-1] > 47
    assert denoise(matrix, 1)[0][0] == pytest.approx(40, abs=3)
    truth = rng.normal(size=(50, 48)) * np.repeat([3, 0], 24)
    error = shrink(truth + rng.normal(size=truth.shape), np.ones(50)) - truth
    assert np.mean(error**2) == pytest.approx(0.9 / 2, rel=0.15)  # the posterior's variance
