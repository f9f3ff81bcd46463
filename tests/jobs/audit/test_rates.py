import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from dpbook.jobs.audit.rates import judge


def test_judging_rows_alone_give_the_auc_and_choosing_rows_the_threshold():
    rng = np.random.default_rng(0)
    member, choosing = rng.random((2, 20_000)) < 0.5
    scores = pd.Series(rng.normal(size=20_000) - member + 5 * (member & choosing))
    found = judge(scores, member, choosing)
    assert found["auc"] == pytest.approx(roc_auc_score(member[~choosing], -scores[~choosing]))
    assert found["auc_interval"][0] < stats.norm.cdf(0.5**0.5) < found["auc_interval"][1]
    point = found["low_false_positives"][1]
    threshold = np.quantile(scores[choosing & ~member], 0.01)
    low, high = point["true_positive_rate_interval"]
    assert low < stats.norm.cdf(threshold + 1) < high
    moved = judge(scores - 9 * (choosing & ~member), member, choosing)
    assert moved["low_false_positives"][1]["true_positive_rate"] == 0
