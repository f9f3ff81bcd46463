"""A mixture of linear VAEs for each class, fitted to noisy moments (`thm-images`).

A linear VAE is a Gaussian of low rank. A *residual* is an image less the centre of its class or
cluster. Nothing here is given an image. Each size and each radius follows from the images' shape,
the budget and the answers so far.
"""

from dataclasses import dataclass
from math import ceil, prod, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from lib.synth.moments import UNIT, Array, Moments, Noisy, Projection

#: Each question's share of the budget. The clusters' covariances take the rest, about half.
_SHARES = {
    "counts": 0.015,
    "tones": 0.02,
    "spread": 0.005,
    "overall mean": 0.01,
    "class means": 0.05,
    "directions": 0.12,
    "k-means": 0.035,
    "cluster means": 0.11,
}
LEAST_SIGNAL = 100  # a class is mostly noise if its signal, images × √(2 rho), is below this
_K_MEANS_ROUNDS = 4  # more: better clusters, and less budget for their covariances
_K_MEANS_DIRECTIONS = 14  # more: finer distinctions, and more noise in each centre
# Residuals are clipped to a quantile of their lengths. A lower one gives less noise and more bias.
_MEAN_QUANTILE, _COVARIANCE_QUANTILE = 0.6, 0.3
_BAND = 24  # neighbouring frequencies that share an estimate of their signal; wider: steadier


class GaussianMixture(NamedTuple):
    """Cluster k, of class `owners[k]`, decodes z to `means[k] + z @ decoders[k] @ directions`."""

    owners: NDArray[np.int64]
    sizes: Array  # noisy numbers of images, and 0 for a cluster that is dropped
    means: Array  # in grey levels
    decoders: Array
    directions: Array  # orthonormal rows
    tones: Array  # the share of pixel values in each range of `TONES`


def cosine_basis(shape: tuple[int, ...], size: int) -> Array:
    """The `size` smoothest cosine waves, as columns. A change of colour counts as twice as fine."""
    down, across, colour = np.indices((*shape, 1)[:3]).reshape(3, -1)
    fineness = np.hypot(down / shape[0], across / shape[1]) * np.where(colour, 2, 1)
    waves = np.zeros((size, prod(shape)))
    waves[np.arange(size), np.argsort(fineness, kind="stable")[:size]] = 1
    waves = fft.idctn(waves.reshape(size, *shape), axes=range(1, 1 + len(shape)), norm="ortho")
    return waves.reshape(size, -1).T


def plan(counts: Array, *, rho: float, n_values: int) -> tuple[int, int, NDArray[np.int64]]:
    """How many frequencies, directions and clusters in each class the budget can resolve.

    More of each keeps more detail, and adds more noise. The three power laws are empirical. Their
    caps bound the time, and keep the sums of `Moments` exact.
    """
    signals = counts * sqrt(2 * min(rho, 2))  # past that, the sample limits them and not the noise
    frequencies = min(ceil(12 * signals.sum() ** 0.3), 512, n_values)
    directions = min(ceil(3 * np.average(signals, weights=counts) ** 0.37), 80, frequencies)
    clusters = np.rint((signals / 400) ** 0.8).clip(1, 16).astype(np.int64)
    return frequencies, directions, clusters


def denoise(matrix: Array, noise: float) -> tuple[Array, Array]:
    """A covariance's eigenvalues, largest first, and eigenvectors, from a copy with `noise`.

    Noise lifts an eigenvalue v to about v + edge² / 4v, and hides those under edge / 2.
    """
    values, vectors = np.linalg.eigh(matrix)
    edge = 2 * noise * sqrt(len(matrix))
    clear = values > edge
    found = np.zeros_like(values)
    found[clear] = (values[clear] + np.sqrt(values[clear] ** 2 - edge**2)) / 2
    rest = (values.sum() - found.sum()) / max(1, np.sum(~clear))
    found[~clear] = np.clip(rest, 0, edge / 2)
    return found[::-1], vectors[:, ::-1]


def shrink(shifts: Array, noise: Array) -> Array:
    """A Wiener filter: noisy rows, scaled in each band of columns by the share that is signal."""
    variance = noise[:, None] ** 2
    excess = np.average(shifts**2 - variance, axis=0, weights=noise**-4)
    bands = np.arange(len(excess)) // _BAND
    power = (np.bincount(bands, excess) / np.bincount(bands)).clip(min=0)[bands]
    return shifts * power / (power + variance)


def above_noise(counts: Noisy, deviations: float) -> Array:
    """The counts, with 0 for those that noise could explain. The largest is always kept."""
    values = counts.totals.clip(min=1)
    return np.where(values >= min(deviations * counts.noise, values.max()), values, 0)


@dataclass
class _Estimator:
    """Asks `moments` about its present groups, and keeps track of the budget `rho`."""

    moments: Moments
    rho: float
    farthest: float  # between two images
    share_left: float = 1.0

    def budget(self, step: str) -> float:
        self.share_left -= _SHARES[step]
        return _SHARES[step] * self.rho

    def count(self, what: str) -> Noisy:
        counts = self.moments.counts(what, rho=self.budget("counts"))
        self.sizes = counts.totals[:-1].clip(min=max(1, 3 * counts.noise))  # safe to divide by
        return counts

    def radius(
        self, what: str, view: Projection, centres: Array, quantile: float
    ) -> tuple[int, float]:
        """A quantile of the residuals' lengths, and how far clipping to it shrinks variance."""
        # The histogram's ranges are a quarter of an octave wide, and cover ten octaves.
        ranges = self.farthest * 2 ** (np.arange(-40, 1) / 4)
        edges = ranges[:-1] * 2 ** (1 / 8)
        answer = self.moments.spread(what, view, centres, edges, rho=self.budget("spread"))
        counts = above_noise(answer, 4)
        radius = ceil(ranges[counts.cumsum().searchsorted(quantile * counts.sum())])
        before, after = (counts @ np.minimum(ranges, cap) ** 2 for cap in (2 * radius, radius))
        return radius, before / after

    def shifts(self, what: str, step: str, view: Projection, centres: Array) -> Noisy:
        """Each group's sum of residuals."""
        radius, _ = self.radius(what, view, centres, _MEAN_QUANTILE)
        return self.moments.sums(what, view, centres, radius, rho=self.budget(step))

    def means(self, what: str, step: str, centres: Array) -> Array:
        sums, noise = self.shifts(what, step, slice(None), centres)
        return centres + shrink(sums / self.sizes[:, None], noise / self.sizes)


def fit_mixture(
    moments: Moments, shape: tuple[int, ...], *, rho: float, rng: np.random.Generator
) -> tuple[GaussianMixture, Noisy]:
    """The mixture, for a budget of `rho`, and the noisy counts of each class and of no class."""
    ask = _Estimator(moments, rho, farthest=255 * UNIT * sqrt(prod(shape)))

    # 1. The classes' sizes decide every other size.
    labelled = ask.count("the classes")
    counts = above_noise(Noisy(labelled.totals[:-1], labelled.noise), 3)
    frequencies, n_directions, clusters = plan(counts, rho=rho, n_values=prod(shape))
    tones = above_noise(moments.tones(rho=ask.budget("tones")), 1)
    basis = cosine_basis(shape, min(2 * frequencies, prod(shape)))
    moments.use_basis(basis)

    # 2. From a grey image to the overall mean, and from there to each class's mean.
    centres = np.tile(127.5 * UNIT * basis.sum(0), (len(counts), 1))
    sums, noise = ask.shifts("all images", "overall mean", slice(None), centres)
    centres += sums.sum(0) / counts.sum()
    centres = ask.means("the classes", "class means", centres)

    # 3. The directions in which images differ most, within a class or between classes.
    smooth = slice(frequencies)
    radius, shrinkage = ask.radius("all images", smooth, centres, _COVARIANCE_QUANTILE)
    cost = ask.budget("directions")
    within, noise = moments.products("all images", smooth, centres, radius, rho=cost, pool=True)
    between = np.cov(centres[:, smooth].T, aweights=counts, bias=True) * counts.sum()
    variances, vectors = denoise(within[0] + between / shrinkage, noise)
    directions = np.pad(vectors[:, :n_directions], [(0, basis.shape[1] - frequencies), (0, 0)])

    # 4. Noisy k-means in the leading directions splits each class into clusters.
    owners = np.repeat(np.arange(len(counts)), clusters)
    leading = directions[:, :_K_MEANS_DIRECTIONS]
    centres = centres[owners]
    if clusters.max() > 1:
        # The clusters of a class start a little way apart.
        centres += rng.normal(0, radius / 50, (len(owners), leading.shape[1])) @ leading.T
        for turn in range(1, _K_MEANS_ROUNDS + 1):
            moments.regroup(leading, centres, owners)
            ask.count(f"round {turn}")
            sums, _ = ask.shifts(f"round {turn}", "k-means", leading, centres)
            centres += sums / ask.sizes[:, None] @ leading.T
        moments.regroup(leading, centres, owners)

    # 5. Each cluster's size, mean and covariance. Scaling evens out the directions' variances.
    sizes, noise = ask.count("the clusters")
    sizes = above_noise(Noisy(sizes[:-1], noise), 3)
    centres = ask.means("the clusters", "cluster means", centres)
    scales = (variances[:n_directions] + 1) ** -0.25
    scales /= scales.max()
    view = directions * scales
    radius, shrinkage = ask.radius("the clusters", view, centres, _COVARIANCE_QUANTILE)
    cost = ask.share_left * rho
    products, noise = moments.products("the clusters", view, centres, radius, rho=cost)

    # 6. A decoder is a square root of its cluster's covariance (`prop-linear-gaussian`).
    decoders = []
    for product, size in zip(products, ask.sizes, strict=True):
        variances, vectors = denoise(product, noise)
        decoders.append((vectors * np.sqrt(variances * shrinkage / size)).T / scales / UNIT)
    means = centres @ basis.T / UNIT
    directions = (basis @ directions).T
    mixture = GaussianMixture(
        owners, sizes, means, np.array(decoders), directions, tones / tones.sum()
    )
    return mixture, labelled
