"""Every noisy look at a private table: charged to the ledger, drawn, and written down.

With no seed the noise comes from OpenDP's exact samplers. With one it comes from numpy, by the same
laws up to floating point, and the guarantee needs the seed kept secret.
"""

import hashlib
import math
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lib.dp.checks import within
from lib.dp.ledger import Ledger
from lib.dp.mechanisms import exponential_mechanism
from lib.errors import InputError, require_count, require_positive
from lib.runs.cache import digest
from lib.runs.journal import HEADER, append_answer, read_journal

if TYPE_CHECKING:
    import opendp.mod

Counts = NDArray[np.int64]
Answer = TypeVar("Answer")

_ROUND_UP = 1 + 1e-12  # far above the rounding error of a scale


def stream(*words: object) -> np.random.Generator:
    """Random numbers for a seed and a purpose, hashed so that no stream reveals another."""
    key = hashlib.sha256(" ".join(map(str, words)).encode()).digest()
    return np.random.default_rng(int.from_bytes(key))


def discrete_gaussian(sigma: float, size: int, rng: np.random.Generator) -> Counts:
    """Integers z with probability proportional to exp(-z² / 2 sigma²), up to floating point.

    Rejection from the two-sided geometric law, as in Canonne, Kamath and Steinke (2020).
    """
    width = math.floor(sigma) + 1
    kept = np.empty(0, np.int64)
    while len(kept) < size:
        up, down = rng.geometric(-math.expm1(-1 / width), (2, 2 * size + 8))
        chance = np.exp(-((np.abs(up - down) - sigma**2 / width) ** 2) / (2 * sigma**2))
        kept = np.append(kept, (up - down)[rng.random(len(up)) < chance])
    return kept[:size]


def exact_gaussian(sigma: float) -> "opendp.mod.Measurement":
    """OpenDP's discrete Gaussian on vectors of integers. Its `map` takes an L2 sensitivity."""
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    vectors = domains.vector_domain(domains.atom_domain(T="i64"))
    return measurements.make_gaussian(vectors, metrics.l2_distance(T="f64"), scale=sigma)


def exact_choice(scale: float) -> "opendp.mod.Measurement":
    """OpenDP's draw of an index with probability proportional to exp(score / `scale`)."""
    from opendp import domains, measurements, measures, metrics, mod

    mod.enable_features("contrib")
    vectors = domains.vector_domain(domains.atom_domain(T="f64", nan=False))
    zcdp = measures.zero_concentrated_divergence()
    return measurements.make_noisy_max(vectors, metrics.linf_distance(T="f64"), zcdp, scale=scale)


class Curator:
    """Answers questions about a table in which nobody has more than `rows_per_person` rows.

    `rng` is for post-processing, and tells nothing of the noise. Each answer is appended to
    `journal` before it is returned, and a later curator with that journal gives the same answers
    and the same `rng`. The journal is as private as the table.
    """

    def __init__(
        self,
        ledger: Ledger,
        *,
        seed: int | None,
        rows_per_person: int = 1,
        journal: Path | None = None,
    ) -> None:
        require_count(rows_per_person=rows_per_person)
        if seed is not None:
            require_count(seed=seed, least=0)
        self.ledger = ledger
        self.rows_per_person = rows_per_person
        self._seed = seed
        self._journal = journal
        self._asked = 0
        self._lines = read_journal(journal) if journal else []
        start = self._answer(
            HEADER | {"seeded": seed is not None},
            lambda rng: secrets.randbits(63) if rng is None else int(rng.integers(2**63)),
        )
        self.rng = np.random.default_rng(start)

    def sigma(self, *, rho: float, sensitivity: float = 1.0) -> float:
        """The scale of the noise that `measure` adds for `rho` (`thm-discrete-gaussian`)."""
        require_positive(rho=rho, sensitivity=sensitivity)
        return sensitivity * self.rows_per_person / math.sqrt(2 * rho) * _ROUND_UP

    def measure(
        self,
        what: str,
        counts: ArrayLike,
        *,
        rho: float,
        sensitivity: float = 1.0,
        delta: float = 0.0,
    ) -> tuple[Counts, float]:
        """`counts` plus discrete Gaussian noise, and the noise's scale.

        One row may move `counts` by at most `sensitivity` in L2. If the data decide which counts
        are listed, the caller must threshold them, and `delta` is charged for that.
        """
        exact = np.asarray(counts)
        if exact.size and exact.dtype.kind not in "iu":
            raise InputError(f"The counts of {what} must be integers, not {exact.dtype}.")
        flat = exact.astype(np.int64).ravel()
        sigma = self.sigma(rho=rho, sensitivity=sensitivity)
        self.ledger.spend(what, rho=rho, delta=delta)

        def draw(rng: np.random.Generator | None) -> list[int]:
            if rng is None:
                return exact_gaussian(sigma)(flat.tolist())
            return (flat + discrete_gaussian(sigma, flat.size, rng)).tolist()

        # Old noise on other counts could lift a rare value over a threshold, so they must match.
        question = {"what": what, "sigma": sigma, "counts": digest(flat)}
        return np.array(self._answer(question, draw), np.int64).reshape(exact.shape), sigma

    def choose(self, what: str, scores: ArrayLike, *, rho: float, sensitivity: float = 1.0) -> int:
        """An index drawn by the exponential mechanism, for `rho` (`prop-exponential-zcdp`).

        One row may move each score by at most `sensitivity`, and may not change what is listed.
        """
        require_positive(rho=rho, sensitivity=sensitivity)
        values = within("scores", scores, "(-inf, inf)")
        if values.ndim != 1 or not values.size:
            raise InputError(f"The scores of {what} must be a list of at least one number.")
        scale = 2 * sensitivity * self.rows_per_person / math.sqrt(8 * rho) * _ROUND_UP
        self.ledger.spend(what, rho=rho)

        def draw(rng: np.random.Generator | None) -> int:
            if rng is None:
                return exact_choice(scale)(values.tolist())
            chances = exponential_mechanism(values, epsilon=2, sensitivity=scale)
            return int(rng.choice(len(values), p=chances))

        return self._answer({"what": what, "scale": scale, "options": len(values)}, draw)

    def _answer(
        self, question: dict, draw: Callable[[np.random.Generator | None], Answer]
    ) -> Answer:
        """The journal's answer if it has one, else a new one, on disk before anyone sees it."""
        position = self._asked
        if position < len(self._lines):
            if self._lines[position]["question"] != question:
                raise InputError(
                    f"{self._journal} was written for other data, other settings or another "
                    "release, so this run cannot resume. A new run spends the budget again."
                )
            self._asked += 1
            return self._lines[position]["answer"]
        self._asked += 1
        answer = draw(None if self._seed is None else stream(self._seed, position))
        if self._journal:
            append_answer(self._journal, question, answer)
        return answer
