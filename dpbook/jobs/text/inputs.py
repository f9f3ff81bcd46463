"""A text job's rows and base model, read and checked before anything is trained."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpbook.jobs.text.corpus import (
    BUILT_IN,
    class_names,
    hold_out,
    read_texts,
    respell,
    sample_rows,
)
from dpbook.jobs.text.settings import TextSettings
from lib.errors import InputError
from lib.runs.cache import digest
from lib.runs.claim import pinned, stored_identity
from lib.text.classifiers import Model, scores
from lib.text.models.imported import Imported, check_repeatable
from lib.text.models.labels import aligned, label_key
from lib.text.models.saved import model_digest, model_folder, open_model
from lib.text.models.spot_check import SpotCheck, try_scores
from lib.text.models.thresholds import fewest_validation_rows
from lib.text.words import Text

MAX_CHARACTERS = 100_000
BUILT_IN_LIMIT = {"quick": 100, "paper": 2000}
#: A guard wants three validation rows for each row used, within these bounds.
FEWEST_VALIDATION, MOST_VALIDATION = 1000, 5000
_NO_GUARD = "To certify your model's own answers, with no training, give -p method mask."


def unusable(text: str) -> str:
    """Why a text is not given to the model, or "" if it is."""
    if len(text) > MAX_CHARACTERS:
        return f"the text is longer than the limit, {MAX_CHARACTERS:,} characters"
    return "" if text.strip() else "the text is empty"


@dataclass
class Inputs:
    #: The rows to use, indexed by their place in the data.
    rows: pd.DataFrame
    #: The label of each of the model's columns.
    classes: list[str]
    #: What a resumed run must find unchanged about the model.
    model_identity: Any
    #: The user's model, the rows to train one on or, for a guard, both and its validation rows.
    model: Model | None = None
    train: pd.DataFrame | None = None
    validation: pd.DataFrame | None = None
    spot_check: SpotCheck | None = None
    #: The model that fine-tuning starts from.
    start: Any = None
    #: The usual length of a text in all of `data`.
    median_words: int = 0
    warnings: list[str] = field(default_factory=list)

    def fault(self, number: int) -> str:
        """Why a row is not given to the model, or "" if it is."""
        return unusable(self.rows.at[number, "text"])

    def spread(self, count: int) -> list[str]:
        """About `count` usable texts, from all through the rows."""
        texts = self.rows["text"][:: 1 + len(self.rows) // count]
        return [text for text in texts if not unusable(text)]


def _usable(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[(rows["label"] != "") & (rows["text"].map(unusable) == "")]


def _median_words(texts: pd.Series) -> int:
    """Of about a thousand of the usable texts."""
    usable = [text for text in texts if not unusable(text)]
    lengths = [len(Text(text).words) for text in usable[:: 1 + len(usable) // 1000]]
    return round(np.median(lengths or [0]))


def _probe(model: Model, rows: pd.DataFrame) -> tuple[list[str], list[list[float]]]:
    """A few texts' scores. A model that fails on some rows is let through; on all, it is not."""
    texts = []
    failure = None
    for text in [text for text in rows["text"].unique() if not unusable(text)][:8]:
        try:
            scores(model, [text])
            texts.append(text)
        except InputError as error:
            failure = error
    if not texts:
        raise failure or InputError("Every text is empty or too long. Is it the right text_column?")
    found = check_repeatable(model, texts)
    if isinstance(model, Imported):
        model.expect(texts, found)
    return texts, found.round(2).tolist()


def _predictions(model: Model, texts: list[str]) -> list[list[int] | None]:
    """The classes of many texts, which show if a callable has loaded other weights."""
    found: list[list[int] | None] = []
    for start in range(0, len(texts), 32):
        try:
            found.append(scores(model, texts[start : start + 32]).argmax(axis=1).tolist())
        except InputError:
            found.append(None)
    return found


def _named_columns(own: list[str], labels: list[str]) -> list[str] | None:
    """A model's own labels, spelt as the data spells them, if each of the data's names one.

    `neg` names `NEGATIVE`, as long as it begins no other label.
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


def _own_model(
    settings: TextSettings, model: Any, rows: pd.DataFrame, whole: pd.DataFrame
) -> Inputs:
    spec = str(settings.model)
    names = settings.classes
    labels = class_names(whole["label"])
    code = model_digest(model, model_folder(Path(spec).expanduser()))
    warnings = []
    if hasattr(model, "kind"):
        if not names or {*map(label_key, names)} == {*map(label_key, model.classes)}:
            names = model.classes
    else:
        if isinstance(model, Imported):
            model.learn_classes([t for t in whole["text"] if not unusable(t)], names or labels)
        # Labels that name the model's columns are put in its order, however they were given.
        matched = _named_columns(model.classes, names or labels)
        names = matched if matched and (not names or len(matched) == len(names)) else names
        if not names and model.classes:
            labels = aligned(labels, model.classes)
            warnings.append(
                f"The model's labels {model.classes[:10]} were taken to mean {labels[:10]}, in "
                "that order. If they do not, name them with classes."
            )
    probed, probe = _probe(model, whole)
    names = names or labels
    if len({*map(label_key, names)}) != len(names):
        raise InputError(f"classes names a label twice: {names}.")
    if len(names) != len(probe[0]):
        raise InputError(
            f"The model {spec} returns {len(probe[0])} scores a text, but the labels are "
            f"{names[:10]}. Name the model's columns in order, as in: -p classes neg,pos"
        )
    inputs = Inputs(rows, names, [code], model=model, warnings=warnings)
    predictions = []
    # A Hugging Face model is slow, and its weights are in `code`.
    if not hasattr(model, "fine_tune"):
        predictions = _predictions(model, inputs.spread(1000))
        inputs.model_identity += [probe, predictions]
    inputs.spot_check = SpotCheck.of(model, probed + inputs.spread(16), code, predictions)
    return inputs


def _to_fine_tune(
    settings: TextSettings, model: Any, rows: pd.DataFrame, train: pd.DataFrame
) -> Inputs:
    """A head whose labels match the data's keeps its order, so that training starts from it."""
    if not hasattr(model, "fine_tune"):
        raise InputError(f"fine_tune is for a Hugging Face model, which {settings.model} is not.")
    inputs = _to_train(settings, rows, train)
    inputs.start = model
    ordered = settings.classes or _named_columns(model.classes, inputs.classes) or []
    if sorted(ordered) == sorted(inputs.classes):
        inputs.classes = ordered
    return inputs


def _to_train(settings: TextSettings, rows: pd.DataFrame, train: pd.DataFrame) -> Inputs:
    usable = _usable(train)
    classes = class_names(usable["label"])
    if len(classes) < 2:
        raise InputError(
            f"Training needs at least two labels, but the training rows have {classes}."
        )
    inputs = Inputs(rows, classes, [settings.model, digest(usable)], train=respell(usable, classes))
    if skipped := len(train) - len(usable):
        inputs.warnings.append(
            f"{skipped:,} training rows were left out, as they lack a usable text or a label."
        )
    return inputs


def _has_seen(inputs: Inputs, rows: pd.DataFrame) -> bool:
    """Whether the user's model does so much better on `rows` that it was surely trained on them."""
    hits = []
    for part in (rows, _usable(respell(inputs.rows, inputs.classes))):
        part = sample_rows(part, limit=500, seed=0)
        found = zip(try_scores(inputs.model, part["text"].tolist()), part["label"], strict=True)  # type: ignore[arg-type]
        hits.append([row is not None and inputs.classes[row.argmax()] == y for row, y in found])
    error = np.sqrt(sum(np.var(part) / len(part) for part in hits))
    return bool(np.mean(hits[0]) - np.mean(hits[1]) > 2 * error)


def _labelled(rows: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    rows = _usable(respell(rows, classes))
    return rows[rows["label"].isin(classes)]


def _require_each_class(train: pd.DataFrame, classes: list[str]) -> None:
    if lacking := sorted(set(classes) - set(train["label"])):
        raise InputError(
            f"A guard needs training rows of each class, and has none of {lacking}. "
            f"Give some as train_data. {_NO_GUARD}"
        )


def _validation_rows(
    settings: TextSettings, inputs: Inputs, train: pd.DataFrame, spare: pd.DataFrame, *, fewest: int
) -> pd.DataFrame:
    """Rows that are not certified, and that the user's model was not trained on."""
    # With only the fewest rows, one mistake would bar a threshold.
    wanted = 2 * fewest
    most = max(min(3 * len(inputs.rows), MOST_VALIDATION), FEWEST_VALIDATION, wanted)

    def split(rows: pd.DataFrame, one_in: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Hold out a larger share, up to half, if the usual one is too few."""
        one_in = min(one_in, max(2, round(len(rows) / wanted))) if wanted else one_in
        return hold_out(rows, seed=settings.seed, one_in=one_in)

    validation = _labelled(spare[~spare["text"].isin(inputs.rows["text"])], inputs.classes)
    if len(validation) < max(FEWEST_VALIDATION, wanted):
        apart = train[~train["text"].isin(inputs.rows["text"])]
        if apart.empty:
            raise InputError("A guard needs training rows that are not in data. Drop train_data.")
        _, validation = split(apart, one_in=5)
        if _has_seen(inputs, validation):
            inputs.rows, validation = split(inputs.rows, one_in=3)
            validation = _labelled(validation, inputs.classes)
            inputs.warnings.append(
                f"Your model seems to know the training rows, so {len(validation):,} rows of data "
                "are kept to set the guard's threshold, and only the rest are used."
            )
    return sample_rows(validation, limit=most, seed=settings.seed)


def _add_guard(
    settings: TextSettings, inputs: Inputs, offered: pd.DataFrame, spare: pd.DataFrame
) -> None:
    """Share out the rows `offered` for training and the `spare` rows of `data`."""
    limit = settings.accuracy_limit
    fewest = 0 if settings.has_first_defaults() else fewest_validation_rows(limit)
    train = _labelled(offered, inputs.classes)
    _require_each_class(train, inputs.classes)
    validation = _validation_rows(settings, inputs, train, spare, fewest=fewest)
    if len(validation) < fewest:
        raise InputError(
            f"A guard needs {fewest:,} validation rows to show that it costs your model at most "
            f"max_accuracy_loss={limit:g}, and there are {len(validation):,}. Give more labelled "
            f"rows, in data or train_data, or a larger max_accuracy_loss. {_NO_GUARD}"
        )
    inputs.validation = validation
    inputs.train = train[~train["text"].isin(validation["text"])]
    _require_each_class(inputs.train, inputs.classes)

    if skipped := len(offered) - len(train):
        inputs.warnings.append(
            f"{skipped:,} training rows were left out, as they lack a usable text or one of the "
            f"model's labels, {inputs.classes[:10]}."
        )
    moved = len(train.reset_index().merge(validation.reset_index()))
    if repeats := len(train) - len(inputs.train) - moved:
        inputs.warnings.append(
            f"{repeats:,} training rows were left out, as they repeat a validation row's text."
        )


def _needs_guard(settings: TextSettings, model: Any) -> bool:
    """Whether the method cannot see inside the model. If it cannot guard it either, refuse."""
    method = settings.record
    kind = getattr(model, "kind", settings.model)
    if not method.kinds or (kind in method.kinds and not settings.fine_tune):
        return False
    if method.guards and model is not None and not settings.fine_tune:
        return True
    raise InputError(
        f"{method.name} works inside a model of kind {' or '.join(method.kinds)}, and cannot see "
        f"inside {kind}."
    )


def _held_out_by(run: str, whole: pd.DataFrame) -> pd.DataFrame | None:
    """The rows of this file that a run kept for testing, if it was trained on the others."""
    folder = Path(run).expanduser()
    with suppress(OSError, ValueError):
        identity = stored_identity(folder)
        if identity and "model" in pinned(folder):
            held = hold_out(whole, seed=identity["seed"])[1]
            lines = (folder / "rows.jsonl").read_bytes().splitlines()
            if lines and {json.loads(line)["row"] for line in lines} <= set(held.index):
                return held
    return None


def _check_labels(inputs: Inputs) -> None:
    given = inputs.rows["label"][inputs.rows["label"] != ""]
    if strange := sorted(set(given) - set(inputs.classes)):
        mismatch = f"The labels {strange[:10]} are not among the model's, {inputs.classes[:10]}."
        if not given.isin(inputs.classes).any():
            fix = "Name the model's columns with classes." if inputs.model else "Relabel one side."
            raise InputError(f"{mismatch} {fix}")
        inputs.warnings.append(f"{mismatch} Those rows count as wrong.")


def read_inputs(settings: TextSettings, *, guard: str | None = None) -> Inputs:
    """Read `data`, choose the rows, and load the model, the rows to train one on, or both."""
    whole = read_texts(settings.data, "test", settings)
    whole = pool = respell(whole, class_names(whole["label"]))
    built_in = settings.data in BUILT_IN
    train = None
    model = None
    if not settings.trains_from_scratch:
        model = open_model(str(settings.model), new_head=bool(settings.fine_tune))
    guarded = not guard and _needs_guard(settings, model)
    if model is None or settings.fine_tune or guarded:
        if settings.train_data or built_in:
            train = read_texts(settings.train_data or settings.data, "train", settings)
        else:
            train, pool = hold_out(whole, seed=settings.seed)
    elif settings.train_data:
        raise InputError(
            f"train_data is for a model or a guard that the job trains, or for fine_tune; "
            f"{settings.model} is used as it is."
        )
    unseen = None if model is None else _held_out_by(guard or str(settings.model), whole)
    if guard and unseen is not None:
        pool = unseen
    limit = settings.limit or (BUILT_IN_LIMIT[settings.profile] if built_in else None)
    rows = sample_rows(pool, limit=limit, seed=settings.seed)
    if train is None or guarded:
        inputs = _own_model(settings, model, rows, whole)
    elif settings.fine_tune:
        inputs = _to_fine_tune(settings, model, rows, train)
    else:
        inputs = _to_train(settings, rows, train)

    inputs.rows = respell(rows, inputs.classes)
    inputs.median_words = _median_words(whole["text"])
    _check_labels(inputs)
    if unseen is not None and not rows.index.isin(unseen.index).all():
        inputs.warnings.append("The model was trained on most of data, which inflates accuracy.")
    if train is None:
        return inputs
    if guarded:
        _add_guard(settings, inputs, train, spare=pool.drop(rows.index))
    both = rows["text"].isin(train["text"]).sum()
    if both > len(rows) / 50:
        inputs.warnings.append(
            f"{both:,} of the texts are also training texts, which inflates accuracy."
        )
    return inputs
