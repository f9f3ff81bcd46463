"""Word vectors, and the counter-fitted table of synonyms."""

import csv
import json
import zipfile
from functools import cache

import numpy as np
from numpy.typing import NDArray

from lib.data.sources import EMBEDDED, data_folder, is_quick, paper_file, require_paper


@cache
def load_glove(profile: str = "quick") -> tuple[list[str], NDArray[np.float32]]:
    """Words, commonest first, and their 100-dimensional GloVe vectors (Pennington et al., 2014).

    The embedded vectors are rounded to 8 bits. `paper` reads the first 100,000 words.
    """
    if is_quick(profile):
        with np.load(EMBEDDED / "glove.npz") as file:
            return file["words"].tolist(), file["steps"] * file["scale"][:, None]
    import pandas as pd  # only here, so that `dpbook help` starts quickly

    options: dict[str, object] = {"sep": " ", "header": None, "index_col": 0, "nrows": 100_000}
    options |= {"quoting": csv.QUOTE_NONE, "na_filter": False, "dtype": {0: str}}
    if (extracted := data_folder() / "glove/glove.6B.100d.txt.gz").exists():
        table = pd.read_csv(extracted, **options)
    else:
        with zipfile.ZipFile(paper_file("glove/glove.6B.zip")) as archive:
            table = pd.read_csv(archive.open("glove.6B.100d.txt"), **options)
    return table.index.tolist(), table.to_numpy(np.float32)


def load_counterfitted(profile: str = "paper") -> dict[str, list[str]]:
    """The synonym table of Jia et al. (2019): up to 8 counter-fitted neighbours a word."""
    require_paper(profile, "The counter-fitted table")
    return json.loads(paper_file("synonyms/counterfitted_neighbors.json").read_bytes())
