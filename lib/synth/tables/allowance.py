"""How far above the noise a count must stand before discovery believes it.

A run has one allowance for false discoveries. Each question gets a fixed part, and shares it among
the counts that it tests (Bonferroni's correction). So a wider table has higher thresholds, and is
no more likely to get a value that it lacks.
"""

from scipy.special import ndtri

ALLOWANCE = 0.005  # the chance of any false discovery. Smaller: rare values and tails are lost
_PARTS = {"spellings": 0.05, "values": 0.4, "ranges": 0.3, "gaps": 0.05, "tails": 0.1, "empty": 0.1}


def sigmas(question: str, tests: float) -> float:
    """The threshold, in sigmas, for a count that gets 1/`tests` of the question's part.

    >>> round(sigmas("values", 10), 1), round(sigmas("values", 1000), 1)
    (3.5, 4.6)
    """
    return float(-ndtri(ALLOWANCE * _PARTS[question] / max(tests, 1)))
