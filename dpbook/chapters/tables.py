"""Four real tables with a yes-or-no target, and the scores of a synthetic copy of each.

The scores read the real rows, so no guarantee of a generator's covers them.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import yaml
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder

from lib.data.sources import data_folder
from lib.errors import InputError

NAMES = ("german", "bank", "acs", "housing")


def split(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows of `tables/NAME.csv.gz` as text, and a fixed fifth held out for testing."""
    path = data_folder() / f"tables/{name}.csv.gz"
    if not path.exists():
        raise InputError(f"{path} is missing. The book's page on data says how it is made.")
    rows = pd.read_csv(path, dtype=str, keep_default_na=False)
    rows = rows.iloc[np.random.default_rng(0).permutation(len(rows))]
    return rows[len(rows) // 5 :], rows[: len(rows) // 5]


def mean_distance(first: pd.DataFrame, second: pd.DataFrame, *, order: int) -> float:
    """The total variation between two tables of codes, averaged over sets of `order` columns."""
    both = first.to_numpy().T, second[list(first)].to_numpy().T
    sizes = np.hstack(both).max(1) + 1
    distances = []
    for chosen in map(list, combinations(range(len(sizes)), order)):
        cells = (np.ravel_multi_index(tuple(table[chosen]), sizes[chosen]) for table in both)
        p, q = (np.bincount(cell, minlength=sizes[chosen].prod()) / len(cell) for cell in cells)
        distances.append(np.abs(p - q).sum() / 2)
    return float(np.mean(distances))


@dataclass(frozen=True)
class Table:
    """Rows, and a schema's `columns`, each with `bins` or `values`. The last is the target."""

    train: pd.DataFrame
    test: pd.DataFrame
    columns: dict[str, dict[str, Any]]

    @classmethod
    def load(cls, name: str) -> "Table":
        train, test = split(name)
        schema = yaml.safe_load((data_folder() / f"tables/{name}.yml").read_text())
        return cls(train, test, schema["columns"])

    @property
    def sizes(self) -> dict[str, int]:
        return {
            name: len(facts["bins"]) - 1 if "bins" in facts else len(facts["values"])
            for name, facts in self.columns.items()
        }

    def codes(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Each cell's bin or category. One that is empty, invented or dropped has one more code."""
        rows = rows.reindex(columns=list(self.columns))
        codes = {}
        for name, facts in self.columns.items():
            if "bins" in facts:
                numbers = pd.to_numeric(rows[name], errors="coerce").astype(float)
                codes[name] = np.where(
                    numbers.isna(), -1, np.digitize(numbers, facts["bins"][1:-1])
                )
            else:
                codes[name] = pd.Index(facts["values"]).get_indexer(rows[name].astype(str))
            codes[name][codes[name] < 0] = self.sizes[name]
        return pd.DataFrame(codes)

    def distance(self, codes: pd.DataFrame, *, order: int) -> float:
        """The total variation from the training rows, averaged over all sets of `order` columns."""
        return mean_distance(self.codes(self.train), codes, order=order)

    def auc(self, codes: pd.DataFrame) -> float:
        """The mean AUC on the test rows of logistic regression and boosting, fitted to `codes`."""
        *names, target = self.columns
        test = self.codes(self.test)
        codes = codes[codes[target] < 2]
        if min((codes[target] == label).sum() for label in (0, 1)) < 2:
            return 0.5
        levels = [np.arange(self.sizes[name] + 1) for name in names]
        hot = OneHotEncoder(categories=levels).fit(codes[names]).transform
        linear = LogisticRegression(C=0.1, max_iter=500).fit(hot(codes[names]), codes[target])
        unordered = ["bins" not in self.columns[name] for name in names]
        trees = HistGradientBoostingClassifier(categorical_features=unordered, random_state=0)
        trees.fit(codes[names], codes[target])
        chances = linear.predict_proba(hot(test[names])), trees.predict_proba(test[names])
        return float(np.mean([roc_auc_score(test[target], p[:, 1]) for p in chances]))

    def score(self, codes: pd.DataFrame) -> dict[str, float]:
        distances = {f"tv{order}": self.distance(codes, order=order) for order in (2, 3)}
        return distances | {"auc": self.auc(codes)}
