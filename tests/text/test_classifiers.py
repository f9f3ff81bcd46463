import numpy as np
import pytest
import torch

from lib.errors import InputError
from lib.text.classifiers import scores


def test_probabilities_logits_and_log_probabilities_agree():
    p = np.array([[0.2, 0.8], [1.0, 0.0]])
    logits = torch.tensor(p, requires_grad=True).log()
    for output in (p, p.tolist(), logits, logits + 7):
        assert scores(lambda texts, output=output: output, ["a", "b"]) == pytest.approx(p)


@pytest.mark.parametrize(
    "output",
    [
        [[np.nan, 1]],
        [[np.inf, 1]],
        [0.3],
        [[1.0]],
        [[0, 1], [0, 1]],
        [{"label": "pos"}],
        [{"label": 1, "score": np.nan}],
        [0, 1],
        None,
        "pos",
    ],
)
def test_bad_output_names_the_model(output):
    def my_model(texts):
        return output

    with pytest.raises(InputError, match="my_model"):
        scores(my_model, ["a"])
