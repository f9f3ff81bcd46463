"""Adult as one-hot records, and the scores of a synthetic copy of it.

No bin or category is read from the rows. The categories are those of the code book, `adult.names`,
with its "?" for an unknown value, and the bins are fixed in advance from what is publicly known
of the ranges and spikes.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier

from dpbook.chapters.tables import Columns, boosting, n_codes, to_codes
from dpbook.scores import Examples, mean_distance, prediction_scores
from lib.errors import InputError

BINS = {
    "age": [17, *range(20, 86, 5), 91],
    "education-num": [*range(1, 18)],
    "capital-gain": [0, 1, 2500, 5000, 7500, 10_000, 15_000, 20_000, 50_000, 100_000],
    "capital-loss": [0, 1, 1000, 1500, 1750, 2000, 2500, 5001],
    "hours-per-week": [1, 10, 20, 30, 35, 40, 41, 50, 60, 70, 100],
}
_CODE_BOOK = {
    "workclass": """? Private Self-emp-not-inc Self-emp-inc Federal-gov Local-gov State-gov
        Without-pay Never-worked""",
    "education": """Bachelors Some-college 11th HS-grad Prof-school Assoc-acdm Assoc-voc 9th 7th-8th
        12th Masters 1st-4th 10th Doctorate 5th-6th Preschool""",
    "marital-status": """Married-civ-spouse Divorced Never-married Separated Widowed
        Married-spouse-absent Married-AF-spouse""",
    "occupation": """? Tech-support Craft-repair Other-service Sales Exec-managerial Prof-specialty
        Handlers-cleaners Machine-op-inspct Adm-clerical Farming-fishing Transport-moving
        Priv-house-serv Protective-serv Armed-Forces""",
    "relationship": "Wife Own-child Husband Not-in-family Other-relative Unmarried",
    "race": "White Asian-Pac-Islander Amer-Indian-Eskimo Other Black",
    "sex": "Female Male",
    "native-country": """? United-States Cambodia England Puerto-Rico Canada Germany
        Outlying-US(Guam-USVI-etc) India Japan Greece South China Cuba Iran Honduras Philippines
        Italy Poland Jamaica Vietnam Mexico Portugal Ireland France Dominican-Republic Laos Ecuador
        Taiwan Haiti Columbia Hungary Guatemala Nicaragua Scotland Thailand Yugoslavia El-Salvador
        Trinadad&Tobago Peru Hong Holand-Netherlands""",
    "income": "<=50K >50K",
}
CATEGORIES = {name: sorted(values.split()) for name, values in _CODE_BOOK.items()}
#: The schema that `synthesize` is given.
COLUMNS: Columns = {name: {"kind": "integer", "bins": edges} for name, edges in BINS.items()}
COLUMNS |= {name: {"values": values} for name, values in CATEGORIES.items()}
SIZES = n_codes(COLUMNS)


def codes(rows: pd.DataFrame) -> pd.DataFrame:
    """Each value's bin or category, counted from 0, in the columns' own order."""
    table = to_codes(rows, COLUMNS)
    if rows.empty or set(rows) != set(SIZES) or (table == pd.Series(SIZES)).any(axis=None):
        raise InputError(f"Expected rows with a listed value or a number in {', '.join(SIZES)}.")
    return table[list(rows)]


def to_records(rows: pd.DataFrame) -> NDArray[np.float32]:
    """One-hot records for `Categorical(tuple(SIZES.values()))`. Each depends on its row alone."""
    table = codes(rows)
    return np.hstack([np.eye(size, dtype=np.float32)[table[name]] for name, size in SIZES.items()])


def to_rows(records: NDArray, *, rng: np.random.Generator) -> pd.DataFrame:
    """Rows for one-hot `records`, with each number drawn uniformly from its bin."""
    blocks = np.split(records, np.cumsum(list(SIZES.values()))[:-1], axis=1)
    table = {name: block.argmax(1) for name, block in zip(SIZES, blocks, strict=True)}
    for name, edges in BINS.items():
        table[name] = rng.integers(np.take(edges, table[name]), np.take(edges, table[name] + 1))
    for name, values in CATEGORIES.items():
        table[name] = np.take(values, table[name])
    return pd.DataFrame(table)


def marginal_distance(first: pd.DataFrame, second: pd.DataFrame, *, order: int) -> float:
    """The total variation between two tables' marginals, averaged over sets of `order` columns."""
    return mean_distance(codes(first), codes(second), order=order)


def score(synthetic: pd.DataFrame, *, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    """`tv1` to `tv3` from `train`; `accuracy` and `auc` on `test` of boosting fit to `synthetic`.

    The scores read the real rows, so no guarantee of the generator's covers them.
    """
    scores = {f"tv{k}": marginal_distance(train, synthetic, order=k) for k in (1, 2, 3)}

    def examples(rows: pd.DataFrame) -> Examples:
        """Categories go as codes, and numbers as they are."""
        table = codes(rows[list(train)]).assign(**{name: rows[name].to_numpy() for name in BINS})
        return table.drop(columns="income"), table["income"]

    features, income = examples(synthetic)
    enough = np.bincount(income, minlength=2).min() >= 2  # of each class, for boosting to run
    model = boosting(train.columns.drop("income"), COLUMNS) if enough else DummyClassifier()
    return scores | prediction_scores(model, (features, income), examples(test))
