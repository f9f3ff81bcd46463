"""The law of a record given the decoder's outputs: one class for each kind of record.

Each has a `width`, a log density, a mean with its derivative, a sampler, and `slope`, the
Lipschitz constant of the map from outputs to mean (`thm-lipschitz-bound`). None has weights.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from lib.errors import require_count, require_positive


@dataclass(frozen=True)
class Bernoulli:
    """`width` independent bits, such as the pixels of a binarised image. Outputs are logits.

    >>> round(float(Bernoulli(2).log_density(torch.ones(1, 2), torch.zeros(1, 2)).exp()), 6)
    0.25
    """

    width: int
    slope = 0.25

    def __post_init__(self) -> None:
        require_count(width=self.width)

    def log_density(self, records: Tensor, outputs: Tensor) -> Tensor:
        losses = functional.binary_cross_entropy_with_logits(outputs, records, reduction="none")
        return -losses.sum(-1)

    def mean(self, outputs: Tensor) -> Tensor:
        return torch.sigmoid(outputs)

    def derivative(self, outputs: Tensor, directions: Tensor) -> Tensor:
        mean = self.mean(outputs)
        return mean * (1 - mean) * directions

    def draw(self, means: NDArray, rng: np.random.Generator) -> NDArray:
        return rng.random(means.shape, dtype=np.float32) < means


@dataclass(frozen=True)
class Gaussian:
    """`width` numbers with noise of fixed standard deviation `sigma`. Outputs are the means.

    >>> unit = Gaussian(1, sigma=1.0)
    >>> round(float(unit.log_density(torch.zeros(1, 1), torch.zeros(1, 1)).exp()), 4)
    0.3989
    """

    width: int
    sigma: float
    slope = 1.0

    def __post_init__(self) -> None:
        require_count(width=self.width)
        require_positive(sigma=self.sigma)

    def log_density(self, records: Tensor, outputs: Tensor) -> Tensor:
        squares = ((records - outputs) / self.sigma).square().sum(-1)
        return -(squares + self.width * math.log(2 * math.pi * self.sigma**2)) / 2

    def mean(self, outputs: Tensor) -> Tensor:
        return outputs

    def derivative(self, outputs: Tensor, directions: Tensor) -> Tensor:
        return directions

    def draw(self, means: NDArray, rng: np.random.Generator) -> NDArray:
        return rng.normal(means, self.sigma)


@dataclass(frozen=True)
class Categorical:
    """One-hot columns side by side, column j with `sizes[j]` values. Outputs are logits.

    >>> record = torch.tensor([[1.0, 0, 0, 0, 1, 0]])
    >>> round(float(Categorical((2, 4)).log_density(record, torch.zeros(1, 6)).exp()), 6)
    0.125
    """

    sizes: tuple[int, ...]
    slope = 0.5

    def __post_init__(self) -> None:
        require_count(columns=len(self.sizes))
        for size in self.sizes:
            require_count(size=size)

    @property
    def width(self) -> int:
        return sum(self.sizes)

    def log_density(self, records: Tensor, outputs: Tensor) -> Tensor:
        logs = [column.log_softmax(-1) for column in outputs.split(self.sizes, -1)]
        return (records * torch.cat(logs, -1)).sum(-1)

    def mean(self, outputs: Tensor) -> Tensor:
        return torch.cat([column.softmax(-1) for column in outputs.split(self.sizes, -1)], -1)

    def derivative(self, outputs: Tensor, directions: Tensor) -> Tensor:
        mean = self.mean(outputs)
        column = np.repeat(np.arange(len(self.sizes)), self.sizes)
        in_column = outputs.new_tensor(np.eye(len(self.sizes))[column])
        return mean * (directions - (mean * directions) @ in_column @ in_column.T)

    def draw(self, means: NDArray, rng: np.random.Generator) -> NDArray:
        columns = []
        for chances in np.split(means, np.cumsum(self.sizes)[:-1], axis=1):
            codes = (chances.cumsum(1)[:, :-1] <= rng.random((len(means), 1))).sum(1)
            columns.append(codes[:, None] == np.arange(chances.shape[1]))
        return np.hstack(columns)


Likelihood = Bernoulli | Gaussian | Categorical
