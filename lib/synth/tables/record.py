"""The holder's private record of runs, which gives the total spent on the same people.

A table is known by MinHash sketches: one of its rows, and one of each varied column. So it is
still known after it is renamed, reordered or mended, or loses some columns. No cell is stored.
"""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import platformdirs
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lib.errors import InputError
from lib.runs.stored import Format
from lib.runs.tables.likeness import MISSING
from lib.synth.tables.cells import Cells, NumberFormat

_FORMAT = Format("dpbook-spending")
BUCKETS = 256  # more: a sketch tells a smaller overlap from none
_LEAST_OVERLAP = 0.05  # well above the 1 in 255 by which two buckets agree by chance
_VARIED = 0.9  # a column tells tables apart only if other people's overlap it by less


class Sketch(NamedTuple):
    #: For each bucket, a byte of the least hash that fell in it, or 0 if none did.
    minima: bytes
    #: The overlap to expect with other people of the same kind. Few columns make it high.
    chance: float

    @classmethod
    def of(cls, hashes: NDArray[np.uint64]) -> "Sketch":
        """Of a multiset: the second copy of a hash is another element than the first."""
        copy = pd.Series(hashes).groupby(hashes).cumcount().to_numpy(np.uint64)
        elements = pd.util.hash_array(hashes + copy)
        unused = np.iinfo(np.uint64).max
        least = np.full(BUCKETS, unused, np.uint64)
        np.minimum.at(least, elements % BUCKETS, elements)
        minima = np.where(least == unused, 0, 1 + least // BUCKETS % 255)
        counts = np.unique_counts(hashes).counts
        half = np.random.default_rng(0).binomial(counts, 0.5)
        shared = np.minimum(half, counts - half).sum()
        chance = round(float(shared / max(len(hashes) - shared, 1)), 2)
        return cls(minima.astype(np.uint8).tobytes(), chance)

    def matches(self, other: "Sketch") -> bool:
        """Whether their Jaccard overlap is well above that of two halves of either."""
        ours, theirs = (np.frombuffer(sketch.minima, np.uint8) for sketch in (self, other))
        used = (ours > 0) | (theirs > 0)
        overlap = np.sum((ours == theirs) & used) / max(used.sum(), 1)
        return bool(overlap >= max(max(self.chance, other.chance) ** (1 / 3), _LEAST_OVERLAP))


def _cell_hashes(column: pd.Series) -> NDArray[np.uint64]:
    """Letter case, the spelling of a number and that of an empty cell make no difference."""
    cells = Cells.of(column)
    texts = pc.if_else(pa.array(cells.position(MISSING) < 0), pc.utf8_lower(cells.texts), "")
    numbers = NumberFormat.of("0").read(texts)
    as_words = pd.util.hash_array(texts.to_numpy(zero_copy_only=False), categorize=False)
    as_numbers = pd.util.hash_array(numbers + 0.5)  # the hash of 0 is 0
    return np.where(np.isnan(numbers), as_words, as_numbers)[cells.index]


class Fingerprint(NamedTuple):
    rows: Sketch
    columns: list[Sketch]

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Fingerprint":
        rows = np.zeros(len(table), np.uint64)
        columns = []
        for _, column in table.items():
            hashes = _cell_hashes(column)
            rows += hashes  # a sum, so that the order of the columns does not matter
            columns.append(Sketch.of(hashes))
        return cls(Sketch.of(rows), [sketch for sketch in columns if sketch.chance < _VARIED])

    def matches(self, other: "Fingerprint") -> bool:
        """Whether they share rows, or most varied columns. One may just number the rows."""
        fewer, more = sorted([self.columns, other.columns], key=len)
        shared = sum(any(map(sketch.matches, more)) for sketch in fewer)
        return self.rows.matches(other.rows) or (shared >= 2 and 2 * shared > len(fewer))


class Run(NamedTuple):
    table: Fingerprint
    epsilon: float
    delta: float


class Total(NamedTuple):
    """What several runs guarantee together: their epsilons add up, and so do their deltas."""

    runs: int
    epsilon: float
    delta: float

    def __str__(self) -> str:
        runs = "1 run" if self.runs == 1 else f"{self.runs} runs"
        return f"epsilon {self.epsilon:g} and delta {self.delta:g}, in {runs}"


def _read(path: Path) -> Run:
    content = _FORMAT.read(path)
    try:
        rows, *columns = (Sketch(bytes.fromhex(m), float(c)) for m, c in content["sketches"])
        return Run(Fingerprint(rows, columns), float(content["epsilon"]), float(content["delta"]))
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is damaged. Delete it, and count that run yourself.") from None


class Record:
    """A file for each run, in `DPBOOK_RECORD` or else in the user's data folder.

    Open it before `spending`: it then refuses if a run could not be added.
    """

    def __init__(self, *, spending: bool = True) -> None:
        usual = platformdirs.user_data_path("dpbook", appauthor=False) / "record"
        self.folder = Path(os.environ.get("DPBOOK_RECORD") or usual).expanduser()
        if spending:
            self._require_writable()
        self.runs: dict[str, Run] = {}
        self._catch_up()

    def _require_writable(self) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
        except OSError as error:
            raise InputError(
                f"Cannot keep the record of runs in {self.folder}: {error.strerror}. Set the "
                "environment variable DPBOOK_RECORD to a folder that you will keep."
            ) from None

    def _catch_up(self) -> None:
        for path in self.folder.glob("*.json"):
            if path.stem not in self.runs:
                self.runs[path.stem] = _read(path)

    def add(self, key: str, run: Run) -> None:
        """A run that is resumed has the same `key`, and counts once."""
        sketches = [[s.minima.hex(), s.chance] for s in (run.table.rows, *run.table.columns)]
        content = {"epsilon": run.epsilon, "delta": run.delta, "sketches": sketches}
        _FORMAT.write(self.folder / f"{key}.json", content)
        self._catch_up()

    def total(self, table: Fingerprint) -> Total:
        runs = [run for run in self.runs.values() if table.matches(run.table)]
        epsilon = sum(run.epsilon for run in runs)
        return Total(len(runs), round(epsilon, 9), sum(run.delta for run in runs))
