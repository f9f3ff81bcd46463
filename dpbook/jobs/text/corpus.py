"""Labelled texts for a job: reading them, holding some out, sampling, and matching labels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dpbook.jobs.text.settings import TextSettings
from lib.data import load_ag_news, load_imdb
from lib.errors import InputError
from lib.runs.tables.labelled import read_labelled
from lib.runs.tables.names import select_columns
from lib.runs.tables.source import Source
from lib.text.models.labels import label_key, sorted_labels

BUILT_IN = {"imdb": load_imdb, "ag_news": load_ag_news}
MAX_CLASSES = 1000
MAX_TEXTS = 10_000_000


def read_texts(source: str, part: str, settings: TextSettings) -> pd.DataFrame:
    """`text` and `label` from a file, or from the `train` or `test` part of a built-in set."""
    columns = [settings.text_column, settings.label_column]
    if source in BUILT_IN:
        rows = BUILT_IN[source](settings.profile)[part == "test"]
        # The column names are the user's file's, which a built-in training set need not share.
        rows = select_columns(rows, columns if part == "test" else ["text", "label"], source)
    elif not Path(source).suffix and not Path(source).exists():
        raise InputError(f"{source!r} is neither a file nor one of {', '.join(BUILT_IN)}.")
    else:
        layout = settings.pick("encoding", "header", "sheet")
        file = Source(path=Path(source), named=columns, most_rows=MAX_TEXTS, **layout)
        rows = read_labelled(file)
    rows = rows.set_axis(["text", "label"], axis=1)
    rows = rows.assign(label=rows["label"].str.strip())
    if (distinct := rows["label"].nunique()) > MAX_CLASSES:
        raise InputError(
            f"The column {columns[1]!r} of {source} has {distinct:,} different labels; "
            f"the limit is {MAX_CLASSES:,}. Is it the right label_column?"
        )
    return rows


def class_names(labels: Iterable[str]) -> list[str]:
    """One name for each label, its commonest spelling, in sorted order."""
    spelling: dict[object, str] = {}
    for label, _ in Counter(filter(None, labels)).most_common():
        spelling.setdefault(label_key(label), label)
    return sorted_labels(spelling.values())


def respell(rows: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """Spell each label as the class that it matches, if any."""
    spelling = {label_key(name): name for name in classes}
    return rows.assign(label=[spelling.get(label_key(label), label) for label in rows["label"]])


def hold_out(
    rows: pd.DataFrame, *, seed: int, one_in: int = 5
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Most rows, and one in `one_in` of each label's texts. No text is on both sides."""
    distinct = rows.drop_duplicates("text")
    distinct = distinct.sample(frac=1, random_state=np.random.default_rng(seed))
    held = distinct["text"][distinct.groupby("label").cumcount() % one_in == 1]
    is_test = rows["text"].isin(held)
    if not is_test.any():
        raise InputError(f"{len(rows)} rows are too few to train on some and certify the others.")
    return rows[~is_test], rows[is_test]


def sample_rows(rows: pd.DataFrame, *, limit: int | None, seed: int) -> pd.DataFrame:
    """At most `limit` rows, in their order. A larger limit gives a superset."""
    return rows.iloc[np.sort(np.random.default_rng(seed).permutation(len(rows))[:limit])]
