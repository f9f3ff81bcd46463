"""The three VAE methods on a table of codes. Their settings are fixed, and read from no data.

Only training imports torch. A trained decoder is sampled in numpy.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from lib.synth.curator import Curator
    from lib.synth.methods import Task

_LATENT = 8  # saved decoders rely on it
_BETA = 0.7  # of the KL term; at 1 the decoder ignores most of its code, and loses dependence
_CLIP = 10.0  # larger: less bias in DP-SGD's gradient, and more noise
_LEARNING_RATE = 0.02
_COUNT_PARTS = 200  # counting the rows, or the people, takes one part in this many of the budget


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


def fit_vae(task: "Task", *, private: bool, penalised: bool = False) -> Decoder:
    """Train a VAE, if `private` by DP-SGD with all that the ledger has left (`thm-dp-sgd`).

    A step takes a Poisson sample of people, and one row of each at random. So DP-SGD protects a
    person at the cost of a row. The size of its sample follows from a noisy count.
    """
    from lib.synth import VAE, Categorical, GradientPenalty, training

    curator = task.curator
    exact_counts = len(task.codes), len(np.unique(task.people))
    counts = _noisy_counts(curator, *exact_counts) if private else exact_counts
    n_rows, n_people = (max(count, 1) for count in counts)
    # Against the noise, DP-SGD takes a smaller network, larger batches and fewer steps.
    if private:
        hidden, batch_size, steps = 64, int(np.clip(n_people // 50, 500, 2000)), task.steps or 500
    else:
        hidden, batch_size, steps = 128, 250, task.steps or 1000
    batch_size = min(batch_size, n_people)
    rate = batch_size / n_people

    model = VAE(Categorical(tuple(task.sizes)), latent=_LATENT, hidden=[hidden], rng=curator.rng)
    weight = next(model.parameters())
    if private:
        gradients = training.private_gradient(
            model,
            batch_size=batch_size,
            clip=_CLIP,
            noise_multiplier=curator.ledger.spend_dpsgd("DP-SGD", rate=rate, steps=steps),
            source=training.noise_source(weight.device, task.secret),
        )
    else:
        gradients = training.plain_gradient(model, batch_size=batch_size)

    by_person = np.argsort(task.people, kind="stable")
    rows_owned = np.bincount(task.people)
    first_row = np.cumsum(rows_owned) - rows_owned
    first_code = np.cumsum(task.sizes) - task.sizes

    def one_hot_row_of_each(people: NDArray) -> NDArray:
        rows = by_person[first_row[people] + task.secret.integers(rows_owned[people])]
        batch = np.zeros((len(people), sum(task.sizes)), np.float32)
        np.put_along_axis(batch, task.codes[rows] + first_code, 1, axis=1)
        return batch

    training.training_loop(
        model,
        gradients,
        lambda people: weight.new_tensor(one_hot_row_of_each(people)),
        units=len(rows_owned),
        rate=rate,
        steps=steps,
        learning_rate=_LEARNING_RATE,
        beta=_BETA,
        rng=task.secret,
        penalty_rng=curator.rng,
        penalty=GradientPenalty(level=4.0, points=16) if penalised else None,
    )
    layers = {name: array.cpu().numpy() for name, array in model.decoder.state_dict().items()}
    return Decoder(layers, task.sizes, n_rows)


def _noisy_counts(curator: "Curator", n_rows: int, n_people: int) -> tuple[int, int]:
    rho = curator.ledger.rho_left / _COUNT_PARTS
    (rows,), _ = curator.measure("rows to draw", [n_rows], rho=rho)
    if curator.rows_per_person == 1:
        return int(rows), int(rows)
    one_each = 1 / curator.rows_per_person  # all of a person's rows move this count by 1
    (people,), _ = curator.measure("people", [n_people], rho=rho, sensitivity=one_each)
    return int(rows), int(people)
