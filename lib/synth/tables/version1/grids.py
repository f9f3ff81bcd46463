"""The bins on which the first release looks for a column's range. They read no row."""

import numpy as np
from numpy.typing import NDArray

from lib.dp.checks import Floats
from lib.synth.tables.column import DAY, FEW, Column, cuts

__all__: list[str] = []


def refined(column: Column, edges: Floats, mass: NDArray, sigma: float, last: bool) -> Floats:
    """Light bins merged and heavy ones split, into as many as the noise leaves worth having."""
    mass = np.maximum(mass, 1)
    light = max(2 * sigma, mass.sum() / 100)
    heavy = max(6 * sigma, mass.sum() / 12) * (1.5 if last else 1)
    kept = [edges[0]]
    gathered = 0.0
    for i, count in enumerate(mass):
        gathered += count
        outer = i in (0, len(mass) - 1) and not last  # halve the ends, to find where they are
        if count > light:
            pieces = max(2 * count / heavy, 3 * (outer and count > 5 * sigma), 1)
            if not last and count > max(0.4 * mass.sum(), 4 * sigma):  # may be far narrower
                pieces = max(pieces, 10)
            step = DAY if column.kind == "date" and np.diff(edges)[i] > DAY else column.step
            parts = cuts(edges[i], edges[i + 1], pieces=pieces, step=step)
            kept += list(parts if pieces >= 2 else edges[i : i + 2])
        if gathered > light:
            kept.append(edges[i + 1])
            gathered = 0.0
    edges = np.unique(column.snap([*kept, edges[-1]]))
    while len(edges) > 2 * FEW:
        edges = np.append(edges[:-1:2], edges[-1])
    return edges


def trimmed(column: Column, edges: Floats) -> Floats:
    """The outer bins cut short. They hold a thin tail, which a uniform draw would exaggerate."""
    if len(edges) < 6:
        return edges
    inner = edges[1:-1]
    least = (edges[-2] - edges[1]) / 3
    low = max(edges[0], inner[0] - max(2 * (inner[1] - inner[0]), least))
    high = min(edges[-1], inner[-1] + max(2 * (inner[-1] - inner[-2]), least))
    return np.unique(column.snap([low, *inner, high]))
