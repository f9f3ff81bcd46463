"""How a text job's method meets its model: directly, as a new guard, or as a saved guard.

A guard is the method's own small model, which answers the texts that it is sure of and passes the
rest to the user's model (`thm-guard`).
"""

from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from dpbook.folder import RunFolder
from dpbook.jobs.text.corpus import (
    hold_out,
    read_validation,
    respell,
    reused_rows,
    rows_to_test,
    sample_rows,
    splits_data,
    usable_rows,
)
from dpbook.jobs.text.models import GivenModel, trained_once, training
from dpbook.jobs.text.settings import TextSettings
from lib.errors import InputError
from lib.runs.cache import digest
from lib.runs.claim import legacy, pinned, stored_identity
from lib.text.classifiers import Model
from lib.text.guard import Certified, Guard
from lib.text.models import saved
from lib.text.models.method import Defended, Guarding, Method, TrainedModel
from lib.text.models.spot_check import try_scores
from lib.text.models.thresholds import choose_threshold, fewest_validation_rows, guard_curve

#: A guard takes three validation rows for each row tested, within these bounds. With more, its
#: bound on the loss is tighter and it certifies more, but the user's model is asked more often.
FEWEST_VALIDATION, MOST_VALIDATION = 1000, 5000
#: The level of the tests for copies. Honest repeats come in pairs, and so fail them more often.
COPIES_ALPHA = 0.001
#: The share of the validation rows that the user's model must answer without an error.
LEAST_ANSWERED = 0.9
#: Rows on each side of the test of whether the user's model knows the training rows.
COMPARED_ROWS = 500
#: Thresholds kept in `guard.json`, for the report's plot.
PLOTTED_THRESHOLDS = 200
_NO_GUARD = "To certify your model's own answers, with no training, give -p method mask."


class Defence:
    """The method, applied to the model itself."""

    def __init__(self, method: Method) -> None:
        self.method = method
        self.warnings: list[str] = []

    def identity(self) -> dict[str, object]:
        """What a resumed run must find unchanged, apart from the settings.

        `guarded` says whether this run makes a guard, and `guard` names another run's.
        """
        return {"guarded": False, "guard": None}

    def defend(self, model: Model, folder: RunFolder) -> Defended:
        return self.method.defend(model)


class SavedGuard(Defence):
    """The guard or filter that the `certify` run in `out_dir` made for the same model."""

    def __init__(self, method: Method, model: GivenModel, out_dir: str) -> None:
        super().__init__(method)
        self._path = Path(out_dir).expanduser()
        run = stored_identity(self._path) or {}
        if run.get("job") != "certify" or not run["guarded"]:
            raise InputError(
                f"{out_dir} is not the out_dir of a certify run that guarded a model. If that run "
                "trained its own model, give the folder as model."
            )
        if run["method"] != method.name:
            raise InputError(
                f"{out_dir} holds no guard by {method.name}. Give -p defence {run['method']}."
            )
        #: The synonym table that the guard's certificates are about.
        self.table = type(method).load(self._path, run).table
        self._guard = saved.load_defended(self._path, model.model)

    def identity(self) -> dict[str, object]:
        return super().identity() | {"guard": digest(pinned(self._path))}

    def defend(self, model: Model, folder: RunFolder) -> Defended:
        return self._guard


def _without(rows: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """The `rows` whose text is not in `others`."""
    return rows[~rows["text"].isin(others["text"])]


def _more_often(first: pd.Series, second: pd.Series) -> bool:
    """Whether `first` is true clearly more often than `second`."""
    from scipy.stats import fisher_exact  # slow to import, and only a new guard needs it

    counts = [[each.sum(), (~each).sum()] for each in (first, second)]
    return bool(fisher_exact(counts, alternative="greater").pvalue < COPIES_ALPHA)


def _has_copies(train: pd.DataFrame, data: pd.DataFrame) -> bool:
    """Whether `data` repeats training texts clearly more or less often than training rows do.

    Then someone copied rows, perhaps to balance the classes, and a copy is no test of the guard.
    """
    within, between = train["text"].duplicated(keep=False), data["text"].isin(train["text"])
    return _more_often(within, between) or _more_often(between, within)


class NewGuard(Defence):
    """A guard that the job trains, and whose threshold it sets on validation rows.

    It shares out the `rows` to test, the `spare` rows of the data, and those `offered` for training
    into `rows`, `train` and `validation`. The validation rows are a random sample, repeats and all:
    a frequent text must weigh as much in the threshold as it will in service.
    """

    def __init__(
        self,
        method: Guarding,
        model: GivenModel,
        settings: TextSettings,
        *,
        rows: pd.DataFrame,
        spare: pd.DataFrame,
        offered: pd.DataFrame,
    ) -> None:
        super().__init__(method)
        self._model = model
        self._settings = settings
        self.max_accuracy_loss = method.max_accuracy_loss
        self.training = training(settings, method.usual_kind)._replace(as_guard=True)
        self.rows = rows
        self._pool = pd.concat([rows, spare]).sort_index()
        self._by_text = legacy(settings.folder).validation_by_text

        fewest = 0
        if not legacy(settings.folder).few_validation_rows:
            fewest = fewest_validation_rows(self.max_accuracy_loss)
        labelled = self._labelled(offered)
        self._require_each_class(labelled)
        # With only the fewest rows, one mistake would bar a threshold.
        given = read_validation(settings, model.classes)
        if given is None:
            self.train, self.validation = self._share_out(labelled, spare, wanted=2 * fewest)
        else:
            self.validation = self._labelled(given)
            self.train = self._apart(labelled, self.validation)
            self.warnings += reused_rows(self.validation, train=labelled, tested=rows)
        if len(self.validation) < fewest:
            raise InputError(
                f"A guard needs {fewest:,} validation rows to show that it costs your model at "
                f"most max_accuracy_loss={self.max_accuracy_loss:g}, and there are "
                f"{len(self.validation):,}. Give more rows, as data or validation_data, or a "
                f"larger max_accuracy_loss. {_NO_GUARD}"
            )
        self._require_each_class(self.train)

        if given is not None and self._model_has_seen(self.validation):
            self.warnings.append(
                "Your model does clearly better on validation_data than on data. If it was trained "
                "on those rows, the guard's threshold is higher than it need be."
            )
        if skipped := len(offered) - len(labelled):
            self.warnings.append(
                f"{skipped:,} training rows were left out, as they lack a usable text or one of "
                f"the model's labels, {model.classes[:10]}."
            )
        gone = labelled.drop(self.train.index).reset_index()
        if repeats := len(gone) - len(gone.merge(self.validation.reset_index())):
            self.warnings.append(
                f"{repeats:,} training rows were left out, as they repeat a validation row's text."
            )

    def identity(self) -> dict[str, object]:
        rows = digest(self.train, self.validation)
        return super().identity() | {"guarded": True, "train_data": rows}

    def defend(self, model: Model, folder: RunFolder) -> Defended:
        certified = cast(Certified, self.method.defend(trained_once(folder, self._fit)))
        if not (folder.path / "guard.json").exists():
            saved.save_guard(folder.path, self._choose_threshold(certified))
        threshold = saved.read_guard(folder.path)["threshold"]
        folder.pin("guard", repr(threshold))
        return Guard(certified, model, threshold=threshold)

    def _labelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The usable rows whose label is one of the model's."""
        rows = usable_rows(respell(rows, self._model.classes))
        return rows[rows["label"].isin(self._model.classes)]

    def _require_each_class(self, train: pd.DataFrame) -> None:
        if lacking := sorted(set(self._model.classes) - set(train["label"])):
            raise InputError(
                f"A guard needs training rows of each class, and has none of {lacking}. "
                f"Give some as train_data. {_NO_GUARD}"
            )

    def _share_out(
        self, train: pd.DataFrame, spare: pd.DataFrame, *, wanted: int
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The rows to train on, and the validation rows.

        Those are spare rows if there are enough, or else training rows, or else of `self.rows`.
        """
        settings = self._settings
        old, pool = self._by_text, self._pool
        most = max(min(3 * len(self.rows), MOST_VALIDATION), FEWEST_VALIDATION, wanted)
        sample = partial(sample_rows, limit=most, seed=settings.seed)

        def split(
            rows: pd.DataFrame, one_in: int, *, by_text: bool = old
        ) -> tuple[pd.DataFrame, pd.DataFrame]:
            """Hold out a larger share, up to half, if the usual one is too few."""
            one_in = min(one_in, max(2, round(len(rows) / wanted))) if wanted else one_in
            return hold_out(rows, seed=settings.seed, one_in=one_in, by_text=by_text)

        if splits_data(settings) and not old:
            whole = pd.concat([train, self._labelled(pool)])
            # The file's split put all the repeats of a text on one side, so draw from both.
            if not whole["text"].is_unique:
                validation = sample(split(whole, one_in=5)[1])
                self.rows = rows_to_test(settings, pool.drop(validation.index, errors="ignore"))
                return train.drop(validation.index, errors="ignore"), validation

        validation = self._labelled(_without(spare, self.rows) if old else spare)
        if len(validation) < max(FEWEST_VALIDATION, wanted):
            if (untested := _without(train, self.rows)).empty:
                raise InputError(
                    "A guard needs training rows that are not in data. Drop train_data."
                )
            by_text = old or _has_copies(train, pool)
            _, validation = split(untested if by_text else train, one_in=5, by_text=by_text)
            if self._model_has_seen(validation):
                self.rows, validation = split(self.rows, one_in=3)
                validation = self._labelled(validation)
                self.warnings.append(
                    f"Your model seems to know the training rows, so {len(validation):,} rows of "
                    "data are kept to set the guard's threshold, and only the rest are used. To "
                    "use them all, give other rows as validation_data."
                )
            else:
                validation = sample(validation)
                rest = _without(train, validation) if by_text else train.drop(validation.index)
                return rest, validation
        validation = sample(validation)
        return self._apart(train, validation), validation

    def _apart(self, train: pd.DataFrame, validation: pd.DataFrame) -> pd.DataFrame:
        """The training rows, less those that seem to be copies of validation rows.

        Honest repeats stay. The guard will meet texts that it was trained on, and may be sure of a
        wrong label for them, so the validation rows must have their share of those.
        """
        texts = train["text"]
        honest = [texts.duplicated(keep=False)]
        if not splits_data(self._settings):  # that split leaves no text on both sides
            honest.append(self._pool["text"].isin(texts))
        known = validation["text"].isin(texts)
        copies = texts.is_unique or any(_more_often(known, usual) for usual in honest)
        return _without(train, validation) if self._by_text or copies else train

    def testable(self, pool: pd.DataFrame) -> pd.DataFrame:
        """The rows of `pool` that are not validation rows. They may repeat the text of one."""
        if self._by_text:
            return _without(pool, self.validation)
        return pool[self.validation["text"].reindex(pool.index) != pool["text"]]

    def _model_has_seen(self, suspect: pd.DataFrame) -> bool:
        """Whether the model beats its accuracy on `self.rows` there, by two standard errors."""
        model = self._model

        def right(rows: pd.DataFrame) -> list[bool]:
            rows = sample_rows(rows, limit=COMPARED_ROWS, seed=0)
            found = zip(try_scores(model.model, rows["text"].tolist()), rows["label"], strict=True)
            return [row is not None and model.classes[row.argmax()] == y for row, y in found]

        there, here = right(suspect), right(usable_rows(self.rows))
        error = np.sqrt(np.var(there) / len(there) + np.var(here) / len(here))
        return bool(np.mean(there) - np.mean(here) > 2 * error)

    def _fit(self) -> TrainedModel:
        """It trains on column numbers, so that its columns are in the order of the user's."""
        classes = self._model.classes
        columns = self.train["label"].map(classes.index)
        guard = self.method.train(self.train["text"], columns, self.training)
        guard.classes = classes
        return guard

    def _choose_threshold(self, certified: Certified) -> saved.GuardFile:
        found = try_scores(self._model.model, self.validation["text"].tolist())
        rows = self.validation[[row is not None for row in found]]
        if len(rows) < LEAST_ANSWERED * len(found):
            raise InputError(
                f"The model {self._settings.model} failed on {len(found) - len(rows):,} of the "
                f"{len(found):,} validation rows. The same command tries them again."
            )
        wanted = rows["label"].map(self._model.classes.index).to_numpy()
        answers = np.array([row.argmax() for row in found if row is not None])
        texts = rows["text"].tolist()
        curve = guard_curve(certified, texts, wanted, answers, max_swaps=self.method.max_swaps)
        threshold = choose_threshold(curve, max_accuracy_loss=self.max_accuracy_loss)
        # Counted from the last threshold, at which the user's model gives every answer.
        evenly_spaced = curve.index[::-1] % (1 + len(curve) // PLOTTED_THRESHOLDS) == 0
        plotted = curve[evenly_spaced | (curve["threshold"] == threshold)]
        return {
            "threshold": threshold,
            "n_validation_rows": len(rows),
            "curve": {name: plotted[name].tolist() for name in plotted.columns},
        }
