from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from dpbook.chapters import adult
from lib.data import load_adult
from lib.errors import InputError

TRAIN, TEST = (rows[:2000] for rows in load_adult())


def test_the_code_book_covers_every_row_and_a_record_depends_on_its_row_alone():
    records = adult.to_records(pd.concat(load_adult()))
    assert (records.sum(1) == 14).all()
    assert np.array_equal(adult.to_records(TRAIN[7:8]), records[7:8])


def test_rows_come_back_in_the_same_bins_and_spikes_come_back_exactly():
    back = adult.to_rows(adult.to_records(TRAIN), rng=np.random.default_rng(0))[list(TRAIN)]
    assert adult.codes(back).equals(adult.codes(TRAIN))
    for name, spike in [("hours-per-week", 40), ("capital-gain", 0), ("capital-loss", 0)]:
        assert ((back[name] == spike) == (TRAIN[name] == spike)).all()
    assert set(back["age"]) >= set(range(17, 70))


def test_bins_are_closed_on_the_left_and_clamp():
    rows = TRAIN[:5].assign(age=[3, 19, 20, 90, 200])
    assert adult.codes(rows)["age"].tolist() == [0, 0, 1, 14, 14]


@pytest.mark.parametrize("order", [1, 2])
def test_marginal_distance_matches_pandas(order):
    tables, expected = (adult.codes(TRAIN), adult.codes(TEST[:500])), []
    for names in combinations(TRAIN, order):
        p, q = (table.value_counts(list(names), normalize=True) for table in tables)
        expected.append(p.sub(q, fill_value=0).abs().sum() / 2)
    found = adult.marginal_distance(TRAIN, TEST[:500], order=order)
    assert found == pytest.approx(np.mean(expected))


def test_scores_tell_a_copy_from_shuffled_columns_and_from_a_single_class():
    rng = np.random.default_rng(0)
    shuffled = pd.DataFrame({name: rng.permutation(TRAIN[name]) for name in TRAIN})
    copy, noise, constant = (
        adult.score(rows, train=TRAIN, test=TEST)
        for rows in (TRAIN[TRAIN.columns[::-1]], shuffled, TRAIN.assign(income="<=50K"))
    )
    assert copy["tv3"] == noise["tv1"] == 0 < noise["tv2"] < noise["tv3"]
    assert noise["auc"] < 0.65 < 0.87 < copy["auc"]
    assert (constant["auc"], constant["accuracy"]) == (0.5, (TEST["income"] == "<=50K").mean())


@pytest.mark.parametrize(
    "rows", [TRAIN[:0], TRAIN.drop(columns="sex"), TRAIN.assign(age=np.nan), TRAIN.assign(sex="x")]
)
def test_other_tables_are_refused(rows):
    with pytest.raises(InputError):
        adult.codes(rows)
