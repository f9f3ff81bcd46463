"""The two text jobs as cached functions, so that a chapter measures just what a user would get."""

import io
import json
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple, cast

import pandas as pd

from dpbook import jobs
from dpbook.chapters.intervals import percent_of
from dpbook.jobs.attack.summary import AttackSummary
from dpbook.jobs.certify.summary import CertifySummary
from lib.data import load_imdb
from lib.runs.cache import cached_folder
from lib.runs.files import read_json
from lib.text.words import Text


class Run(NamedTuple):
    rows: pd.DataFrame
    summary: AttackSummary | CertifySummary
    #: The job's `out_dir`. A model that it trained is in `model` there.
    folder: Path


def run_job(name: str, **given: object) -> Run:
    """Run `certify` or `attack` on a built-in set, with the job's defaults for all not `given`."""

    def build(folder: Path) -> None:
        with redirect_stdout(io.StringIO()):
            jobs.run(name, **given, out_dir=str(folder))

    folder = cached_folder(name, jobs.settings_of(name)(**given).model_dump(), build)
    with (folder / "rows.jsonl").open(encoding="utf-8") as lines:
        rows = pd.DataFrame(map(json.loads, lines))
    return Run(rows, read_json(folder / "summary.json"), folder)


def attack_line(run: Run) -> dict[str, float | None]:
    """A row of a results table: of `n` texts, how many are right before and after the attack."""
    summary = cast(AttackSummary, run.summary)
    n = summary["n_rows"]
    counts: dict[str, float | None] = {"n": n, "clean": n - summary["result_types"]["Skipped"]}
    counts["attacked"] = summary["result_types"]["Failed"]
    return counts | {"mean_swaps": summary["mean_swaps"], "mean_queries": summary["mean_queries"]}


def percent(table: pd.DataFrame, column: str) -> list[str]:
    """A column of counts out of `n`, as percentages with their exact 95% intervals."""
    return percent_of(table[column], table["n"])


def digested_reviews(n_words: int = 200) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `quick` reviews, cut down to the words that best tell the training classes apart.

    About ten words of each are left, so a defence that learns slowly can be shown in seconds.
    """
    train, test = load_imdb("quick")
    sides = [
        Counter(word for text in rows["text"] for word in set(Text(text).folded))
        for _, rows in train.groupby("label")
    ]
    both = sides[0] + sides[1]
    telling = sorted(both, key=lambda w: (-((sides[0][w] - sides[1][w]) ** 2) / both[w], w))
    kept = set(telling[:n_words])

    def cut(text: str) -> str:
        return " ".join(word for word in Text(text).folded if word in kept)

    return train.assign(text=train["text"].map(cut)), test.assign(text=test["text"].map(cut))
