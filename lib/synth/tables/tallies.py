"""The noisy questions of discovery: histograms of many columns at once, and common values.

Each row shares out one unit of weight, in Euclidean norm, among those of its cells that a question
counts (`lem-weights`). So cells that are already understood cost nothing, and rare ones stand out.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.special import ndtri

from lib.synth.curator import Curator
from lib.synth.tables.cells import Cells

UNIT = 1000  # a row's weight. It is large so that its parts can be whole numbers


class Tally(NamedTuple):
    """A histogram of `size` bins. Row i counts for bin `labels[rows[i]]`, or for none at -1."""

    labels: NDArray
    rows: NDArray
    size: int
    emphasis: int = 1


def weighted_counts(tallies: Collection[Tally]) -> list[NDArray[np.int64]]:
    """The histograms, to which each row adds at most `UNIT` in Euclidean norm (`lem-weights`).

    >>> rows = np.arange(2)
    >>> weighted_counts([Tally(np.array([0, 1]), rows, 2), Tally(np.array([0, -1]), rows, 1)])
    [array([ 707, 1000]), array([707])]
    """
    load = sum(tally.emphasis * (tally.labels >= 0)[tally.rows] for tally in tallies)
    counts = []
    for labels, rows, size, emphasis in tallies:
        weights = np.floor(np.sqrt(UNIT**2 * emphasis // np.maximum(load, 1)))
        counts.append(np.bincount(labels[rows] + 1, weights, size + 1)[1:].astype(np.int64))
    return counts


def threshold(*, sigma: float, delta: float, new_keys: int, most: int) -> int:
    """A noisy count that some one of `new_keys` counts reaches with chance at most `delta`.

    A bound (`lem-threshold`), for counts of at most `most` under discrete Gaussian noise.

    >>> threshold(sigma=10, delta=1e-6, new_keys=1, most=1)
    50
    """
    return most + 1 + math.ceil(sigma * max(0.0, -ndtri(delta / new_keys)) * (1 + 1e-9))


class Search(NamedTuple):
    """A column's part in a search. All but `cells` must be public, or follow from earlier answers.

    Cells that are empty or `known` are not counted. A text among the `candidates` needs no
    threshold, but only the given number of sigmas.
    """

    cells: Cells
    known: Sequence[str] = ()
    candidates: Mapping[str, float] = {}
    emphasis: int = 1


def common_values(
    columns: Mapping[str, Search], curator: Curator, *, rho: float, delta: float, skip: int
) -> tuple[dict[str, dict[str, int]], int]:
    """Each column's common texts with their noisy weights, and the weight that it took.

    It costs (`rho`, `delta`) (`thm-thresholding`). `skip` is taken off every weight first, so that
    a million texts that occur once need no noise. It must not depend on the data.
    """
    tallies = []
    for cells, known, _, emphasis in columns.values():
        labels = np.where(cells.position([*known, ""]) < 0, np.arange(len(cells.texts)), -1)
        tallies.append(Tally(labels, cells.index, len(labels), emphasis))
    keys, counts = [], []
    for (name, search), weights in zip(columns.items(), weighted_counts(tallies), strict=True):
        heavy = search.cells.texts.filter(pa.array(weights > skip)).to_pylist()
        listed = sorted({*heavy, *search.candidates})
        places = pc.index_in(pa.array(listed, pa.large_string()), search.cells.texts).fill_null(-1)
        keys += [(name, text) for text in listed]
        counts += (np.append(weights, 0)[places.to_numpy()] - skip).tolist()
    noisy, sigma = curator.measure("common values", counts, rho=rho, sensitivity=UNIT, delta=delta)
    rows = curator.rows_per_person
    bar = threshold(sigma=sigma, delta=delta, new_keys=rows * len(columns), most=rows * UNIT)
    found: dict[str, dict[str, int]] = {name: {} for name in columns}
    for i in np.argsort(-noisy, kind="stable"):  # by noisy weight, then by spelling: not by row
        name, text = keys[i]
        sigmas = columns[name].candidates.get(text)
        if noisy[i] >= (bar if sigmas is None else sigmas * max(sigma, UNIT)):
            found[name][text] = int(noisy[i]) + skip
    return found, bar + skip
