import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from lib.errors import InputError
from lib.text import Guard
from lib.text.models.thresholds import choose_threshold, fewest_validation_rows, guard_curve
from lib.text.vote import FULL
from tests.text.test_guard import POINTS, VOTES


def test_the_curve_is_what_the_guard_serves():
    rng = np.random.default_rng(0)
    wanted = rng.integers(2, size=200)
    texts = [
        " ".join(rng.choice(["no", "yes"], 7, p=[0.7 - y * 0.4, 0.3 + y * 0.4])) for y in wanted
    ]
    texts = [f"{text} {i}" for i, text in enumerate(texts)]
    answers = wanted ^ (rng.random(200) < 0.05)

    def model(batch):
        return np.eye(2)[[answers[int(text.split()[-1])] for text in batch]]

    curve = guard_curve(VOTES, texts, wanted, answers, max_swaps=1)
    for row in curve.itertuples():
        found = Guard(VOTES, model, threshold=row.threshold).certify_all(texts, max_swaps=1)
        right = np.equal([c.prediction for c in found], wanted)
        lost = (answers == wanted).astype(int) - right
        assert row.accuracy == pytest.approx(right.mean())
        assert row.certified_accuracy == np.mean(right & [c.radius == 1 for c in found])
        assert row.accuracy_loss == pytest.approx(lost.mean())
        most = binomtest(sum(lost == 1), 200).proportion_ci().high
        least = binomtest(sum(lost == -1), 200).proportion_ci().low
        assert row.loss_bound == pytest.approx(most - least)
    assert curve["guarded"].iloc[[0, -1]].tolist() == [1, 0]
    chosen = [choose_threshold(curve, max_accuracy_loss=loss) for loss in (0.02, 0.03, 1)]
    assert chosen[0] >= chosen[1] > chosen[2] == 0
    dear = curve["loss_bound"] > 0.03
    assert chosen[1] == curve["threshold"][dear.to_numpy().nonzero()[0][-1] + 1]


@pytest.mark.parametrize("unsure", [[], ["", "p q r"]])
def test_the_curve_has_one_row_for_each_set_of_texts_that_a_guard_can_keep(unsure):
    texts = ["a " * points for points in (100, 200, 200, 900)] + unsure
    labels = [0] * len(texts)
    curve = guard_curve(POINTS, texts, labels, labels, max_swaps=0)
    assert (curve["threshold"] * FULL)[:-1].tolist() == pytest.approx([0, 150, 550], abs=0.01)
    for column in ("guarded", "certified_accuracy"):
        assert (curve[column] * len(texts)).tolist() == pytest.approx([4, 3, 1, 0])


class Drawn:
    """A certified model whose texts are their own leads, and that always answers class 0."""

    def leads(self, texts, *, max_swaps):
        return np.zeros(len(texts), int), np.asarray(texts)


@pytest.mark.parametrize("n", [200, 1000, 5000])
@pytest.mark.parametrize(("spoilt", "mended"), [(0.021, 0), (0.1, 0), (0.071, 0.05), (0.2, 0.1)])
def test_the_loss_exceeds_the_limit_in_under_5_percent_of_samples(n, spoilt, mended):
    # Leads are uniform, so the true loss at a threshold t is (spoilt - mended) * (1 - t).
    rng = np.random.default_rng(0)
    losses = []
    for _ in range(100):
        kind = rng.choice(3, n, p=[spoilt, mended, 1 - spoilt - mended])
        leads = rng.integers(50, size=n) / 50 + 0.01
        curve = guard_curve(Drawn(), leads, kind == 0, kind < 2, max_swaps=0)
        threshold = choose_threshold(curve, max_accuracy_loss=0.02)
        losses.append((spoilt - mended) * max(0, 1 - threshold))
    assert np.mean(np.array(losses) > 0.02) <= 0.05
    assert n < 5000 or np.mean(losses) > 0.005


@pytest.mark.parametrize("limit", [0.005, 0.02, 0.3])
def test_too_few_rows_give_no_threshold(limit):
    def threshold(n):
        curve = guard_curve(Drawn(), [1.0] * n, [0] * n, [0] * n, max_swaps=0)
        return choose_threshold(curve, max_accuracy_loss=limit)

    assert threshold(fewest_validation_rows(limit)) == 0
    with pytest.raises(InputError, match="too few"):
        threshold(fewest_validation_rows(limit) - 1)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="one label"):
        guard_curve(VOTES, ["yes"], [0, 1], [0], max_swaps=1)
    with pytest.raises(InputError, match="max_accuracy_loss"):
        choose_threshold(guard_curve(VOTES, ["yes"], [0], [0], max_swaps=1), max_accuracy_loss=2)


def test_the_limit_may_be_met_exactly_and_lie_at_either_end():
    curve = pd.DataFrame({"threshold": [0.0, 1.0, 2.0], "loss_bound": [0.5, 0.25, 0.0]})
    assert [choose_threshold(curve, max_accuracy_loss=limit) for limit in (0, 0.25, 1)] == [2, 1, 0]
    assert fewest_validation_rows(1) == 1
    with pytest.raises(InputError, match="over 0"):
        fewest_validation_rows(0)
