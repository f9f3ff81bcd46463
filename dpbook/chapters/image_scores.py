"""How useful and how lifelike synthetic images are, by one small CNN that is never tuned."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

Images = NDArray[np.uint8]


def _pixels(images: Images) -> torch.Tensor:
    return torch.tensor(images[:, None]) / 255


def train_cnn(images: Images, labels: NDArray, *, seed: int, epochs: int = 2) -> nn.Sequential:
    """A classifier of 28 × 28 grey images into ten classes, with no augmentation."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        cnn = nn.Sequential(
            *(nn.Conv2d(1, 16, 5, stride=2, padding=2), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)),
        )
        batches = [b for _ in range(epochs) for b in torch.randperm(len(images)).split(128)]
    optimiser = torch.optim.Adam(cnn.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, total_steps=len(batches))
    for batch in batches:
        rows = batch.numpy()
        truth = torch.tensor(labels[rows], dtype=torch.int64)
        optimiser.zero_grad()
        nn.functional.cross_entropy(cnn(_pixels(images[rows])), truth).backward()
        optimiser.step()
        schedule.step()
    return cnn


@torch.no_grad()
def _outputs(layers: nn.Module, images: Images) -> NDArray[np.float64]:
    parts = np.split(images, range(256, len(images), 256))
    return torch.cat([layers(_pixels(part)) for part in parts]).double().numpy()


def accuracy(cnn: nn.Sequential, images: Images, labels: NDArray) -> float:
    return float(np.mean(_outputs(cnn, images).argmax(1) == labels))


def frechet_distance(first: NDArray, second: NDArray) -> float:
    """The squared 2-Wasserstein distance between Gaussians fitted to two sets of rows.

    >>> round(frechet_distance(np.array([[-1], [0], [1]]), np.array([[1], [4], [7]])), 6)
    20.0
    """
    one, two = (np.atleast_2d(np.cov(rows.T)) for rows in (first, second))
    shared = np.sqrt(np.linalg.eigvals(one @ two).real.clip(min=0)).sum()
    shift = first.mean(0) - second.mean(0)
    return float(shift @ shift + np.trace(one + two) - 2 * shared)


def feature_distance(judge: nn.Sequential, images: Images, real: Images) -> float:
    """`frechet_distance` in the last hidden layer of `judge`, over the real images' variance."""
    ours, theirs = (_outputs(judge[:-1], group) for group in (images, real))
    return frechet_distance(ours, theirs) / float(theirs.var(0).sum())


def sharpness(images: Images, real: Images) -> float:
    """The mean squared step between adjacent pixels, over that of `real`. Blur puts it below 1."""

    def steps(group: Images) -> float:
        return sum(float(np.mean(np.diff(group / 255, axis=axis) ** 2)) for axis in (1, 2))

    return steps(images) / steps(real)
