import numpy as np
import PIL.Image
import pytest
from scipy import linalg, ndimage

from dpbook.chapters import image_scores
from dpbook.chapters.own_images import release_images
from lib.data import load_mnist
from lib.errors import InputError
from lib.synth import ImageGenerator

OPTIONS = {"n_classes": 2, "epsilon": 8.0, "delta": 1e-5}


@pytest.mark.filterwarnings("ignore:.*(lasses|label)")
@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 3)])
def test_a_file_becomes_a_release_once(tmp_path, shape):
    images = np.random.default_rng(0).integers(256, size=(900, *shape), dtype=np.uint8)
    np.savez(data := tmp_path / "mine.npz", images=images, labels=np.arange(900) % 3 - 1)
    said = release_images(str(data), str(out := tmp_path / "out"), **OPTIONS)
    assert said.startswith("Warning: About") and "(8, 1e-05)-DP" in said
    with np.load(out / "synthetic.npz") as copy:
        assert copy["images"].shape[1:] == shape and set(copy["labels"]) == {0, 1}
    with PIL.Image.open(out / "samples.png") as sheet:
        assert sheet.size == (12 * 5, 2 * 4)
    assert ImageGenerator.load(out / "generator").facts["publishable"]
    with pytest.raises(InputError, match="spends the budget again"):
        release_images(str(data), str(out), **OPTIONS)


def test_bad_files_are_refused_and_nothing_is_written(tmp_path):
    np.savez(tmp_path / "unnamed.npz", np.zeros(3))
    np.savez(tmp_path / "pickled.npz", images=np.array([{}]), labels=np.zeros(1))
    np.save(tmp_path / "bare.npy", np.zeros(3))
    (tmp_path / "empty.npz").touch()
    for name in ["unnamed.npz", "pickled.npz", "bare.npy", "empty.npz", "missing.npz", "."]:
        with pytest.raises(InputError, match=r"numpy\.savez|Cannot read"):
            release_images(str(tmp_path / name), str(tmp_path / "out"), **OPTIONS)
    assert not (tmp_path / "out").exists()


def test_the_frechet_distance_agrees_with_matrix_roots():
    rng = np.random.default_rng(0)
    first, second = (rng.normal(size=(50, 4)) @ rng.normal(size=(4, 4)) for _ in range(2))
    one, two = linalg.sqrtm(np.cov(first.T)), linalg.sqrtm(np.cov(second.T))
    turn, _ = linalg.orthogonal_procrustes(one, two)
    expected = np.sum((one @ turn - two) ** 2) + np.sum((first.mean(0) - second.mean(0)) ** 2)
    assert image_scores.frechet_distance(first, second) == pytest.approx(expected)


def test_the_cnn_learns_and_both_measures_of_fidelity_notice_blur():
    bits, labels = load_mnist()
    images = bits.reshape(-1, 28, 28) * 255
    cnn = image_scores.train_cnn(images[:2000], labels[:2000], seed=0)
    real, other = images[2000:3000], images[3000:4000]
    assert image_scores.accuracy(cnn, real, labels[2000:3000]) > 0.8
    blurred = ndimage.gaussian_filter(other, (0, 2, 2))
    near, far = (image_scores.feature_distance(cnn, group, real) for group in (other, blurred))
    assert 0 < 3 * near < far
    assert image_scores.sharpness(blurred, real) < 0.2 < 0.95 < image_scores.sharpness(other, real)
