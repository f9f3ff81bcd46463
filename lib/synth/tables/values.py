"""The search for categories, codes and point masses, in rounds (`thm-thresholding`).

The first round finds the commonest values. Each later one counts only the cells that are left, and
so sees rarer ones. What is chosen here follows from earlier answers, and bears only on quality.
"""

import math
from collections.abc import Collection, Mapping
from itertools import product

import numpy as np
import pyarrow as pa

from lib.synth.curator import Curator
from lib.synth.tables.cells import Cells
from lib.synth.tables.column import FEW, MAX_VALUES, Column
from lib.synth.tables.schema import Schema
from lib.synth.tables.tallies import UNIT, Search, common_values

SMALL = 20  # the whole numbers from 0 to this are public candidates
ROUNDS = (0.2, 0.3, 0.5)  # each one's part of the search's budget
EMPHASIS = 4  # the target counts as this many columns
# About how many values that only one person has a run may publish, on average. Smaller: in a
# table of millions, a category needs more rows.
EXPOSURE = 0.0009

_FLAGS = ["no yes", "false true", "n y", "female male", "f m"]
_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_FAMILIES = [
    [case(word[:letters]) for word in words.split()]
    for words, letters in [*product(_FLAGS, [None]), *product([_MONTHS, _DAYS], [None, 3])]
    for case in (str.lower, str.title, str.upper)
]
_LIKELY, _POSSIBLE = 2.5, 3.6  # the sigmas that a candidate needs


def search_delta(most: float, *, n: float, sigma: float) -> float:
    """The delta of all rounds together: at most `most`, and less for a large table.

    `n` is the noisy number of rows, and `sigma` the scale of its noise. On average the search then
    publishes under 0.001 values that only one person has (`prop-exposure`).

    >>> search_delta(9e-10, n=5000, sigma=60), f"{search_delta(9e-10, n=1e7, sigma=60):.0e}"
    (9e-10, '9e-11')
    """
    return min(most, EXPOSURE / (max(n, 0) + 3 * sigma))


def candidates(column: Column, known: Collection[str], *, small: bool) -> dict[str, float]:
    """Texts that anyone could guess from what is `known`, with the sigmas that each needs."""
    if column.dated:
        return {}
    digits = [str(number) for number in range(SMALL + 1)]
    if column.kind != "category":
        digits = digits if column.relative_to else column.write(np.arange(SMALL + 1.0))
        possible = digits if small else digits[:1]
    elif known:
        possible = digits if small or set(known) & set(digits) else []
    else:
        possible = [word for family in _FAMILIES if len(family) == 2 for word in family]
        possible += digits if small else []
    guesses = dict.fromkeys(possible, _POSSIBLE)
    for family in _FAMILIES:
        if 2 * len(set(family) & set(known)) >= max(len(known), 1) and column.kind == "category":
            guesses |= dict.fromkeys(family, _LIKELY)
    if small and list(known) == digits[:1]:
        guesses[digits[1]] = _LIKELY
    return {text: sigmas for text, sigmas in guesses.items() if text not in known}


def search(
    columns: Schema,
    table: Mapping[str, Cells],
    curator: Curator,
    *,
    rho: float,
    delta: float,
    n: float,
    small: Collection[str],
    target: str | None,
) -> tuple[dict[str, dict[str, float]], int]:
    """Each column's common texts with their rough shares, and about how many rows a text needed.

    `n` is the noisy number of rows, and `small` names the columns of small whole numbers.
    """
    shares: dict[str, dict[str, float]] = {name: {} for name in columns}
    asked = list(columns)
    least = n
    coded = {name for name in columns if columns[name].kind == "category" or name in small}
    for part, enough in zip(ROUNDS, (0.1, 0.97, 1), strict=True):
        searches = {}
        for name in asked:
            known = list(shares[name])
            guesses = candidates(columns[name], known, small=name in small)
            emphasis = EMPHASIS if name == target else 1
            if name == target and name in coded and part == ROUNDS[-1] and len(known) < 2:
                emphasis = max(EMPHASIS, 3 * len(asked))  # its last chance
            searches[name] = Search(table[name], known, guesses, emphasis)
        left = {k: s.emphasis * max(1 - sum(shares[k].values()), 0) for k, s in searches.items()}
        found, bar = common_values(
            searches,
            curator,
            rho=rho * part,
            delta=delta / len(ROUNDS),
            skip=int(n // 5000 * UNIT / math.sqrt(len(asked))),
        )
        for name, weights in found.items():  # a cell shared its row's weight with the others left
            load = 1 + (sum(left.values()) - left[name]) / searches[name].emphasis
            shares[name] |= {text: w / UNIT * math.sqrt(load) / n for text, w in weights.items()}
        least = bar / UNIT * math.sqrt(1 + sum(left.values()) * (1 - 1 / len(asked)))
        asked = [name for name in asked if name in coded or sum(shares[name].values()) > enough]
        if not asked:
            break
    return shares, round(least)


def worth_listing(column: Column, shares: Mapping[str, float]) -> list[str]:
    """All that was found of a category or of codes. Of a quantity, its words and point masses."""
    texts = np.array(list(shares), object)
    if column.kind == "category":
        return texts[:MAX_VALUES].tolist()
    numbers = column.quantity(pa.array(texts, pa.string()))
    points, first = np.unique(numbers, return_index=True, equal_nan=False)
    points = points[~np.isnan(points)]
    scattered = len(points) > FEW and np.ptp(points) > 4 * len(points) * column.step
    discrete = sum(shares.values()) > 0.6 and (len(points) <= FEW or scattered)
    low, high = column.limits
    wanted = discrete | np.isnan(numbers) | (np.array(list(shares.values())) > 0.04)
    wanted &= ~(numbers < low) & ~(numbers > high)
    wanted &= np.isin(np.arange(len(texts)), first)  # 1.0 is 1
    return texts[wanted][: MAX_VALUES - 2 * FEW].tolist()
