"""What `certify` and `attack` share: rows, then a model, then a defence.

`make_plan` reads and checks every input and writes nothing, so a mistake stops the job before any
training. `claim` takes `out_dir`. `results.py` then fills it with rows.
"""

import math
from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import pandas as pd

from dpbook.folder import RunFolder
from dpbook.jobs.text import corpus
from dpbook.jobs.text.defences import Defence, NewGuard, SavedGuard
from dpbook.jobs.text.filters import FilterAlone, NewFilter, saved_filter, two_sided
from dpbook.jobs.text.models import GivenModel, NewModel, TunedModel
from dpbook.jobs.text.settings import JobSettings, TextSettings, in_words
from lib.errors import InputError
from lib.runs.cache import digest
from lib.runs.claim import legacy, stored_identity
from lib.text.lexicon.sources import load_synonyms
from lib.text.methods import Vote
from lib.text.models import saved, spot_check
from lib.text.models.method import Guarding, Method
from lib.text.synonyms import SynonymTable
from lib.text.words import Text

#: The default radius, where it counts swaps.
USUAL_SWAPS = 20
#: A larger share of the tested texts among the training texts earns a warning.
MOST_OVERLAP = 0.02
#: These say where things are, how fast to go or how to judge the result. No row depends on them.
_NOT_IDENTITY = {"data", "train_data", "encoding", "header", "sheet", "model", "synonyms", "guard"}
_NOT_IDENTITY |= {"batch_size", "out_dir", "workers", "scheduler", "fail_under", "fail_under_class"}
_NOT_IDENTITY |= {"validation_data"}


@dataclass(frozen=True)
class RunPlan:
    """All that a run will do."""

    settings: TextSettings
    #: `text` and `label` of the rows to test, indexed by their place in the data.
    rows: pd.DataFrame
    model: GivenModel | NewModel
    defence: Defence
    #: The settings that have no effect on this run.
    unused: set[str]
    #: What to tell the user before it starts.
    notes: list[str]
    warnings: list[str]
    padding: corpus.Padding
    #: The class that the attacker wants to escape, as the data spells it.
    flag: str | None
    #: Whether the classifier is a one-sided filter, alone or beside the user's model.
    has_filter: bool
    #: If `rows` has only that class, the other rows that might have been tested.
    harmless: pd.DataFrame

    @property
    def method(self) -> Method:
        return self.defence.method

    @property
    def trained(self) -> NewModel | NewGuard | NewFilter | None:
        """What the job trains, if anything."""
        if isinstance(self.model, NewModel):
            return self.model
        return self.defence if isinstance(self.defence, NewGuard | NewFilter) else None

    @cached_property
    def texts(self) -> list[Text]:
        return [Text(text) for text in self.rows["text"] if not corpus.unusable(text)]

    @cached_property
    def words(self) -> list[str]:
        """Every word of the texts, folded, as often as it occurs."""
        return [word for text in self.texts for word in text.folded]

    @cached_property
    def covered(self) -> dict[str, list[str]]:
        """For each word of the texts, the substitutes that the method's claim allows."""
        words = [] if "synonyms" in self.unused else sorted(set(self.words))
        return {word: others for word in words if (others := self.method.covered(word))}

    def share_of_words(self, among: Container[str]) -> float:
        return sum(word in among for word in self.words) / max(len(self.words), 1)

    @cached_property
    def parameters(self) -> dict[str, object]:
        """The settings with their defaults filled in, and None for each that has no effect."""
        method = self.method
        values = dict(self.settings) | {"model": self.settings.model_name, "flag": self.flag}
        values |= {name: getattr(method, name) for name in ("max_swaps", *method.own_settings())}
        if self.trained:
            values["window"] = self.trained.training.window
        return values | dict.fromkeys(self.unused)


def as_begun(settings: JobSettings) -> JobSettings:
    """The settings of a run that resumes in `out_dir`, with the defaults that it began with."""
    run = stored_identity(settings.folder) or {}
    for name, value, _ in settings.chosen():
        if name in settings.given:
            break
        if (begun := run.get(name, value)) != value:
            raise InputError(
                f"out_dir {settings.out_dir} holds a run of {name} {begun}, and the default is "
                f"{value}. Add -p {name} {begun} to resume it, or choose another out_dir."
            )
    old = legacy(settings.folder).defaults
    unset = old.keys() & type(settings).model_fields.keys() - settings.model_fields_set
    return settings.model_copy(update={name: old[name] for name in unset})


def make_plan(settings: TextSettings, *, saved_guard: str | None = None) -> RunPlan:
    """`saved_guard` is the `out_dir` of a `certify` run whose guard or filter is used again."""
    data = corpus.read_data(settings)
    trains_model = settings.trains_from_scratch or settings.fine_tune
    opened = None if trains_model else saved.open_model(settings.model_name)
    reuses_filter = bool(saved_filter(saved_guard or settings.model))
    wants_filter = bool(settings.flag) and settings.method_class() is Vote
    trains_filter = wants_filter and not (saved_guard or reuses_filter)
    trains_guard = _needs_guard(settings, opened) and not (saved_guard or wants_filter)
    unused = settings.unused(trains_guard=trains_guard, trains_filter=trains_filter)

    # The rows.
    source = saved_guard or settings.model_name
    unseen = None if trains_model else corpus.held_out_by(source, data)
    trains = trains_model or trains_guard or trains_filter
    train, pool, notes = _split(settings, data, source, unseen, trains=trains)
    if trains_filter and trains_model:
        train = _for_filter_alone(train, cast(str, settings.flag))
    rows = corpus.rows_to_test(settings, pool)

    # The model.
    model: GivenModel | NewModel
    if opened is not None:
        model = GivenModel(settings, opened, data, rows)
    else:
        model = (TunedModel if settings.fine_tune else NewModel)(settings, train, rows)
    flag = corpus.flagged_class(settings.flag, model.classes) if settings.flag else None
    if flag and {*model.classes} == {flag, f"not {flag}"}:
        pool = two_sided(pool, flag)
    pool = corpus.respell(pool, model.classes)
    rows = pool.loc[rows.index]
    warnings = [*_ignored(settings, unused), *model.warnings, *_unknown_labels(rows, model)]
    if unseen is not None and not rows.index.isin(unseen.index).all():
        warnings.append("The model was trained on most of data, which inflates accuracy.")

    # The defence.
    method = _method(settings, data, unused)
    defence = Defence(method)
    if saved_guard:
        if not isinstance(model, GivenModel):
            raise InputError(f"Give as model the one that the run in {saved_guard} guards.")
        defence = SavedGuard(method, model, saved_guard)
    elif trains_guard:
        assert isinstance(method, Guarding) and isinstance(model, GivenModel)
        spare = pool.drop(rows.index)
        defence = NewGuard(method, model, settings, rows=rows, spare=spare, offered=train)
        rows = defence.rows
    elif flag and trains_filter:
        defence = NewFilter(method, model, settings, flag=flag, pool=pool, offered=train)
        pool = defence.pool
        rows = corpus.rows_to_test(settings, pool)
        model = model if defence.beside_model else FilterAlone(settings, defence, rows)

    harmless = rows[:0]
    if flag and settings.tests_only_flagged():
        rows, harmless = _flagged_rows(settings, pool, defence, flag)
    if flag and not (rows["label"] == flag).any():
        raise InputError(f"flag is {flag!r}, and none of the rows to test has that label.")
    warnings += defence.warnings + _overlap(rows, train)
    if settings.counts_edits() and not settings.max_swaps:
        length = corpus.median_words(data)
        notes.append(f"max_swaps is {method.max_swaps}, for texts of about {length:,} words.")
    return RunPlan(
        settings,
        rows,
        model,
        defence,
        unused,
        notes,
        warnings,
        padding=corpus.Padding(corpus.respell(pd.concat([data, train]), model.classes)),
        flag=flag,
        has_filter=trains_filter or reuses_filter,
        harmless=harmless,
    )


def _split(
    settings: TextSettings,
    data: pd.DataFrame,
    source: str,
    unseen: pd.DataFrame | None,
    *,
    trains: bool,
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The rows offered for training, those that may be tested, and a note on the latter."""
    if trains:
        return *corpus.split_for_training(settings, data), []
    if settings.train_data:
        raise InputError(
            f"train_data is for a model or a guard that the job trains, or for fine_tune; "
            f"{settings.model} is used as it is."
        )
    if unseen is None or legacy(settings.folder).tests_training_rows:
        return data[:0], data, []
    note = f"{source} was trained on this file, so only the rows it has not seen are used."
    return data[:0], unseen, [note]


def _for_filter_alone(train: pd.DataFrame, flag: str) -> pd.DataFrame:
    """With no model beside it, a filter cannot tell one harmless class from another."""
    classes = corpus.class_names(train["label"])
    return two_sided(train, corpus.flagged_class(flag, classes)) if len(classes) > 2 else train


def _flagged_rows(
    settings: TextSettings, pool: pd.DataFrame, defence: Defence, flag: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of the class `flag` to test, and all the rows of the other classes."""
    if isinstance(defence, NewGuard):
        pool = defence.testable(pool)
    flagged = pool["label"] == flag
    return corpus.rows_to_test(settings, pool[flagged]), corpus.usable_rows(pool[~flagged])


def usual_edits(n_words: float) -> int:
    """The default radius for texts of this length: a third of its square root.

    A text's lead grows more slowly than its length, since most words say little about its class.

    >>> [usual_edits(n_words) for n_words in (3, 12, 30, 175, 1000)]
    [1, 1, 2, 4, 11]
    """
    return max(1, round(math.sqrt(n_words) / 3))


def _needs_guard(settings: TextSettings, opened: "saved.OpenedModel | None") -> bool:
    """Whether the method cannot see inside the model. If it cannot guard it either, refuse."""
    method = settings.method_class()
    kind = getattr(opened, "kind", settings.model_name)
    if not method.kinds or (kind in method.kinds and not settings.fine_tune):
        return False
    if issubclass(method, Guarding) and opened is not None:
        return True
    raise InputError(
        f"{method.name} works inside a model of kind {' or '.join(method.kinds)}, and cannot see "
        f"inside {kind}."
    )


def _method(settings: TextSettings, data: pd.DataFrame, unused: set[str]) -> Method:
    """The method with its synonym table, its radius, and those of its own settings that are set."""
    record = settings.method_class()
    table = SynonymTable({})
    if "synonyms" not in unused:
        table = load_synonyms(settings.synonyms, settings.profile)
    max_swaps = settings.max_swaps
    if max_swaps is None:
        counts_edits = settings.counts_edits()
        max_swaps = usual_edits(corpus.median_words(data)) if counts_edits else USUAL_SWAPS
    own = settings.model_dump(include=set(record.own_settings()), exclude_unset=True)
    method = record(table=table, max_swaps=max_swaps, batch_size=settings.batch_size, **own)
    _ = method.noise  # made now, so that it refuses a bad setting before anything is written
    return method


def _ignored(settings: TextSettings, unused: set[str]) -> list[str]:
    chosen = ", ".join(f"{choice.name} {choice.value}" for choice in settings.chosen())
    if not (names := sorted(settings.given & unused)):
        return []
    return [
        f"With {chosen} and model {settings.model_name}, {in_words(names, most=len(names))} "
        + ("have no effect, and were ignored." if names[1:] else "has no effect, and was ignored.")
    ]


def _unknown_labels(rows: pd.DataFrame, model: GivenModel | NewModel) -> list[str]:
    """A warning if some labels are not the model's. If none is, refuse."""
    labels = set(rows["label"]) - {""}
    if not (unknown := sorted(labels - set(model.classes))):
        return []
    mismatch = f"The labels {unknown[:10]} are not among the model's, {model.classes[:10]}."
    if len(unknown) < len(labels):
        return [f"{mismatch} Those rows count as wrong."]
    if isinstance(model, GivenModel):
        raise InputError(f"{mismatch} Name the model's columns with classes.")
    raise InputError(f"{mismatch} Relabel one side.")


def _overlap(rows: pd.DataFrame, train: pd.DataFrame) -> list[str]:
    both = rows["text"].isin(train["text"]).sum()
    if both <= MOST_OVERLAP * len(rows):
        return []
    return [f"{both:,} of the texts are also training texts, which inflates accuracy."]


def claim(
    plan: RunPlan, job: str, *, outputs: Collection[str] = (), inputs: Mapping[str, object] = {}
) -> RunFolder:
    """Take `out_dir`, or resume the same run there, and say what is about to be done.

    `outputs` names the job's own files. `inputs` has hashes of what else its rows depend on.
    """
    settings = plan.settings
    identity = {name: value for name, value in plan.parameters.items() if name not in _NOT_IDENTITY}
    identity |= {
        **inputs,
        **plan.defence.identity(),
        "job": job,
        "data": digest(plan.rows.reset_index(), plan.model.classes),
        "model": plan.model.identity(settings.folder),
        "synonyms": digest(plan.method.table.fingerprint(), plan.covered),
    }
    # No row depends on an unused setting, so whatever a resumed run has stored for one may stand.
    used = {name: value for name, value in identity.items() if name not in plan.unused}
    folder = RunFolder(
        settings.out_dir,
        (stored_identity(settings.folder) or {}) | used,
        [*outputs, *(["model", "guard.json"] if plan.trained else []), spot_check.FILE],
        derived=["model", "synonyms", "links", "train_data", "guarded", "texts_read"],
    )

    classes = in_words([*map(repr, plan.model.classes)])
    print(f"{len(plan.rows):,} texts to {job}, with classes {classes}.")
    if isinstance(plan.defence, NewGuard):
        print(
            f"Your model gets a guard: a small certified model ({plan.method.name}) that answers "
            f"the texts that it is sure of. {len(plan.defence.validation):,} texts set its "
            "threshold."
        )
    if isinstance(plan.defence, NewFilter):
        print(
            f"A certified filter for {plan.flag!r} is trained"
            f"{', to run beside your model' if plan.defence.beside_model else ''}. "
            f"{len(plan.defence.validation):,} harmless texts set its threshold."
        )
    if plan.trained:
        print(f"{len(plan.trained.train):,} texts to train on.")
    for line in (*plan.notes, *(f"Warning: {warning}" for warning in plan.warnings)):
        print(line)
    return folder
