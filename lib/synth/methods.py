"""The one list of the methods that synthesize a table. Nothing else dispatches on their names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from lib.errors import InputError
from lib.synth.tables.vae import Decoder, fit_vae

if TYPE_CHECKING:
    from lib.synth.curator import Curator


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a method is fitted to. A private one reads `codes` and `people` only through noise."""

    #: A row for each row of the table. Column j holds integers from 0 to `sizes[j] - 1`.
    codes: NDArray
    sizes: list[int]
    #: Whose each row is, counted from 0.
    people: NDArray
    #: The position of the column that the copy will be used to predict.
    target: int | None
    #: For each column, the codes that stand for numbers or dates, from the least.
    orders: dict[int, list[int]] = field(default_factory=dict)
    steps: int | None
    #: Holds what is left of the budget.
    curator: "Curator"
    #: Random numbers for noise that the curator does not draw. They must serve nothing else.
    secret: np.random.Generator


class Model(Protocol):
    """What a method fits. All of it is published."""

    @property
    def n_rows(self) -> int:
        """The noisy number of rows."""

    def sample(self, n: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """`n` rows of codes."""

    def tensors(self) -> dict[str, NDArray]:
        """The arrays that are saved, with the task's `sizes` under that name."""


@dataclass(frozen=True, kw_only=True)
class PrivacyGuarantee:
    """(ε, δ)-differential privacy of the fitted model, within the budget of the task's curator."""

    #: The label of the theorem in the book that proves it.
    theorem: str
    #: How two tables differ that the model must not tell apart.
    neighbours: str
    #: Whether the curator draws all of the noise, which is then exact in a run with no seed.
    exact_noise: bool = False


@dataclass(frozen=True, kw_only=True)
class Synthesiser:
    """One value of the setting `method`."""

    name: str
    summary: str
    fit: Callable[[Task], Model]
    #: The inverse of the model's `tensors`.
    load: Callable[[Mapping[str, NDArray]], Model]
    guarantee: PrivacyGuarantee | None = None


def _fit_marginals(task: Task) -> Model:
    # Imported here, so that the command can list the methods without loading SciPy.
    from lib.synth.fitting.planner import Planner
    from lib.synth.marginals import fit_marginals

    return fit_marginals(
        task.codes, task.sizes, task.curator, Planner, target=task.target, orders=task.orders
    )


def _load_marginals(tensors: Mapping[str, NDArray]) -> Model:
    from lib.synth.fitting.regression import load_mixture

    return load_mixture(tensors)


ADD_OR_REMOVE = "adding or removing one row, or with person_column all the rows of one person"

METHODS = [
    Synthesiser(
        name="marginals",
        summary="a decoder fitted to noisy count tables",
        fit=_fit_marginals,
        load=_load_marginals,
        guarantee=PrivacyGuarantee(
            theorem="thm-marginals", neighbours=ADD_OR_REMOVE, exact_noise=True
        ),
    ),
    Synthesiser(
        name="vae_dpsgd",
        summary="a VAE trained by DP-SGD",
        fit=lambda task: fit_vae(task, private=True),
        load=Decoder.from_tensors,
        guarantee=PrivacyGuarantee(theorem="thm-dp-sgd", neighbours=ADD_OR_REMOVE),
    ),
    Synthesiser(
        name="vae_gp",
        summary="a VAE with a gradient penalty",
        fit=lambda task: fit_vae(task, private=False, penalised=True),
        load=Decoder.from_tensors,
    ),
    Synthesiser(
        name="vae",
        summary="a plain VAE",
        fit=lambda task: fit_vae(task, private=False),
        load=Decoder.from_tensors,
    ),
]


def method_named(name: str) -> Synthesiser:
    for method in METHODS:
        if method.name == name:
            return method
    raise InputError(f"method is one of {', '.join(m.name for m in METHODS)}, not {name!r}.")


def described() -> dict[str, str]:
    """Each method's line of help, with what it guarantees."""
    return {
        method.name: f"{method.summary} ({'private' if method.guarantee else 'no guarantee'})"
        for method in METHODS
    }
