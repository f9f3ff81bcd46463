"""The three VAE methods on a table of codes. Their settings are fixed, and read from no data.

Only training imports torch. A trained decoder is sampled in numpy.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

    from lib.synth.methods import Task
    from lib.synth.training import Gradients
    from lib.synth.vae import VAE

_LATENT = 8
_BETA = 0.7
_CLIP = 10.0
_LEARNING_RATE = 0.02


@dataclass(frozen=True)
class Decoder:
    """A trained VAE's decoder: each layer's weights and biases."""

    layers: Mapping[str, NDArray]
    sizes: Sequence[int]
    n_rows: int

    def sample(self, n: int, rng: np.random.Generator) -> NDArray[np.int64]:
        codes = np.empty((n, len(self.sizes)), np.int64)
        for rows in np.array_split(codes, n // 10_000 + 1):
            values = rng.standard_normal((len(rows), _LATENT))
            values = np.maximum(values @ self.layers["0.weight"].T + self.layers["0.bias"], 0)
            logits = values @ self.layers["1.weight"].T + self.layers["1.bias"]
            logits += rng.gumbel(size=logits.shape)  # the largest is then a draw from the softmax
            for j, column in enumerate(np.split(logits, np.cumsum(self.sizes)[:-1], axis=1)):
                rows[:, j] = column.argmax(1)
        return codes

    def tensors(self) -> dict[str, NDArray]:
        return {**self.layers, "sizes": np.array(self.sizes), "n_rows": np.array([self.n_rows])}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, NDArray]) -> "Decoder":
        layers = {name: array for name, array in tensors.items() if "." in name}
        return cls(layers, tensors["sizes"].tolist(), int(tensors["n_rows"][0]))


def fit_private_vae(task: "Task") -> Decoder:
    """DP-SGD with all that the ledger has left (`thm-dp-sgd`).

    A step takes a Poisson sample of people, and one row of each at random. So it protects a person
    at the cost of a row. The size of the sample follows from a noisy count.
    """
    from lib.synth.training import noise_source, private_gradient

    curator = task.curator
    rho = curator.ledger.rho_left / 200
    rows = people = int(curator.measure("rows to draw", [len(task.codes)], rho=rho)[0][0])
    if curator.rows_per_person > 1:
        exact = len(np.unique(task.people))
        one_each = 1 / curator.rows_per_person  # all of a person's rows move this count by 1
        people = int(curator.measure("people", [exact], rho=rho, sensitivity=one_each)[0][0])
    people = max(people, 1)
    batch_size = min(int(np.clip(people // 50, 500, 2000)), people)
    rate = batch_size / people
    steps = task.steps or 500
    model = _new_model(task, hidden=64)
    gradients = private_gradient(
        model,
        batch_size=batch_size,
        clip=_CLIP,
        noise_multiplier=curator.ledger.spend_dpsgd("DP-SGD", rate=rate, steps=steps),
        source=noise_source(next(model.parameters()).device, task.secret),
    )
    layers = _train(model, gradients, task, rate=rate, steps=steps)
    return Decoder(layers, task.sizes, max(rows, 1))


def fit_plain_vae(task: "Task", *, penalised: bool) -> Decoder:
    """The same training with no clipping and no noise, and so with no guarantee."""
    from lib.synth.lipschitz import GradientPenalty
    from lib.synth.training import plain_gradient

    people = max(len(np.unique(task.people)), 1)
    batch_size = min(250, people)
    model = _new_model(task, hidden=128)
    layers = _train(
        model,
        plain_gradient(model, batch_size=batch_size),
        task,
        rate=batch_size / people,
        steps=task.steps or 1000,
        penalty=GradientPenalty(level=4.0, points=16) if penalised else None,
    )
    return Decoder(layers, task.sizes, max(len(task.codes), 1))


def _new_model(task: "Task", *, hidden: int) -> "VAE":
    from lib.synth.likelihoods import Categorical
    from lib.synth.vae import VAE

    likelihood = Categorical(tuple(task.sizes))
    return VAE(likelihood, latent=_LATENT, hidden=[hidden], rng=task.curator.rng)


def _train(model: "VAE", gradients: "Gradients", task: "Task", **plan: Any) -> dict[str, NDArray]:
    """The decoder's layers, after training on one random row of each person who is sampled."""
    from lib.synth.training import training_loop

    by_person = np.argsort(task.people, kind="stable")
    owned = np.bincount(task.people)
    first_row = np.cumsum(owned) - owned
    first_code = np.cumsum(task.sizes) - task.sizes

    def one_hot_rows(people: NDArray) -> "Tensor":
        rows = by_person[first_row[people] + task.secret.integers(owned[people])]
        batch = np.zeros((len(people), sum(task.sizes)), np.float32)
        np.put_along_axis(batch, task.codes[rows] + first_code, 1, axis=1)
        return next(model.parameters()).new_tensor(batch)

    plan |= {"learning_rate": _LEARNING_RATE, "beta": _BETA, "penalty_rng": task.curator.rng}
    training_loop(model, gradients, one_hot_rows, units=len(owned), rng=task.secret, **plan)
    return {name: array.cpu().numpy() for name, array in model.decoder.state_dict().items()}
