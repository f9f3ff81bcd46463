"""The experiments' settings, and the cached models that they give.

Models here are trained from a known seed on public data, and so are not fit for release.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TypedDict

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file

from lib.errors import require_positive
from lib.runs.cache import cached_folder
from lib.synth import likelihoods, lipschitz, training, vae


class Candidate(TypedDict):
    """The fields of a `Recipe` that are tuned."""

    hidden: Sequence[int]
    steps: int
    batch_size: int
    learning_rate: float
    beta: float


def _without_noise(*learning_rates: float) -> list[Candidate]:
    return [
        Candidate(hidden=[128, 64], steps=1500, batch_size=100, learning_rate=rate, beta=beta)
        for rate in learning_rates
        for beta in (1.0, 3.0)
    ]


#: The settings among which each method is tuned on digits.
DIGIT_CANDIDATES = {
    "vae": _without_noise(0.005, 0.01),
    "vae_dpsgd": [
        Candidate(hidden=[64], steps=400, batch_size=500, learning_rate=0.01, beta=3.0),
        Candidate(hidden=[64], steps=400, batch_size=500, learning_rate=0.02, beta=1.0),
        Candidate(hidden=[64], steps=400, batch_size=500, learning_rate=0.04, beta=3.0),
        Candidate(hidden=[64, 64], steps=400, batch_size=500, learning_rate=0.02, beta=3.0),
    ],
    "vae_gp": _without_noise(0.005, 0.0025),
}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A model and its training: DP-SGD if `epsilon` is given, the penalty if `level` is."""

    latent: int
    hidden: Sequence[int]
    steps: int
    batch_size: int
    learning_rate: float
    beta: float = 1.0
    #: Added to the decoder's last bias. Below 0 it starts nearly black, as digits are.
    start_logit: float = 0.0
    max_lipschitz: float | None = None
    epsilon: float | None = None
    delta: float = 1e-5
    clip: float = 1.0
    level: float | None = None
    weight: float = 1.0

    def __post_init__(self) -> None:
        # An ε of 0 must not pass for "no privacy asked for".
        given = {"epsilon": self.epsilon, "level": self.level}
        require_positive(**{name: value for name, value in given.items() if value is not None})

    @property
    def method(self) -> str:
        return "vae_dpsgd" if self.epsilon else "vae_gp" if self.level else "vae"

    @property
    def name(self) -> str:
        if self.epsilon:
            return f"VAE-DPSGD, ε = {self.epsilon:g}"
        return f"VAE-GP, L = {self.level:g}" if self.level else "VAE"

    def row(self) -> dict[str, str | float]:
        """What names this recipe in a table of results."""
        numbers = {"epsilon": self.epsilon or np.nan, "level": self.level or np.nan}
        return {"model": self.name, "method": self.method, **numbers}


def fit(
    recipe: Recipe,
    likelihood: likelihoods.Likelihood,
    records: NDArray,
    *,
    public_count: int,
    seed: int | Sequence[int],
) -> tuple[vae.VAE, float]:
    """The trained model, from the cache if it is there, and the ε that its training spent."""
    r = recipe
    rng = np.random.default_rng(seed)
    model = vae.VAE(
        likelihood, latent=r.latent, hidden=r.hidden, max_lipschitz=r.max_lipschitz, rng=rng
    )
    model.get_parameter(f"decoder.{len(r.hidden)}.bias").data += r.start_logit
    options = {name: getattr(r, name) for name in ("steps", "batch_size", "learning_rate", "beta")}
    if r.level:
        options["penalty"] = lipschitz.GradientPenalty(level=r.level, weight=r.weight, points=16)
    if r.epsilon:
        options["privacy"] = training.Privacy(
            epsilon=r.epsilon, delta=r.delta, public_count=public_count, clip=r.clip
        )

    def build(folder: Path) -> None:
        spent = training.train_vae(model, records, rng=rng, **options)
        save_file(model.state_dict(), folder / "weights.safetensors")
        (folder / "epsilon.txt").write_text(str(spent))

    key = [asdict(r), repr(likelihood), records, public_count, seed]
    folder = cached_folder("vae", key, build)
    model.load_state_dict(load_file(folder / "weights.safetensors"))
    return model, float((folder / "epsilon.txt").read_text())


def tuned(base: Recipe, tuning: pd.DataFrame, candidates: Sequence[Candidate]) -> Recipe:
    """`base` with its method's best candidate at the nearest ε, among those run most often."""
    rows = tuning[tuning["method"] == base.method]
    if base.epsilon:
        distance = np.abs(np.log(rows["epsilon"] / base.epsilon))
        rows = rows[distance == distance.min()]
    ranking = rows.groupby("candidate")["validation"].agg(["size", "mean"])
    return replace(base, **candidates[ranking.sort_values(["size", "mean"]).index[-1]])
