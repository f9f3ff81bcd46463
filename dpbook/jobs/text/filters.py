"""A one-sided filter in a text job: the rows that train it, and those that set its threshold.

The filter flags one class. Beside a user's model, a text is flagged if either flags it.
"""

from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from dpbook.folder import RunFolder
from dpbook.jobs.text import corpus
from dpbook.jobs.text.defences import Defence
from dpbook.jobs.text.models import GivenModel, NewModel, trained_once, training
from dpbook.jobs.text.settings import JobSettings, TextSettings
from lib.errors import InputError
from lib.runs.cache import digest
from lib.runs.files import read_json
from lib.text import EitherFlags, Filter, train_filter
from lib.text.classifiers import Model
from lib.text.filter import fewest_harmless
from lib.text.models import saved
from lib.text.models.labels import label_key
from lib.text.models.method import Defended, Method, TrainedModel

#: The harmless texts that the job would like for a threshold. With fewer, the threshold must be
#: higher to give the same confidence, and the filter catches less.
WANTED_HARMLESS = 1000


def saved_filter(source: str | None) -> Filter | None:
    """The filter in a folder, which may be a run's `out_dir`. None for anything else."""
    if not source or not Path(source).expanduser().is_dir():
        return None
    folder = saved.model_folder(Path(source).expanduser())
    about = read_json(folder / "model.json") if (folder / "model.json").exists() else None
    is_filter = isinstance(about, dict) and about.get("format") == "dpbook-filter"
    return Filter.load(folder) if is_filter else None


def with_saved_flag(settings: JobSettings, *sources: str | None) -> JobSettings:
    """If one of `sources` holds a filter, `flag` is that filter's."""
    for source in sources:
        if found := saved_filter(source):
            if settings.flag and label_key(settings.flag) != label_key(found.flag):
                raise InputError(f"The filter in {source} flags {found.flag!r}. Leave out flag.")
            return settings.model_copy(update={"flag": found.flag})
    return settings


def two_sided(rows: pd.DataFrame, flag: str) -> pd.DataFrame:
    """`rows`, with every label but `flag` replaced by one: `not spam`, for example."""
    kept = [not label or label_key(label) == label_key(flag) for label in rows["label"]]
    return rows.assign(label=rows["label"].where(np.array(kept, bool), f"not {flag}"))


class NewFilter(Defence):
    """A filter that the job trains on the rows `offered`.

    Its threshold is set on the harmless rows of `validation_data`, or else on a random sample of
    the other rows. They count as they occur, repeats and all: a frequent text must weigh as much in
    the threshold as it will in service. The user's model is never asked about them.

    `pool` has the rows that may be tested. The attribute of that name has those that are left.
    """

    def __init__(
        self,
        method: Method,
        model: GivenModel | NewModel,
        settings: TextSettings,
        *,
        flag: str,
        pool: pd.DataFrame,
        offered: pd.DataFrame,
    ) -> None:
        super().__init__(method)
        self._settings = settings
        self._classes = model.classes
        self.flag = flag
        self.beside_model = isinstance(model, GivenModel)
        self.training = training(settings, "vote")

        usable = corpus.usable_rows(corpus.respell(offered, model.classes))
        self.train, self.pool = usable, pool
        given = corpus.read_validation(settings, model.classes)
        if given is not None:
            self.validation = given[given["label"] != flag]
            self.warnings += corpus.reused_rows(self.validation, train=usable, tested=pool)
        elif not corpus.splits_data(settings):
            self.validation = self._sample(usable)
            self.train = usable.drop(self.validation.index)
        else:
            # The split of one file keeps all copies of a text on one side, so draw from both.
            self.validation = self._sample(pd.concat([usable, corpus.usable_rows(pool)]))
            self.train = usable.drop(self.validation.index, errors="ignore")
            self.pool = pool.drop(self.validation.index, errors="ignore")
        if self.validation.empty:
            raise InputError(
                f"A filter sets its threshold on texts that are not {flag!r}, and there are none "
                "to spare. Give some as validation_data."
            )
        if (self.train["label"] == flag).nunique() < 2:
            raise InputError(
                f"A filter needs training rows of {flag!r} and of another class. Give both, in "
                "data or train_data."
            )
        if self.beside_model and (skipped := len(offered) - len(usable)):
            self.warnings.append(
                f"{skipped:,} training rows were left out, as they lack a usable text or a label."
            )

    def _sample(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A fifth of the harmless rows: up to a third if more are wanted, or half if needed."""
        harmless = rows[rows["label"] != self.flag]
        n, fewest = len(harmless), fewest_harmless(self._settings.false_positive_rate)
        limit = max(n // 5, min(max(WANTED_HARMLESS, fewest), n // 3), min(fewest, n // 2))
        return corpus.sample_rows(harmless, limit=limit, seed=self._settings.seed)

    def identity(self) -> dict[str, object]:
        rows = digest(self.train, self.validation)
        return super().identity() | {"guarded": self.beside_model, "train_data": rows}

    def fit(self) -> Filter:
        return train_filter(
            self.train["text"],
            self.train["label"],
            flag=self.flag,
            harmless=self.validation["text"],
            max_swaps=self.method.max_swaps,
            false_positive_rate=self._settings.false_positive_rate,
            classes=self._classes,
            seed=self._settings.seed,
        )

    def defend(self, model: Model, folder: RunFolder) -> Defended:
        if not self.beside_model:
            return model
        return EitherFlags(cast(Filter, trained_once(folder, self.fit)), model)


class FilterAlone(NewModel):
    """A run's model when the user gave none: the filter itself."""

    def __init__(self, settings: TextSettings, defence: NewFilter, rows: pd.DataFrame) -> None:
        super().__init__(settings, defence.train, rows)
        self._defence = defence

    def _fit(self, method: Method) -> TrainedModel:
        return self._defence.fit()
