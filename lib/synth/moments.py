"""Every look at private images: noisy counts, sums and products (`lem-image-sensitivity`).

An image adds whole numbers to each total, and they depend on that image and on earlier answers
alone. A matrix product may round a row differently when other rows are present. So every sum here
is of whole numbers and stays below 2⁵³, where floating point is exact in any order.

A *residual* is an image's coefficients less those of its group's centre.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lib.synth.curator import Curator

Array = NDArray[np.float64]
#: Directions, as columns with entries in [-1, 1], or else some of the coefficients.
Projection = Array | slice

UNIT = 16  # coordinates count sixteenths of a grey level
LIMIT = 2**20  # no coordinate is larger, and no vector has more than 2¹⁰ of them
GRID = 2**12  # the greatest length of a clipped vector
TONES = np.array([0, 1, *range(16, 256, 16), 255, 256])  # edges of the ranges of pixel values
_BATCH = 1024


def whole(values: NDArray) -> Array:
    """The nearest whole numbers within `LIMIT`. NaN is 0, or it would mark a group as occupied."""
    return np.rint(np.nan_to_num(values), dtype=float).clip(-LIMIT, LIMIT)


def project(rows: NDArray, view: Projection) -> Array:
    """Whole `rows` in the coordinates of `view`, which is rounded so that the product is exact."""
    if isinstance(view, slice):
        return rows[:, view].astype(float)
    return rows @ whole(view * LIMIT) / LIMIT


def lengths(vectors: Array) -> Array:
    """A whole number above the length of each whole vector."""
    return np.floor(np.sqrt(np.square(vectors).sum(1))) + 1


def clip(vectors: Array, radius: int) -> Array:
    """Whole vectors no longer than `GRID`, to which a length of `radius` or more is scaled.

    >>> clip(np.array([[3.0, 4.0], [-300.0, 400.0]]), 10).tolist()
    [[1228.0, 1638.0], [-2452.0, 3270.0]]
    """
    return np.trunc(vectors * GRID / np.maximum(lengths(vectors), radius)[:, None])


class Noisy(NamedTuple):
    """A total for each group, and the standard deviation of the noise in one of its entries."""

    totals: Array
    noise: float


class Moments:
    """Holds the images, each in one group, and lets nothing out but the curator's answers.

    The groups are the classes until `regroup`. An image whose label is not a class is left out.
    """

    def __init__(self, images: NDArray, labels: NDArray, n_classes: int, curator: Curator) -> None:
        known = (labels >= 0) & (labels < n_classes)
        self._pixels = images.reshape(len(images), np.prod(images.shape[1:]))[known]
        self._labels = self._groups = labels[known].astype(np.int64)
        self._n_left_out = len(labels) - len(self._labels)
        self._n_groups = n_classes
        self._curator = curator
        self._batches = [slice(i, i + _BATCH) for i in range(0, len(self._labels), _BATCH)]

    def use_basis(self, basis: Array) -> None:
        """Describe each image by its coefficients on the columns of `basis`."""
        self._coefficients = np.empty((len(self._pixels), basis.shape[1]), np.int32)
        for rows in self._batches:
            self._coefficients[rows] = whole(UNIT * project(self._pixels[rows], basis))

    def regroup(self, view: Array, centres: Array, owners: NDArray) -> None:
        """Put each image with the nearest of the `centres` that its class owns."""
        points = whole(centres @ view)
        self._n_groups = len(points)
        self._groups = np.empty_like(self._labels)
        for rows in self._batches:
            seen = whole(project(self._coefficients[rows], view))
            distances = np.square(points).sum(1) - 2 * seen @ points.T
            distances[self._labels[rows, None] != owners] = np.inf
            self._groups[rows] = distances.argmin(1)

    def counts(self, what: str, *, rho: float) -> Noisy:
        """The images in each group, and last those left out. An image adds 1 to one count."""
        counts = np.append(np.bincount(self._groups, minlength=self._n_groups), self._n_left_out)
        return self._measure(f"sizes of {what}", counts, rho, sensitivity=1)

    def tones(self, *, rho: float) -> Noisy:
        """The pixel values in each range of `TONES`. An image adds 1 for each of its values."""
        counts = np.zeros(256, np.int64)
        for rows in self._batches:
            counts += np.bincount(self._pixels[rows].ravel(), minlength=256)
        counts = np.add.reduceat(counts, TONES[:-1])
        return self._measure("pixel values", counts, rho, sensitivity=self._pixels.shape[1])

    def spread(
        self, what: str, view: Projection, centres: Array, edges: Array, *, rho: float
    ) -> Noisy:
        """The residuals in each range of lengths. An image adds 1 to one count."""
        counts = np.zeros(len(edges) + 1, np.int64)
        for _, residuals in self._residuals(view, centres):
            counts += np.bincount(edges.searchsorted(lengths(residuals)), minlength=len(counts))
        return self._measure(f"distances within {what}", counts, rho, sensitivity=1)

    def sums(
        self, what: str, view: Projection, centres: Array, radius: int, *, rho: float
    ) -> Noisy:
        """Each group's sum of clipped residuals. An image adds a length of at most `GRID`."""
        sums = np.zeros(_project_centres(centres, view).shape)
        for groups, residuals in self._residuals(view, centres):
            members = sparse.eye_array(self._n_groups, format="csc")[:, groups]
            sums += members @ clip(residuals, radius)
        noisy, noise = self._measure(f"means of {what}", sums, rho, sensitivity=GRID)
        return Noisy(noisy * radius / GRID, noise * radius / GRID)

    def products(
        self,
        what: str,
        view: Projection,
        centres: Array,
        radius: int,
        *,
        rho: float,
        pool: bool = False,
    ) -> Noisy:
        """Each group's sum of q qᵀ over clipped residuals q, or with `pool` the sum of them all.

        The upper triangle is measured, times 5 on the diagonal and 7 above it. As 7² ≤ 2 × 5², an
        image adds a length of at most 5 `GRID`². The `noise` is that off the diagonal.
        """
        width = _project_centres(centres, view).shape[1]
        products = np.zeros((1 if pool else self._n_groups, width, width))
        for groups, residuals in self._residuals(view, centres):
            clipped = clip(residuals, radius)
            places = np.zeros_like(groups) if pool else groups
            for place in np.unique(places):
                own = clipped[places == place]
                products[place] += own.T @ own
        i, j = np.triu_indices(width)
        weights = np.where(i == j, 5, 7)
        upper = products[:, i, j].astype(np.int64) * weights
        noisy, noise = self._measure(f"covariances of {what}", upper, rho, sensitivity=5 * GRID**2)
        answer = np.empty(products.shape)
        answer[:, i, j] = answer[:, j, i] = noisy / weights
        return Noisy(answer * (radius / GRID) ** 2, noise / 7 * (radius / GRID) ** 2)

    def _residuals(self, view: Projection, centres: Array) -> Iterator[tuple[NDArray, Array]]:
        """Each image's group, and its whole offset from that group's centre, a batch at a time."""
        points = _project_centres(centres, view)
        for rows in self._batches:
            groups = self._groups[rows]
            yield groups, whole(project(self._coefficients[rows], view) - points[groups])

    def _measure(self, what: str, totals: NDArray, rho: float, sensitivity: int) -> Noisy:
        exact = totals.astype(np.int64)
        noisy, noise = self._curator.measure(what, exact, rho=rho, sensitivity=sensitivity)
        return Noisy(noisy.astype(float), noise)


def _project_centres(centres: Array, view: Projection) -> Array:
    return centres[:, view] if isinstance(view, slice) else centres @ view
