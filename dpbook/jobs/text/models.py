"""A text job's base model: the user's own as it is, a new one, or the user's fine-tuned.

Making one of these reads and checks. Only `load` trains, or writes to the run's folder.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pandas as pd

from dpbook.folder import RunFolder
from dpbook.jobs.text.corpus import class_names, respell, spread, unusable, usable_rows
from dpbook.jobs.text.settings import WINDOWS, TextSettings
from lib.errors import InputError
from lib.runs.cache import digest
from lib.runs.claim import stored_identity
from lib.text.classifiers import Model, scores
from lib.text.models import saved
from lib.text.models.imported import Imported, check_repeatable
from lib.text.models.labels import aligned, label_key
from lib.text.models.method import Method, TrainedModel, Training
from lib.text.models.spot_check import BATCH, SpotCheck

if TYPE_CHECKING:
    from lib.text.models.huggingface import HuggingFaceClassifier

#: Texts on which a given model must answer the same each time, alone and in a batch.
PROBED_TEXTS = 8
#: Further texts whose scores the run keeps, to know the model again when it is served.
KEPT_TEXTS = 16
#: Texts whose predicted classes show if a resumed run's model has other weights.
PREDICTED_TEXTS = 1000
#: Epochs of fine-tuning on the noise, unless `noisy_epochs` is given.
TUNING_EPOCHS = 2


def training(settings: TextSettings, kind: str) -> Training:
    return Training(
        kind,
        window=settings.window or WINDOWS.get(kind),
        clean_epochs=settings.clean_epochs,
        noisy_epochs=settings.noisy_epochs,
        profile=settings.profile,
        seed=settings.seed,
    )


def trained_once(folder: RunFolder, train: Callable[[], TrainedModel]) -> TrainedModel:
    """The model in the run's `model/`. If there is none yet, `train` makes it."""
    path = folder.path / "model"
    if not saved.holds_model(path):
        unfinished = path.with_name(".model.partial")
        train().save(unfinished)
        shutil.rmtree(path, ignore_errors=True)
        unfinished.rename(path)
    model = saved.load_classifier(path)
    folder.pin("model", saved.model_digest(model, path))
    return model


class GivenModel:
    """The user's model, used as it is. `classes` is the label of each of its columns."""

    def __init__(
        self,
        settings: TextSettings,
        model: saved.OpenedModel,
        data: pd.DataFrame,
        rows: pd.DataFrame,
    ) -> None:
        self.model = model
        self.classes, self.warnings = _column_labels(model, settings.classes, data)
        probed = _answered_texts(model, data)
        probe = check_repeatable(model, probed)
        if isinstance(model, Imported):
            model.expect(probed, probe)
        if len({*map(label_key, self.classes)}) != len(self.classes):
            raise InputError(f"classes names a label twice: {self.classes}.")
        if len(self.classes) != probe.shape[1]:
            raise InputError(
                f"The model {settings.model} returns {probe.shape[1]} scores a text, but the "
                f"labels are {self.classes[:10]}. Name the model's columns in order, as in: "
                "-p classes neg,pos"
            )

        code = saved.model_digest(model, saved.model_folder(Path(settings.model_name).expanduser()))
        if _is_hugging_face(model):  # it is slow, and `code` has its weights
            predictions = []
            self._digest = digest([code])
        else:
            predictions = _predictions(model, spread(rows, PREDICTED_TEXTS))
            self._digest = digest([code, probe.round(2).tolist(), predictions])
        self.spot_check = SpotCheck.of(model, probed + spread(rows, KEPT_TEXTS), code, predictions)

    def identity(self, out_dir: Path) -> str:
        """What a resumed run must find unchanged."""
        run = stored_identity(out_dir)
        kept = SpotCheck.load(out_dir) if run else None
        if not (run and kept):
            return self._digest
        # An outage would change the digest, so compare only what the model answered both times.
        same = kept.agrees(self.spot_check) and kept.fits(self.model)
        return run["model"] if same else "another"

    def load(self, method: Method, folder: RunFolder) -> Model:
        if not SpotCheck.load(folder.path):
            self.spot_check.save(folder.path)
        return self.model


class NewModel:
    """A model that the job trains for its method, on the usable rows of `offered`."""

    def __init__(self, settings: TextSettings, offered: pd.DataFrame, rows: pd.DataFrame) -> None:
        usable = usable_rows(offered)
        self.classes = class_names(usable["label"])
        if len(self.classes) < 2:
            raise InputError(
                f"Training needs at least two labels, but the training rows have {self.classes}."
            )
        self.train = respell(usable, self.classes)
        self.training = training(settings, settings.model_name)
        self.warnings = []
        if skipped := len(offered) - len(usable):
            self.warnings.append(
                f"{skipped:,} training rows were left out, as they lack a usable text or a label."
            )
        self._digest = digest([settings.model_name, digest(usable)])
        self._kept_texts = spread(rows, KEPT_TEXTS)

    def identity(self, out_dir: Path) -> str:
        return self._digest

    def load(self, method: Method, folder: RunFolder) -> Model:
        model = trained_once(folder, lambda: self._fit(method))
        SpotCheck.of(model, self._kept_texts).save(folder.path)
        return model

    def _fit(self, method: Method) -> TrainedModel:
        return method.train(self.train["text"], self.train["label"], self.training)


class TunedModel(NewModel):
    """A Hugging Face model that the job fine-tunes on its method's noise."""

    def __init__(self, settings: TextSettings, offered: pd.DataFrame, rows: pd.DataFrame) -> None:
        start = None
        if not settings.trains_from_scratch:
            start = saved.open_model(settings.model_name, new_head=True)
        if not _is_hugging_face(start):
            raise InputError(
                f"fine_tune is for a Hugging Face model, which {settings.model_name} is not."
            )
        super().__init__(settings, offered, rows)
        self._model = cast("HuggingFaceClassifier", start)
        self._learning_rate = settings.learning_rate
        # A head whose labels match the data's keeps its order, so that training starts from it.
        ordered = settings.classes or _matched_by_name(self._model.classes, self.classes) or []
        if sorted(ordered) == sorted(self.classes):
            self.classes = ordered

    def _fit(self, method: Method) -> TrainedModel:
        how = self.training
        stages = [(None, how.clean_epochs)] if how.clean_epochs else []
        noisy = method.noise, TUNING_EPOCHS if how.noisy_epochs is None else how.noisy_epochs
        for noise, epochs in (*stages, noisy):
            self._model.fine_tune(
                self.train["text"],
                self.train["label"],
                classes=self.classes,
                noise=noise,
                epochs=epochs,
                learning_rate=self._learning_rate,
                seed=how.seed,
            )
        return self._model


def _is_hugging_face(model: object) -> bool:
    """Without importing transformers."""
    return hasattr(model, "fine_tune")


def _answered_texts(model: Model, data: pd.DataFrame) -> list[str]:
    """Those of the first texts that the model answers. Failing on all of them is an error."""
    answered = []
    failure = InputError("Every text is empty or too long. Is it the right text_column?")
    for text in [text for text in data["text"].unique() if not unusable(text)][:PROBED_TEXTS]:
        try:
            scores(model, [text])
            answered.append(text)
        except InputError as error:
            failure = error
    if not answered:
        raise failure
    return answered


def _predictions(model: Model, texts: list[str]) -> list[list[int] | None]:
    """The classes of each batch of texts, or None for a batch that the model fails on."""
    found: list[list[int] | None] = []
    for start in range(0, len(texts), BATCH):
        try:
            found.append(scores(model, texts[start : start + BATCH]).argmax(axis=1).tolist())
        except InputError:
            found.append(None)
    return found


def _matched_by_name(own: list[str], labels: list[str]) -> list[str] | None:
    """A model's `own` labels, spelt as the data's `labels` are, if each of those names one.

    A label of three letters or more may also name the only one that begins with it.

    >>> _matched_by_name(["POSITIVE", "NEGATIVE"], ["neg", "pos"])
    ['pos', 'neg']
    """
    columns = list(own)
    keys = [label_key(name) for name in own]
    for label in labels:
        key = label_key(label)
        found = [i for i, other in enumerate(keys) if other == key]
        if not found and len(key[2]) >= 3:
            found = [i for i, other in enumerate(keys) if other[2].startswith(key[2])]
        if len(found) != 1:
            return None
        columns[found[0]] = label
    return columns if own and set(labels) <= set(columns) else None


def _column_labels(
    model: saved.OpenedModel, named: list[str] | None, data: pd.DataFrame
) -> tuple[list[str], list[str]]:
    """The label of each of the model's columns, and a warning if that is a guess.

    `named` is the `classes` setting. If it has the model's own labels, the model's order wins.
    """
    if hasattr(model, "kind"):  # a job saved it, with the labels that it was trained on
        same = not named or {*map(label_key, named)} == {*map(label_key, model.classes)}
        return (model.classes if same else named or []), []
    labels = named or class_names(data["label"])
    if isinstance(model, Imported):
        model.learn_classes([text for text in data["text"] if not unusable(text)], labels)
    matched = _matched_by_name(model.classes, labels)
    if matched and (not named or len(matched) == len(named)):
        return matched, []
    if named or not model.classes:
        return labels, []
    guessed = aligned(labels, model.classes)
    warning = (
        f"The model's labels {model.classes[:10]} were taken to mean {guessed[:10]}, in that "
        "order. If they do not, name them with classes."
    )
    return guessed, [warning]
