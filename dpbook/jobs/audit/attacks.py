"""Membership attacks on a synthetic table from any generator, and the test of whether one works."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpbook.jobs.audit.columns import Column, Integers, read_column, row_codes, row_points
from dpbook.jobs.audit.rates import auc
from lib.dp.checks import Floats
from lib.errors import InputError, require_probability
from lib.synth.attacks import reconstruction_distance
from lib.synth.audit_statistics import Flags, cuts, leak_p_value, pool_p_value

#: The distance attacks score a sample: at most this many rows of each real table,
MAX_TARGETS = 20_000
#: and fewer if targets × rows searched × (coordinates + 200) would pass this.
MAX_WORK = 1e12
MAX_REFERENCE = 20_000
#: The chance of a false warning that the two real tables differ.
POOL_ALPHA = 0.001

_BLOCK = 10_000
_NEIGHBOURS = 3


def distance_scores(
    columns: Sequence[Column], targets: Integers, synthetic: Integers, reference: Integers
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
    nearest = nearest.round(5)
    spacing = spacing.round(5)
    return nearest, (nearest + 0.01) / (spacing + 0.01)


def rare_values(columns: Sequence[Column], distinct: Integers, n_real: int) -> Integers:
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
        keys = self.of_kind("identifier")
        serials = self.of_kind("serial number")
        plain = self.of_kind("number", "date", "category")
        compared = plain or keys or serials
        if not compared:
            raise InputError(
                "No column of synthetic holds values like the real ones. Decode it to the form of "
                "the real tables first."
            )

        codes = row_codes(compared)
        #: For each real row: a code that equal rows share, and the real and synthetic rows like it.
        self.group = codes[:n]
        self.repeats = np.bincount(self.group)[self.group]
        self.copies = np.bincount(codes[n:], minlength=codes.max() + 1)[self.group]
        inside = np.bincount(self.group, weights=self.member)[self.group]
        self.in_both: Flags = (inside > 0) & (inside < self.repeats)
        firsts = np.unique(codes, return_index=True)[1]
        distinct = firsts[firsts < n]
        self._choose_rows(distinct)
        # Equal rows stay on one side, or the judging rows would include those that chose.
        self.choosing: Flags = (rng.permutation(len(distinct)) % 2 == 0)[self.group]

        whole = np.unique(row_codes(self.columns)[:n], return_index=True)[1]
        scores = {
            "exact copies": -self.copies / self.repeats,
            "rare values": -rare_values(plain + keys, whole, n),
        }
        if serials:
            scores["serial numbers"] = -rare_values(serials, whole, n)
        self.scores = pd.DataFrame(scores, dtype=float)
        if plain:
            released = n + np.unique(codes[n:], return_index=True)[1]
            self._add_distances(plain, released, distinct[:MAX_REFERENCE], rng)
        self._factor = len(self.scores.columns) * (2 if self._repetitive else 1)

        #: The columns in which the two real tables visibly differ.
        self.shifted = [column for column in self.columns if self._differs(column)]
        if any(column.kind == "serial number" for column in self.shifted):
            # Numbering that follows the split would betray it to a generator that counts from 0.
            self.scores = self.scores.drop(columns="serial numbers")
        self.p_values = {
            name: self._p_value(self.scores[name], self.member) for name in self.scores
        }
        self.p_value = min(self.p_values.values())

    def of_kind(self, *kinds: str) -> list[Column]:
        return [column for column in self.columns if column.kind in kinds]

    def _choose_rows(self, distinct: Integers) -> None:
        """Count equal rows once, unless the table is made of a few rows that both sides share."""
        self._repetitive = 2 * len(distinct) < len(self.member)
        self.tested = np.full(len(self.member), self._repetitive and self.in_both.mean() > 0.5)
        self.tested[distinct] = True

    def _add_distances(
        self,
        plain: list[Column],
        synthetic: Integers,
        reference: Integers,
        rng: np.random.Generator,
    ) -> None:
        width = sum(column.points.shape[1] for column in plain)
        most = min(
            MAX_TARGETS, int(MAX_WORK / (len(synthetic) + len(reference)) / (width + 200) / 2)
        )
        sides = (np.flatnonzero(self.tested & side) for side in (self.member, ~self.member))
        sample = np.concatenate([rng.permutation(rows)[:most] for rows in sides])
        targets = np.unique(np.unique(self.group, return_index=True)[1][self.group[sample]])
        found = np.transpose(distance_scores(plain, targets, synthetic, reference))
        table = pd.DataFrame(found, self.group[targets], ["distance", "density ratio"])
        self.scores = self.scores.join(table.loc[self.group[sample]].set_axis(sample))

    def _differs(self, column: Column) -> bool:
        codes = column.codes[: len(self.member)][self.tested]
        member = self.member[self.tested]
        p = pool_p_value(codes, member, ordered=column.kind != "category")
        return p * len(self.columns) <= POOL_ALPHA

    def _p_value(self, scores: pd.Series, member: Flags) -> float:
        rows = self.tested & scores.notna().to_numpy()
        return min(1.0, self._factor * leak_p_value(scores[rows], member[rows]))

    def looks_swapped(self) -> bool:
        """Whether the attacks find the non-members, as when the two real tables change places."""
        found = (self._p_value(self.scores[name], ~self.member) for name in self.scores)
        return min(found) <= POOL_ALPHA

    def strongest(self) -> str:
        """The attack with the largest AUC on the choosing rows."""
        rows = self.tested & self.choosing
        return max(self.scores, key=lambda name: auc(self.scores[name][rows], self.member[rows]))

    def evidence(self) -> dict[str, Any]:
        """The attack with the least p-value, at the cut where members most exceed their share."""
        name = min(self.p_values, key=self.p_values.__getitem__)
        scores = self.scores[name][self.tested].dropna().sort_values()
        member = self.member[scores.index]
        accused = cuts(scores.to_numpy(), member.sum())
        excess = member.cumsum()[accused - 1] - accused * member.mean()
        k = int(accused[np.argmax(excess / np.sqrt(accused * (len(member) - accused)))])
        found = {"members": int(member[:k].sum()), "expected": float(k * member.mean())}
        return {"attack": name, "accused": k} | found

    def detectable_copies(self, alpha: float) -> int | None:
        """About how many members, copied at random into the synthetic table, raise the alarm.

        It is found by planting them. None means that copying every member would not.
        """
        require_probability(alpha=alpha)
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
