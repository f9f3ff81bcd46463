"""Labelled texts for a job: reading them, holding some out, sampling, and matching labels."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import cycle, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from dpbook.jobs.text.settings import TextSettings, in_words
from lib.data import load_ag_news, load_imdb
from lib.errors import InputError
from lib.runs.claim import pinned, stored_identity
from lib.runs.tables.labelled import read_labelled
from lib.runs.tables.names import select_columns
from lib.runs.tables.source import Source
from lib.text.attacks.cheap import EVERYDAY_WORDS, PADDING, padding_words, word_shares
from lib.text.lexicon.unicode import unicode_folding
from lib.text.models.labels import label_key, sorted_labels
from lib.text.models.spot_check import SpotCheck
from lib.text.words import Text

BUILT_IN = {"imdb": load_imdb, "ag_news": load_ag_news}
#: Rows of a built-in set that each profile tests, unless `limit` is given.
BUILT_IN_LIMIT = {"quick": 100, "paper": 2000}
MAX_CLASSES = 1000
MAX_TEXTS = 10_000_000
MAX_CHARACTERS = 100_000
#: If this share of the validation rows seems copied from other rows, warn. Past the second, refuse.
SOME_COPIED, MOST_COPIED = 0.05, 0.5
#: Texts of each class from which an attacker learns what to pad with.
PADDING_TEXTS = 300


def _read_texts(source: str, part: str, settings: TextSettings) -> pd.DataFrame:
    """`text` and `label` from a file, or from the `train` or `test` part of a built-in set."""
    columns = [settings.text_column, settings.label_column]
    if source in BUILT_IN:
        rows = BUILT_IN[source](settings.profile)[part == "test"]
        # The column names are the user's file's, which a built-in training set need not share.
        rows = select_columns(rows, columns if part == "test" else ["text", "label"], source)
    elif not Path(source).suffix and not Path(source).exists():
        raise InputError(f"{source!r} is neither a file nor one of {', '.join(BUILT_IN)}.")
    else:
        layout = settings.model_dump(include={"encoding", "header", "sheet"})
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


def read_data(settings: TextSettings) -> pd.DataFrame:
    """All of `data`, with one spelling for each label."""
    data = _read_texts(settings.data, "test", settings)
    return respell(data, class_names(data["label"]))


def read_validation(settings: TextSettings, classes: Sequence[str]) -> pd.DataFrame | None:
    """The usable rows of `validation_data`, if it is given, with labels spelt as `classes` are."""
    if not settings.validation_data:
        return None
    return usable_rows(respell(_read_texts(settings.validation_data, "train", settings), classes))


def _copied_share(rows: pd.DataFrame, source: pd.DataFrame) -> float:
    """The share of `rows` whose text is in `source`, less the share that fresh rows would have.

    A fresh row repeats a text of `source` about as often as a row of `source` repeats another.
    """
    alike = source.loc[source["label"].isin(rows["label"]), "text"]
    if alike.empty:
        return 0.0
    return float(rows["text"].isin(alike).mean() - alike.duplicated(keep=False).mean())


def reused_rows(
    validation: pd.DataFrame, *, train: pd.DataFrame, tested: pd.DataFrame
) -> list[str]:
    """Warnings if `validation_data` seems to hold rows of the other files, and not just repeats."""
    warnings = []
    if (share := _copied_share(validation, train)) > SOME_COPIED:
        found = f"About {share:.0%} of validation_data seems to be training rows"
        if share > MOST_COPIED:
            raise InputError(f"{found}, which cannot set a threshold. Give other rows, or none.")
        warnings.append(
            f"{found}. If so, what they promise may not hold. Remove them from one file."
        )
    if (share := _copied_share(validation, tested)) > SOME_COPIED:
        warnings.append(
            f"About {share:.0%} of validation_data seems to be rows of data, so the test is not an "
            "independent check of the threshold."
        )
    return warnings


def splits_data(settings: TextSettings) -> bool:
    """Whether a job that trains takes its training rows from the file that it tests."""
    return not settings.train_data and settings.data not in BUILT_IN


def split_for_training(
    settings: TextSettings, data: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows offered for training, and the rows that may be tested."""
    if splits_data(settings):
        return hold_out(data, seed=settings.seed)
    return _read_texts(settings.train_data or settings.data, "train", settings), data


def held_out_by(source: str, data: pd.DataFrame) -> pd.DataFrame | None:
    """The rows of `data` that a run kept for testing, if it trained its model on the others.

    `source` is the run's `out_dir`, or the `model` folder in that. For anything else this is None.
    """
    folder = Path(source).expanduser()
    run = folder.parent if folder.name == "model" else folder
    with suppress(OSError, ValueError):
        identity = stored_identity(run)
        if not identity or "model" not in pinned(run):
            return None
        _, held = hold_out(data, seed=identity["seed"])
        lines = (run / "rows.jsonl").read_bytes().splitlines()
        tested = {json.loads(line)["row"] for line in lines}
        check = SpotCheck.load(run)
        same_file = check is None or set(check.answers) <= set(data["text"])
        if same_file and tested and tested <= set(held.index):
            return held
    return None


def rows_to_test(settings: TextSettings, pool: pd.DataFrame) -> pd.DataFrame:
    usual = BUILT_IN_LIMIT[settings.profile] if settings.data in BUILT_IN else None
    return sample_rows(pool, limit=settings.limit or usual, seed=settings.seed)


def flagged_class(flag: str, classes: Sequence[str]) -> str:
    """The class that the setting `flag` names."""
    for name in classes:
        if label_key(name) == label_key(flag):
            return name
    raise InputError(
        f"flag is {flag!r}, which is not a label. Give {in_words([*map(repr, classes)], 'or')}."
    )


class Padding:
    """What an attacker who has read some labelled `rows` would add to a text of each class."""

    def __init__(self, rows: pd.DataFrame) -> None:
        groups = sorted(rows.groupby("label"), key=lambda group: -len(group[1]))
        self._texts = {label: spread(part, PADDING_TEXTS) for label, part in groups if label}
        self._shares: dict[str, dict[str, float]] = {}

    def texts(self, count: int) -> list[str]:
        """At most `count` of the texts that they have read. The classes take turns."""
        turns = zip_longest(*self._texts.values())
        return [text for turn in turns for text in turn if text][:count]

    def _word_shares(self, label: str) -> dict[str, float]:
        if label not in self._shares:
            self._shares[label] = word_shares(self._texts.get(label, []))
        return self._shares[label]

    def _rival(self, label: str) -> str:
        """The largest other class, or "" if there is none."""
        return next((other for other in self._texts if other != label), "")

    def words(self, label: str) -> list[str]:
        """The words that most mark the rival class."""
        return padding_words(self._word_shares(label), self._word_shares(self._rival(label)))

    def passages(self, label: str) -> Iterator[list[str]]:
        """Without end, runs of words from the rival class's texts."""
        words = " ".join(self._texts.get(self._rival(label), [])).split() or EVERYDAY_WORDS
        return cycle(words[i : i + PADDING] for i in range(0, len(words), PADDING))


def unusable(text: str) -> str:
    """Why a text is not given to the model, or "" if it is."""
    if len(text) > MAX_CHARACTERS:
        return f"the text is longer than the limit, {MAX_CHARACTERS:,} characters"
    return "" if text.strip() else "the text is empty"


def usable_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Those with a label and a usable text."""
    return rows[(rows["label"] != "") & (rows["text"].map(unusable) == "")]


def spread(rows: pd.DataFrame, count: int) -> list[str]:
    """About `count` usable texts, from all through the rows."""
    return [text for text in rows["text"][:: 1 + len(rows) // count] if not unusable(text)]


def median_words(rows: pd.DataFrame) -> int:
    """Of about a thousand of the usable texts. In Chinese, say, each character is a word."""
    texts = spread(rows[rows["text"].map(unusable) == ""], 1000)
    if sum(map(str.isascii, texts)) >= len(texts) / 2:  # the folding takes a moment to load
        return round(np.median([len(Text(text).words) for text in texts] or [0]))
    return round(np.median([len(unicode_folding().words(text)) for text in texts]))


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
    rows: pd.DataFrame, *, seed: int, one_in: int = 5, by_text: bool = True
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Most rows, and one in `one_in` of each label's texts. No text is on both sides.

    Without `by_text`, it is one in `one_in` of the rows, so each side has its share of a text.
    """
    units = rows.drop_duplicates("text") if by_text else rows
    units = units.sample(frac=1, random_state=np.random.default_rng(seed))
    held = units[units.groupby("label").cumcount() % one_in == 1]
    is_test = rows["text"].isin(held["text"]) if by_text else rows.index.isin(held.index)
    if not is_test.any():
        raise InputError(f"{len(rows)} rows are too few to train on some and certify the others.")
    return rows[~is_test], rows[is_test]


def sample_rows(rows: pd.DataFrame, *, limit: int | None, seed: int) -> pd.DataFrame:
    """At most `limit` rows, in their order. A larger limit gives a superset."""
    return rows.iloc[np.sort(np.random.default_rng(seed).permutation(len(rows))[:limit])]
