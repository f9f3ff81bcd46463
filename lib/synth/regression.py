"""Linear, logistic and proportional-hazards regression, one row at a time.

The coefficients are some intercepts and then the slopes. A hazard has an intercept for each period
of time, and the other models have one. What is computed for a row depends on that row alone.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from lib.dp.checks import Floats

Family = Literal["linear", "logistic", "hazards"]

_LARGEST_PREDICTOR = 30  # keeps exp finite
_RIDGE = 1e-4  # keeps a fit finite when a term separates the outcomes
_FIT_STEPS = 25


def times(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix`. A library's product may round a row differently among other rows."""
    product = np.zeros((len(rows), matrix.shape[1]))
    for column, weights in zip(rows.T, matrix, strict=True):
        product += column[:, None] * weights
    return product


@dataclass(frozen=True)
class Rows:
    family: Family
    x: Floats  # a column for each slope
    y: Floats  # a column for each intercept: the outcome, or whether the event fell in that period
    exposure: Floats  # like `y`: the time at risk in each period. Only a hazard uses it

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, part: slice) -> "Rows":
        return replace(self, x=self.x[part], y=self.y[part], exposure=self.exposure[part])

    @property
    def periods(self) -> int:
        return self.y.shape[1]

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.periods + self.x.shape[1]

    def fitted(self, theta: Floats) -> tuple[Floats, Floats]:
        """The mean of each `y`, and its derivative in the linear predictor."""
        predictor = theta[: self.periods] + times(self.x, theta[self.periods :, None])
        if self.family == "linear":
            return predictor, np.ones_like(predictor)
        rate = np.exp(predictor.clip(-_LARGEST_PREDICTOR, _LARGEST_PREDICTOR))
        if self.family == "logistic":
            return rate / (1 + rate), rate / (1 + rate) ** 2
        return rate * self.exposure, rate * self.exposure

    def scores(self, theta: Floats) -> Floats:
        """The gradient of each row's log-likelihood."""
        residuals = self.y - self.fitted(theta)[0]
        return np.hstack([residuals, self.x * times(residuals, np.ones((self.periods, 1)))])

    def curvatures(self, theta: Floats, basis: Floats) -> Floats:
        """Minus the Hessian of each row's log-likelihood, along the columns of `basis`."""
        slopes = times(self.x, basis[self.periods :])
        weights = self.fitted(theta)[1]
        return sum(
            (weights[:, [k]] * outer(slopes + basis[k]) for k in range(self.periods)),
            start=np.zeros(1),
        )

    def hessian(self, theta: Floats) -> Floats:
        """The mean of the `curvatures`, quickly. It is not for private rows."""
        weights = self.fitted(theta)[1]
        cross = weights.T @ self.x
        slopes = self.x.T @ (self.x * weights.sum(1, keepdims=True))
        return np.block([[np.diag(weights.sum(0)), cross], [cross.T, slopes]]) / len(self)

    def fit(self) -> Floats:
        """The maximum of the likelihood, with a slight ridge. It is not for private rows."""
        ridge = 0 if self.family == "linear" else _RIDGE
        theta = np.zeros(self.size)
        for _ in range(_FIT_STEPS):
            gradient = self.scores(theta).mean(0) - ridge * theta
            step = np.linalg.solve(self.hessian(theta) + ridge * np.eye(self.size), gradient)
            theta += step if self.family == "linear" else step / max(np.abs(step).max(), 1)
        return theta


def outer(vectors: Floats) -> Floats:
    """The upper triangle of each v vᵀ, scaled so that its length is that of v, squared."""
    i, j = np.triu_indices(vectors.shape[1])
    return vectors[:, i] * vectors[:, j] * np.where(i == j, 1, np.sqrt(2))


def symmetric(triangle: Floats, size: int) -> Floats:
    """The matrix for which `outer` gives `triangle`."""
    i, j = np.triu_indices(size)
    matrix = np.zeros((size, size))
    matrix[i, j] = matrix[j, i] = triangle / np.where(i == j, 1, np.sqrt(2))
    return matrix
