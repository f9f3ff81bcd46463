import pytest
from scipy import stats

from lib.synth.tables import allowance


@pytest.mark.parametrize("tests", [0, 1, 300])
def test_the_bars_of_all_questions_together_keep_to_the_allowance(tests):
    questions = ["spellings", "values", "ranges", "gaps", "tails", "empty"]
    chances = stats.norm.sf([allowance.sigmas(question, tests) for question in questions])
    assert questions == list(allowance._PARTS)
    assert max(tests, 1) * chances.sum() == pytest.approx(0.005)
