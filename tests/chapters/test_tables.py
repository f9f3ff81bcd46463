import pandas as pd
import pytest

from dpbook.chapters.tables import Table, split
from dpbook.scores import mean_distance
from lib.errors import InputError

ROWS = pd.DataFrame({"x": ["1", "7"] * 50, "y": ["no", "yes"] * 50})
TABLE = Table(ROWS, ROWS, {"x": {"bins": [0, 5, 10]}, "y": {"values": ["no", "yes"]}})


def test_an_empty_invented_or_dropped_cell_has_a_code_of_its_own():
    rows = pd.DataFrame({"x": ["-3", "5", ""], "y": ["yes", "maybe", "no"]})
    assert TABLE.codes(rows).to_numpy().tolist() == [[0, 1], [1, 2], [2, 0]]
    assert TABLE.codes(rows[["y"]])["x"].tolist() == [2, 2, 2]


def test_the_scores_of_a_true_a_reversed_and_a_constant_copy():
    for target, distance, auc in [(ROWS["y"], 0, 1), (["yes", "no"] * 50, 1, 0), ("no", 0.5, 0.5)]:
        codes = TABLE.codes(ROWS.assign(y=target))
        assert mean_distance(TABLE.codes(ROWS), codes, order=2) == distance
        assert TABLE.auc(codes) == auc


def test_a_missing_file_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("DPBOOK_DATA", str(tmp_path))
    with pytest.raises(InputError, match="is missing"):
        split("german")
