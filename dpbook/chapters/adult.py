"""Adult as one-hot records, and the scores of a synthetic copy of it.

No bin or category is read from the rows. The categories are those of the code book, `adult.names`,
with its "?" for an unknown value, and the bins are fixed in advance from what is publicly known
of the ranges and spikes.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from dpbook.chapters.tables import mean_distance
from lib.errors import InputError

# Each bin is closed on the left and open on the right. A value outside goes to the nearest bin.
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
SIZES = {name: len(edges) - 1 for name, edges in BINS.items()}
SIZES |= {name: len(values) for name, values in CATEGORIES.items()}


def codes(rows: pd.DataFrame) -> pd.DataFrame:
    """Each value's bin or category, counted from 0, in the columns' own order."""
    if set(rows) != set(SIZES) or rows.empty or rows.isna().any(axis=None):
        raise InputError(f"Expected rows with no empty cell in the columns {', '.join(SIZES)}.")
    table = {name: np.digitize(rows[name], edges[1:-1]) for name, edges in BINS.items()}
    for name, values in CATEGORIES.items():
        table[name] = pd.Index(values).get_indexer(rows[name])
        if (table[name] < 0).any():
            raise InputError(f"Column {name} has a value that the code book does not list.")
    return pd.DataFrame(table)[list(rows)]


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

    def features(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
        table = codes(rows[list(train)]).assign(**{name: rows[name].to_numpy() for name in BINS})
        return table.drop(columns="income"), table["income"]

    x, y = features(synthetic)
    x_test, y_test = features(test)
    if y.value_counts().reindex([0, 1], fill_value=0).min() < 2:  # too few of a class to fit
        chances = np.full(len(test), y.mean())
    else:
        is_category = [name in CATEGORIES for name in x]
        boosting = HistGradientBoostingClassifier(categorical_features=is_category, random_state=0)
        chances = boosting.fit(x, y).predict_proba(x_test)[:, 1]
    accuracy = np.mean((chances > 0.5) == y_test)
    auc = roc_auc_score(y_test, chances)
    return scores | {"accuracy": float(accuracy), "auc": float(auc)}
