"""The parameters of the two text jobs. Their notebooks say what each one means."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from lib.errors import InputError
from lib.runs.folder import stored_identity
from lib.runs.workers import require_cluster
from lib.text.methods import METHODS
from lib.text.models.defence import OWN_PARAMETERS, Method, Options, smoothed

__all__: list[str] = []

#: The kinds of model that a job can train on any noise, and the words that each reads.
WINDOWS = {"lstm": 400, "cnn": 400, "bow": 1000}
#: A query of a defence that draws noise costs several calls of the model, so they are rationed.
SAMPLED_QUERIES = 2000
_LIMITS = {"n_samples": 10**9, "batch_size": 10**6, "population": 10**5, "window": 10**9}


@dataclass(frozen=True, kw_only=True)
class TextSettings(Options):
    data: str
    text_column: str
    label_column: str
    encoding: str
    header: bool | None
    sheet: str | None
    limit: int | None
    fine_tune: bool | None
    learning_rate: float | None
    classes: list[str] | None
    train_data: str | None
    synonyms: str
    fail_under: float | None
    fail_under_class: float | None
    workers: int
    scheduler: str | None
    out_dir: str

    @property
    def record(self) -> Method:
        raise NotImplementedError

    @property
    def trains_from_scratch(self) -> bool:
        return self.model in (*WINDOWS, self.record.model)

    def resumed(self) -> dict | None:
        """What identifies the run that `out_dir` already holds, if any."""
        return stored_identity(Path(self.out_dir).expanduser())

    def checked(self) -> Self:
        """With the defaults that depend on other parameters. Bad combinations are refused."""
        require_cluster(self.workers, self.scheduler)
        for name, most in _LIMITS.items():
            if (getattr(self, name, None) or 0) > most:
                raise InputError(f"{name} is {getattr(self, name):,}; the limit is {most:,}.")
        if self.text_column == self.label_column:
            raise InputError("text_column and label_column must be different columns.")
        early_stop = self.early_stop
        if early_stop is None:
            resumed = self.resumed()
            early_stop = resumed is None or resumed.get("early_stop")
        # Off is stored as None, which is how a run from before these parameters reads.
        return replace(
            self.settled(self.record),
            fine_tune=self.fine_tune or None,
            learning_rate=(self.learning_rate or 5e-5) if self.fine_tune else None,
            early_stop=True if early_stop and self.record.defend is smoothed else None,
        )

    def for_model(self, *, guarded: bool) -> Self:
        """With the defaults that depend on whether the user's model gets a guard."""
        kind = self.record.model if guarded else str(self.model)
        loss = 0.02 if self.max_accuracy_loss is None else self.max_accuracy_loss
        return replace(
            self,
            window=self.window or WINDOWS.get(kind, 400),
            max_accuracy_loss=loss if guarded else None,
        )

    def unused(self, final: Self) -> list[str]:
        """A warning for each parameter that was given and that the final settings dropped."""
        return [
            f"{name} has no effect on {self.record.name} with model {final.model}."
            for name in (*OWN_PARAMETERS, "max_accuracy_loss")
            if getattr(self, name) is not None and getattr(final, name) is None
        ]


@dataclass(frozen=True, kw_only=True)
class CertifySettings(TextSettings):
    method: str

    @property
    def record(self) -> Method:
        return METHODS[self.method]

    def checked(self) -> Self:
        if not self.record.guarantee and (self.fail_under or self.fail_under_class):
            raise InputError(f"{self.method} certifies nothing, so it cannot meet a floor.")
        return super().checked()


@dataclass(frozen=True, kw_only=True)
class AttackSettings(TextSettings):
    attack: str
    query_budget: int | None
    pos_filter: bool | None
    retry: bool
    entity_model: str | None
    encoder: str | None
    min_similarity: float
    population: int
    generations: int
    defence: str
    guard: str | None
    covered_only: bool

    @property
    def record(self) -> Method:
        return METHODS[self.defence]

    @property
    def unit(self) -> str:
        """What `max_swaps` counts."""
        return "edits" if self.attack == "edits" else "swaps"

    def checked(self) -> Self:
        for name, owner in {"entity_model": "pwws", "encoder": "textfooler"}.items():
            if getattr(self, name) and self.attack != owner:
                raise InputError(f"{name} is an option of attack {owner} alone.")
        if self.entity_model and self.covered_only:
            raise InputError("Swaps of names leave the table: drop entity_model or covered_only.")
        covers = self.record.guarantee.threat.unit if self.record.guarantee else "swaps"
        if self.covered_only and self.unit not in ("swaps", covers):
            raise InputError(f"Defence {self.defence} does not cover edits: drop covered_only.")
        settings = super().checked()
        if self.query_budget is None and self.record.sampled:
            settings = replace(settings, query_budget=SAMPLED_QUERIES)
        if self.pos_filter is None:
            by_part = self.synonyms == "wordnet" and self.attack in ("pwws", "textfooler")
            settings = replace(settings, pos_filter=by_part)
        return settings
