import numpy as np
import pytest

from lib.errors import InputError
from lib.text import Guard
from lib.text.models.thresholds import choose_threshold, guard_curve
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
        assert (row.accuracy_loss, row.loss_error) == pytest.approx(
            (lost.mean(), lost.std() / 200**0.5)
        )
    assert curve["guarded"].iloc[[0, -1]].tolist() == [1, 0]
    chosen = [choose_threshold(curve, max_accuracy_loss=loss) for loss in (0, 0.03, 1)]
    assert chosen[0] >= chosen[1] > chosen[2] == 0
    dear = curve["accuracy_loss"] + curve["loss_error"] > 0.03
    assert chosen[1] == curve["threshold"][dear.to_numpy().nonzero()[0][-1] + 1]


@pytest.mark.parametrize("unsure", [[], ["", "p q r"]])
def test_the_curve_has_one_row_for_each_set_of_texts_that_a_guard_can_keep(unsure):
    texts = ["a " * points for points in (100, 200, 200, 900)] + unsure
    labels = [0] * len(texts)
    curve = guard_curve(POINTS, texts, labels, labels, max_swaps=0)
    assert (curve["threshold"] * FULL)[:-1].tolist() == pytest.approx([0, 150, 550], abs=0.01)
    for column in ("guarded", "certified_accuracy"):
        assert (curve[column] * len(texts)).tolist() == pytest.approx([4, 3, 1, 0])


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="one label"):
        guard_curve(VOTES, ["yes"], [0, 1], [0], max_swaps=1)
    with pytest.raises(InputError, match="max_accuracy_loss"):
        choose_threshold(guard_curve(VOTES, ["yes"], [0], [0], max_swaps=1), max_accuracy_loss=2)
