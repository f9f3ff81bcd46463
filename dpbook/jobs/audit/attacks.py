"""Membership attacks on a synthetic table from any generator, and the test of whether one works."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import pandas as pd

from dpbook.jobs.audit.columns import (
    ColumnKind,
    Integers,
    PooledColumn,
    read_column,
    row_codes,
    row_points,
)
from dpbook.jobs.audit.rates import auc
from lib.dp.checks import Floats
from lib.errors import InputError
from lib.synth.attacks import reconstruction_distance
from lib.synth.audit_statistics import Flags, cuts, leak_p_value, pool_p_value

# The distance attacks score a sample. Larger limits find fainter leaks, and take longer.
MAX_TARGETS = 20_000  # rows of each real table
MAX_REFERENCE = 20_000  # real rows from which the density is estimated
MAX_WORK = 1e12  # targets × rows searched × (coordinates + _OVERHEAD)
_OVERHEAD = 200  # what a pair of rows costs beside its coordinates
#: The chance of a false warning that the two real tables differ.
POOL_ALPHA = 0.001

_BLOCK = 10_000  # synthetic rows searched at a time, to bound the memory
_NEIGHBOURS = 3  # in a density estimate; more: steadier, and less local
_LEAST_DISTANCE = 0.01  # added to both sides of a ratio of distances, so that 0 / 0 is 1


class Evidence(TypedDict):
    """Of the rows that one attack suspects most, how many are members, and how many by chance."""

    attack: str
    accused: int
    members: int
    expected: float


def distance_scores(
    columns: Sequence[PooledColumn], targets: Integers, synthetic: Integers, reference: Integers
) -> tuple[Floats, Floats]:
    """Each target's distance to the nearest synthetic row, and that over the real rows' spacing.

    The second is DOMIAS with nearest-neighbour density estimates. All three sets are row numbers.
    """
    points = row_points(columns, targets)
    nearest = np.full(len(targets), np.inf)
    for block in np.split(synthetic, range(_BLOCK, len(synthetic), _BLOCK)):
        nearest = np.minimum(nearest, reconstruction_distance(points, row_points(columns, block)))
    k = min(_NEIGHBOURS + 1, len(reference))
    total = k * reconstruction_distance(points, row_points(columns, reference), neighbours=k)
    # A target that is in the reference has found itself, at distance 0.
    spacing = total / np.maximum(k - np.isin(targets, reference), 1)
    # Rounding error must not break a tie.
    nearest = nearest.round(5)
    spacing = spacing.round(5)
    return nearest, (nearest + _LEAST_DISTANCE) / (spacing + _LEAST_DISTANCE)


def rare_values(columns: Sequence[PooledColumn], distinct: Integers, n_real: int) -> Integers:
    """How many cells of each real row occur in no other real row, and in the synthetic table."""
    found = np.zeros(n_real, dtype=np.int64)
    for column in columns:
        real = np.bincount(column.codes[distinct], minlength=len(column.points))
        released = np.bincount(column.codes[n_real:], minlength=len(column.points))
        found += ((real == 1) & (released > 0))[column.codes[:n_real]]
    return found


class Audit:
    """Attacks three tables of strings with the same columns.

    If the members were drawn at random from the two real tables together, and `synthetic` does not
    depend on that draw, `p_value` is at most α with probability at most α (`cor-audit-job`).
    A large `p_value` says that these attacks found nothing, and never that the table is private.
    """

    def __init__(
        self,
        members: pd.DataFrame,
        non_members: pd.DataFrame,
        synthetic: pd.DataFrame,
        *,
        rng: np.random.Generator,
    ) -> None:
        n = len(members) + len(non_members)
        #: Where each pooled row came from. After this shuffle a row's place says nothing of that.
        self.origin = rng.permutation(n)
        self.member: Flags = self.origin < len(members)
        order = np.append(self.origin, n + np.arange(len(synthetic)))
        self.columns = []
        for name in members:
            cells = pd.concat([members[name], non_members[name], synthetic[name]]).iloc[order]
            self.columns.append(read_column(str(name), cells, n_real=n, rng=rng))
        identifiers = self.of_kind("identifier")
        serials = self.of_kind("serial number")
        plain = self.of_kind("number", "date", "category")
        compared = plain or identifiers or serials
        if not compared:
            raise InputError(
                "No column of synthetic holds values like the real ones. Decode it to the form of "
                "the real tables first."
            )

        codes = row_codes(compared)
        #: For each real row: a code that equal rows share, and how many real and synthetic rows
        #: have that code.
        self.group = codes[:n]
        self.repeats = np.bincount(self.group)[self.group]
        self.copies = np.bincount(codes[n:], minlength=codes.max() + 1)[self.group]
        inside = np.bincount(self.group, weights=self.member)[self.group]
        self.in_both: Flags = (inside > 0) & (inside < self.repeats)
        firsts = np.unique(codes, return_index=True)[1]
        distinct = firsts[firsts < n]
        # Equal rows count once, unless the table is made of a few rows that both sides share.
        repetitive = 2 * len(distinct) < n
        self.tested = np.full(n, repetitive and self.in_both.mean() > 0.5)
        self.tested[distinct] = True
        #: The half of the rows that chooses the strongest attack and its thresholds. The other half
        #: judges them. Equal rows stay in one half.
        self.choosing: Flags = (rng.permutation(len(distinct)) % 2 == 0)[self.group]

        distinct_with_keys = np.unique(row_codes(self.columns)[:n], return_index=True)[1]
        scores = {
            "exact copies": -self.copies / self.repeats,
            "rare values": -rare_values(plain + identifiers, distinct_with_keys, n),
        }
        if serials:
            scores["serial numbers"] = -rare_values(serials, distinct_with_keys, n)
        self.scores = pd.DataFrame(scores, dtype=float)
        if plain:
            released = n + np.unique(codes[n:], return_index=True)[1]
            self._add_distances(plain, released, distinct[:MAX_REFERENCE], rng)
        # A Bonferroni correction. In a repetitive table the labels chose between two sets of rows.
        self._n_tests = len(self.scores.columns) * (2 if repetitive else 1)

        #: The columns in which the two real tables visibly differ.
        self.shifted = [column for column in self.columns if self._differs(column)]
        if any(column.kind == "serial number" for column in self.shifted):
            # Numbering that follows the split would betray it to a generator that counts from 0.
            self.scores = self.scores.drop(columns="serial numbers")
        self.p_values = {
            name: self._p_value(self.scores[name], self.member) for name in self.scores
        }
        self.p_value = min(self.p_values.values())

    def of_kind(self, *kinds: ColumnKind) -> list[PooledColumn]:
        return [column for column in self.columns if column.kind in kinds]

    def _add_distances(
        self,
        plain: list[PooledColumn],
        synthetic: Integers,
        reference: Integers,
        rng: np.random.Generator,
    ) -> None:
        """Add the two distance attacks' scores. A row outside their sample has NaN."""
        width = sum(column.points.shape[1] for column in plain) + _OVERHEAD
        most = min(MAX_TARGETS, int(MAX_WORK / (len(synthetic) + len(reference)) / width / 2))
        sides = (np.flatnonzero(self.tested & side) for side in (self.member, ~self.member))
        sample = np.concatenate([rng.permutation(rows)[:most] for rows in sides])
        first_of_group = np.unique(self.group, return_index=True)[1]
        targets = np.unique(first_of_group[self.group[sample]])
        found = np.transpose(distance_scores(plain, targets, synthetic, reference))
        table = pd.DataFrame(found, self.group[targets], ["distance", "density ratio"])
        self.scores = self.scores.join(table.loc[self.group[sample]].set_axis(sample))

    def _differs(self, column: PooledColumn) -> bool:
        codes = column.codes[: len(self.member)][self.tested]
        member = self.member[self.tested]
        p = pool_p_value(codes, member, ordered=column.kind != "category")
        return p * len(self.columns) <= POOL_ALPHA

    def _p_value(self, scores: pd.Series, member: Flags) -> float:
        rows = self.tested & scores.notna().to_numpy()
        return min(1.0, self._n_tests * leak_p_value(scores[rows], member[rows]))

    def looks_swapped(self) -> bool:
        """Whether the attacks find the non-members, as when the two real tables change places."""
        found = (self._p_value(self.scores[name], ~self.member) for name in self.scores)
        return min(found) <= POOL_ALPHA

    def strongest(self) -> str:
        """The attack with the largest AUC on the choosing rows."""
        rows = self.tested & self.choosing
        return max(self.scores, key=lambda name: auc(self.scores[name][rows], self.member[rows]))

    def evidence(self) -> Evidence:
        """The attack with the least p-value, at the cut where members most exceed their share."""
        name = min(self.p_values, key=self.p_values.__getitem__)
        scores = self.scores[name][self.tested].dropna().sort_values()
        member = self.member[scores.index]
        accused = cuts(scores.to_numpy(), member.sum())
        excess = member.cumsum()[accused - 1] - accused * member.mean()
        k = int(accused[np.argmax(excess / np.sqrt(accused * (len(member) - accused)))])
        expected = float(k * member.mean())
        return Evidence(attack=name, accused=k, members=int(member[:k].sum()), expected=expected)

    def detectable_copies(self, alpha: float) -> int | None:
        """About how many members, copied at random into the synthetic table, raise the alarm.

        It is found by planting them. None means that copying every member would not.
        """
        members = self.group[self.member]

        def caught(count: int) -> bool:
            planted = np.bincount(members[:count], minlength=len(self.group))[self.group]
            scores = pd.Series(-(self.copies + planted) / self.repeats)
            return self._p_value(scores, self.member) <= alpha

        counts = np.unique(np.geomspace(1, len(members), 200).round().astype(int)).tolist()
        first = bisect_left(counts, True, key=caught)
        return counts[first] if first < len(counts) else None

    def risks(self) -> pd.DataFrame:
        """The members, by the share of non-members who look as much like one, least first."""
        scores = self.scores[self.member]
        shares = pd.DataFrame(index=scores.index)
        for name, values in scores.items():
            outside = np.sort(self.scores[name][~self.member].dropna())
            share = (1 + np.searchsorted(outside, values, side="right")) / (1 + len(outside))
            shares[name] = np.where(values.isna(), 1, share)
        table = pd.DataFrame(
            {
                "row": self.origin[self.member],
                "attack": shares.idxmin(axis=1),
                "non_member_share": shares.min(axis=1),
                "exact_copies": self.copies[self.member],
                "rare_values": -scores["rare values"].astype(int),
                "distance": scores.get("distance"),
                "density_ratio": scores.get("density ratio"),
            }
        )
        return table.sort_values(["non_member_share", "density_ratio", "row"], ignore_index=True)
