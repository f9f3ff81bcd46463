"""The parameters of the two text jobs. Their notebooks say what each one means.

A notebook leaves unset each parameter that only some runs use, so that a job can tell which ones
the user gave. Their defaults are here and in `Options`.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from dpbook.workers import require_cluster
from lib.errors import InputError
from lib.runs.claim import stored_identity
from lib.settings import Settings
from lib.text.methods import METHODS
from lib.text.models.defence import TRAINING, Method, Options

#: The kinds of model that a job can train on any noise, and the words that each reads.
WINDOWS = {"lstm": 400, "cnn": 400, "bow": 1000}
#: Each attack, and the parameters that it alone takes.
ATTACKS = {
    "edits": (),
    "pwws": ("retry", "entity_model"),
    "textfooler": ("encoder", "min_similarity"),
    "genetic": ("population", "generations"),
}
ACCURACY_LOSS = 0.02
#: Enough for `edits` to search a text of 1,250 words to the end.
EDIT_QUERIES = 5000
#: A query of a defence that draws noise costs several calls of the model, so they are rationed.
SAMPLED_QUERIES = 2000
#: In a run's identity. A run without it had 20 swaps and no query budget by default, and held out
#: a fifth of a guard's rows however few they were. It resumes as it began.
DEFAULTS_VERSION = 2
_LIMITS = {"n_samples": 10**9, "batch_size": 10**6, "population": 10**5, "window": 10**9}


def usual_edits(n_words: float) -> int:
    """The default radius for texts of this length: a third of its square root.

    A text's lead grows more slowly than its length, since most words say little about its class.

    >>> [usual_edits(n_words) for n_words in (3, 12, 30, 175, 1000)]
    [1, 1, 2, 4, 11]
    """
    return max(1, round(math.sqrt(n_words) / 3))


def _either(names: Collection[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last


@dataclass(frozen=True, kw_only=True)
class TextSettings(Options):
    data: str
    text_column: str
    label_column: str
    encoding: str
    header: bool | None = None
    sheet: str | None = None
    limit: int | None = None
    fine_tune: bool | None = None
    learning_rate: float | None = None
    classes: list[str] | None = None
    train_data: str | None = None
    synonyms: str = "wordnet"
    fail_under: float | None = None
    fail_under_class: float | None = None
    workers: int
    scheduler: str | None = None
    out_dir: str
    #: The parameters that have a value or are switched on, before any default of this module.
    given: frozenset[str] = frozenset()
    #: The parameters that have no effect on this run. `for_inputs` finds them.
    unused: frozenset[str] = frozenset()

    @classmethod
    def read(cls, parameters: Settings) -> Self:
        """From a notebook's parameters. Bad combinations are refused."""
        values = {name: value for name, value in parameters if value is not None}
        if "early_stop" not in parameters.model_fields_set:
            del values["early_stop"]
        given = frozenset(
            name for name in parameters.model_fields_set if values.get(name, False) is not False
        )
        return cls(**values, given=given)._checked()

    @property
    def record(self) -> Method:
        raise NotImplementedError

    @property
    def counts_edits(self) -> bool:
        """Whether `max_swaps` counts edits of any kind, of which a text can bear only a few."""
        guarantee = self.record.guarantee
        return guarantee is not None and guarantee.threat.unit == "edits"

    @property
    def trains_from_scratch(self) -> bool:
        return self.model in (*WINDOWS, self.record.model)

    @property
    def accuracy_limit(self) -> float:
        return ACCURACY_LOSS if self.max_accuracy_loss is None else self.max_accuracy_loss

    def resumed(self) -> dict | None:
        """What identifies the run that `out_dir` already holds, if any."""
        return stored_identity(Path(self.out_dir).expanduser())

    def has_first_defaults(self) -> bool:
        """Whether this resumes a run from before `DEFAULTS_VERSION`."""
        resumed = self.resumed()
        return resumed is not None and "defaults" not in resumed

    def _takes(self, method: Method) -> set[str]:
        """The parameters that `method` can use, of those that some method cannot."""
        names = {*method.parameters, *method.reads}
        names |= {f"model {kind}" for kind in method.kinds or WINDOWS}
        if method.listed_in:
            names.add("synonyms")
        if method.listed_in == "classes":
            names.add("max_class_size")
        if method.guards:
            names.add("max_accuracy_loss")
        if not method.kinds:
            names |= {"fine_tune", "learning_rate"}
        if not method.kinds and self.fine_tune:
            names.add("noisy_epochs")
        return names

    def _choices(self) -> dict[str, dict[str, set[str]]]:
        """For each parameter that chooses a method or an attack, what each of its values takes."""
        raise NotImplementedError

    def _foreign(self, choice: str) -> set[str]:
        """The parameters that only other values of `choice` take."""
        takes = self._choices()[choice]
        return set().union(*takes.values()) - takes[getattr(self, choice)]

    def _require_named(self, choice: str) -> None:
        """Refuse a command that leaves `choice` at its default, and seems to mean another."""
        default = getattr(self, choice)
        if foreign := self._foreign(choice) & {*self.given, f"model {self.model}"}:
            takes = self._choices()[choice]
            best = max(takes, key=lambda value: len(takes[value] & foreign))
            meant = takes[best] & foreign
            owners = [value for value in takes if takes[value] >= meant]
            raise InputError(
                f"The default {choice}, {default}, does not use {_either(sorted(meant))}. Name the "
                f"{choice} that you mean, as in -p {choice} {best}. It can be {_either(owners)}."
            )
        begun = (self.resumed() or {}).get(choice, default)
        if begun != default:
            raise InputError(
                f"out_dir {self.out_dir} holds a run of {choice} {begun}, and the default is "
                f"{default}. Add -p {choice} {begun} to resume it, or choose another out_dir."
            )

    def _checked(self) -> Self:
        require_cluster(self.workers, self.scheduler)
        for name, most in _LIMITS.items():
            if (getattr(self, name, None) or 0) > most:
                raise InputError(f"{name} is {getattr(self, name):,}; the limit is {most:,}.")
        if self.text_column == self.label_column:
            raise InputError("text_column and label_column must be different columns.")
        for choice in self._choices():
            # A command that names its attack and no defence means none.
            if choice in self.given:
                break
            self._require_named(choice)
        early_stop = self.early_stop
        if early_stop is None:
            resumed = self.resumed()
            early_stop = resumed is None or resumed.get("early_stop")
        # Off is stored as None, which is how a run from before these parameters reads.
        return replace(
            self,
            model=self.model or self.record.model,
            fine_tune=self.fine_tune or None,
            early_stop=early_stop or None,
        )

    def _unused(self, *, guarded: bool) -> set[str]:
        unused = set().union(*map(self._foreign, self._choices()))
        if self.trains_from_scratch:
            unused.add("classes")
        elif self.fine_tune:
            unused.add("window")
        elif not guarded:
            unused.update(TRAINING)
        if not guarded:
            unused.add("max_accuracy_loss")
        if not self.fine_tune:
            unused.add("learning_rate")
        return unused

    def for_inputs(self, *, guarded: bool, n_words: float) -> Self:
        """With the defaults that depend on the model, and on the texts' usual number of words.

        An unused parameter goes back to its default, so that it cannot matter after all.
        """
        max_swaps = self.max_swaps
        if "max_swaps" not in self.given and self.counts_edits and not self.has_first_defaults():
            max_swaps = usual_edits(n_words)
        kind = self.record.model if guarded else str(self.model)
        filled = replace(
            self,
            max_swaps=max_swaps,
            window=self.window or WINDOWS.get(kind, 400),
            learning_rate=self.learning_rate or 5e-5,
            max_accuracy_loss=self.accuracy_limit,
        )
        unused = self._unused(guarded=guarded)
        reset: dict[str, Any] = {f.name: f.default for f in fields(self) if f.name in unused}
        return replace(filled, **reset, unused=frozenset(reset)).settled(self.record)

    def used(self) -> dict[str, Any]:
        """The parameters as a run records them, with None for each that had no effect."""
        names = [name for name in vars(self) if name not in ("given", "unused")]
        return {name: None if name in self.unused else getattr(self, name) for name in names}

    def ignored(self) -> list[str]:
        """A warning for each parameter that was given and has no effect."""
        chosen = ", ".join(f"{choice} {getattr(self, choice)}" for choice in self._choices())
        return [
            f"{name} has no effect with {chosen} and model {self.model}, and was ignored."
            for name in sorted(self.given & self.unused)
        ]


@dataclass(frozen=True, kw_only=True)
class CertifySettings(TextSettings):
    method: str = "vote"

    @property
    def record(self) -> Method:
        return METHODS[self.method]

    def _choices(self) -> dict[str, dict[str, set[str]]]:
        # A refusal suggests the first method that fits, so one that needs no sampling leads.
        methods = sorted(METHODS.values(), key=lambda method: method.sampled)
        return {"method": {m.name: self._takes(m) for m in methods if m.certifies}}

    def _checked(self) -> Self:
        if not self.record.guarantee and (self.fail_under or self.fail_under_class):
            raise InputError(f"{self.method} certifies nothing, so it cannot meet a floor.")
        return super()._checked()


@dataclass(frozen=True, kw_only=True)
class AttackSettings(TextSettings):
    attack: str = "edits"
    query_budget: int | None = None
    pos_filter: bool | None = None
    retry: bool = False
    entity_model: str | None = None
    encoder: str | None = None
    min_similarity: float = 0.7
    population: int = 60
    generations: int = 40
    defence: str = "none"
    guard: str | None = None
    covered_only: bool

    @property
    def record(self) -> Method:
        return METHODS[self.defence]

    @property
    def unit(self) -> str:
        """What `max_swaps` counts."""
        return "edits" if self.attack == "edits" else "swaps"

    @property
    def counts_edits(self) -> bool:
        return self.unit == "edits" or super().counts_edits

    def _choices(self) -> dict[str, dict[str, set[str]]]:
        # Every attack reads the synonym table, whatever the defence.
        defences = {name: self._takes(method) | {"synonyms"} for name, method in METHODS.items()}
        return {"attack": {name: set(own) for name, own in ATTACKS.items()}, "defence": defences}

    def _unused(self, *, guarded: bool) -> set[str]:
        return super()._unused(guarded=guarded) | (set() if self.encoder else {"min_similarity"})

    def _usual_queries(self) -> int | None:
        if self.record.sampled:
            return SAMPLED_QUERIES
        return EDIT_QUERIES if self.attack == "edits" and not self.has_first_defaults() else None

    def _checked(self) -> Self:
        settings = super()._checked()
        if self.entity_model and self.covered_only:
            raise InputError("Swaps of names leave the table: drop entity_model or covered_only.")
        covers = self.record.guarantee.threat.unit if self.record.guarantee else "swaps"
        if self.covered_only and self.unit not in ("swaps", covers):
            raise InputError(
                f"Defence {self.defence} does not cover edits, so covered_only is for a search "
                "over synonyms. Give -p attack pwws, or leave out covered_only."
            )
        if self.query_budget is None:
            settings = replace(settings, query_budget=self._usual_queries())
        if self.pos_filter is None:
            by_part = self.synonyms == "wordnet" and self.attack in ("pwws", "textfooler")
            settings = replace(settings, pos_filter=by_part)
        return settings
