import numpy as np
import pandas as pd

from lib.dp.ledger import Ledger
from lib.synth.curator import Curator
from lib.synth.tables.cells import Cells


def cells(*texts):
    return Cells.of(pd.Series(texts, dtype=str))


def floats(*numbers):
    return np.array(numbers, float)


def repeated(rows):
    """Each text of `rows` as often as it says.

    >>> repeated({"a": 2, "b": 1})
    ['a', 'a', 'b']
    """
    return [text for text, count in rows.items() for _ in range(count)]


class Noiseless(Curator):
    """Charges as usual, answers exactly, and says that the noise's scale is `scale` rows."""

    def __init__(self, scale, *, epsilon=20):
        super().__init__(Ledger(epsilon=epsilon, delta=1e-5, threshold_delta=1e-6), seed=0)
        self.scale, self.counts = scale, {}

    def sigma(self, *, rho, sensitivity=1.0):
        return self.scale * sensitivity

    def measure(self, what, counts, *, rho, sensitivity=1.0, delta=0.0):
        self.ledger.spend(what, rho=rho, delta=delta)
        self.counts[what] = np.array(counts, np.int64)
        return self.counts[what].copy(), self.sigma(rho=rho, sensitivity=sensitivity)

    def costs(self, what):
        return [entry.rho for entry in self.ledger.entries if entry.what == what]
