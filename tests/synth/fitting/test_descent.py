import numpy as np
import torch

from lib.synth.fitting.descent import MixtureFit
from lib.synth.mixture import Measurement, View

SIZES = [2, 1, 3, 4]


def test_the_gradient_matches_automatic_differentiation():
    rng, n, weight = np.random.default_rng(3), 50, 25
    shares, halves = [np.ones(size) / size for size in SIZES], View(3, 2, (0, 1, 1, 0))
    fit = MixtureFit(shares, 6, rng, views=[halves], orders={3: [2, 0, 3]}, target=0)
    tables = {
        axes: Measurement(rng.normal(5, 3, [[*SIZES, 2][j] for j in axes]), rng.uniform(1, 3))
        for axes in [(0,), (3,), (2, 0), (0, 3), (3, 0, 2), (4, 2), (0, 2, 4)]
    }
    laws = fit.laws()
    leaf = torch.tensor(laws, dtype=torch.float64, requires_grad=True)
    columns, loss = leaf.split(SIZES), 0
    for law, charge in zip(columns, [0.2, 1, 1, 1], strict=True):
        loss += weight * charge * (law * (law / law.mean(1, keepdim=True)).log()).mean(1).sum()
        loss -= law.mean(1).log().mean() / 2
    posteriors = columns[3] / columns[3].sum(1, keepdim=True)
    loss += weight * 4 / 500 * (posteriors[[2, 0, 3]].sqrt().diff(dim=0) ** 2).sum()
    columns += (columns[3][[0, 1]] + columns[3][[3, 2]],)
    for axes, (counts, sigma) in tables.items():
        letters = "abc"[: len(axes)]
        parts = [columns[j] for j in axes]
        law = torch.einsum(",".join(f"{c}k" for c in letters) + f"->{letters}", *parts) / 6
        loss += (((n * law - torch.tensor(counts)) / sigma) ** 2).sum() / 2
    loss.backward()
    assert np.allclose(fit.gradient(laws, tables, n=n, weight=weight), 6 * leaf.grad, atol=2e-3)
