"""Completing a schema privately: kinds, spellings, values, ranges, steps, rules, empty cells.

Each step asks one question of all the columns that need it. Where a row counts follows from that
row and from earlier answers (`thm-discovery`). All the rest is post-processing: its constants bear
on quality, and not on privacy.
"""

import math
import re
from collections.abc import Mapping
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from lib.errors import InputError
from lib.synth.curator import Curator
from lib.synth.tables import (
    allowance,
    flags,
    grids,
    identifiers,
    kinds,
    relations,
    steps,
    timing,
    values,
)
from lib.synth.tables.cells import Cells, decimal_places
from lib.synth.tables.column import Column, hour_of_week
from lib.synth.tables.outlook import LOOKS, ROW_COUNT, Budget, missing
from lib.synth.tables.ranges import WINDOWS, RangeSearch
from lib.synth.tables.schema import Schema
from lib.synth.tables.tallies import UNIT, ColumnTally, weighted_counts

_CODE = re.compile(r"(?i)(^|[\W_])(zip|postal|plz|fips)($|[\W_\d])|code$")

_FILLED_SIGMAS = 2.5  # below this, a bin is left out of the estimate of how many cells a row had
_RARE_SPELLING = 100  # a spelling that under one row in this many has is ignored
_COARSE_SIGMAS = 25  # with fewer rows, the first grid has only powers of ten, and so fuller bins
_LEAST_UNLISTED = 0.1  # the share of a column's cells that a look plans for, at the least
# Shares of a column's rows that have a listed value.
_NO_IDENTIFIER = 0.5  # from here, it is kept although its name is that of an identifier
_MOSTLY_LISTED = 0.7  # above this, the range of the rest is looked for separately
_ALL_CODES = 0.8  # above this, a rare small number between two listed ones gets no bin
_MOST_LOST = 0.03  # if more of the rows have no code and no stand-in, they become empty cells
_FEW_UNLISTED = 0.01  # with no more of the rows, a stand-in is not worth a yes or no's third value
_FEW_ZEROS = 0.005  # up to this share of the rows, it does no harm to move a 0 up by one step
_ZERO_SIGMAS, _ZEROS_NEEDED = 2, 50  # a count that shows zeros, and all rows for it to be asked
EXCEPTIONS = 0.025  # a step or a group is adopted only if clearly fewer of the rows break it

Key = TypeVar("Key")


class Discovery:
    """Fills in `schema`, and keeps in `notes` why a column was dropped or needs a look."""

    def __init__(
        self,
        cells: Mapping[str, Cells],
        schema: Schema,
        curator: Curator,
        target: str | None = None,
    ) -> None:
        self.cells = cells
        self.curator = curator
        self.target = target
        self.given = {name: column for name, column in schema.items() if missing(column)}
        self.schema = {name: column.model_copy() for name, column in schema.items()}
        self.notes: dict[str, str] = {}
        self.least_count = 0  # about how many rows a value needed
        self._quantities = dict(cells)  # with differences in place of a relative column's cells
        self._guesses: dict[str, str] = {}  # the commonest of KINDS, where the kind was not given
        self._shares: dict[str, float] = {}  # of the rows that have a listed value
        self._found: values.Shares = {}  # the common texts, also those that were not listed
        self._ranges: dict[str, RangeSearch] = {}

    def run(self, n_rows: int) -> Schema:
        if self.given:
            rho = self.curator.ledger.rho_left
            noisy, sigma = self.curator.measure("row count", [n_rows], rho=rho * ROW_COUNT)
            n = max(float(noisy[0]), sigma, 1.0)
            self.budget = Budget(rho, n, self.curator.rows_per_person, len(self.cells))
            self.delta = values.search_delta(self.curator.ledger.threshold_delta, n=n, sigma=sigma)
            self.kinds()
            self.spellings()
            self.differences()
            self.values()
            self.ranges()
            self.serials()
            self.order()
            self.hours()
            self.leftovers()
            self.steps()
            self.zeros()
            self.groups()
        for name, column in self.schema.items():
            if column.kind != "drop" and not column.size:
                self._drop(name, "the schema allows it no value")
            if column.exactly_one and not flags.is_group(column.exactly_one, self.schema):
                column.exactly_one = None
                self.notes.setdefault(name, flags.NO_GROUP)
        relations.prune(self.schema)
        return self.schema

    def _lacking(self, *facts: str) -> Schema:
        return {name: c for name, c in self.schema.items() if set(facts) & set(missing(c))}

    def _tally(self, name: str, labels: NDArray, size: int) -> ColumnTally:
        emphasis = values.EMPHASIS if name == self.target else 1
        return ColumnTally(labels.astype(np.int16), self._quantities[name].index, size, emphasis)

    def _measure(
        self, what: str, tallies: Mapping[Key, ColumnTally], rho: float
    ) -> dict[Key, tuple[NDArray, float]]:
        """Each noisy histogram and the scale of its noise, both roughly in rows."""
        if not tallies:
            return {}
        rho = min(rho, self.curator.ledger.rho_left / 4)
        counts = weighted_counts(tallies.values())
        noisy, sigma = self.curator.measure(what, np.concatenate(counts), rho=rho, sensitivity=UNIT)
        parts = np.split(noisy, np.cumsum([len(part) for part in counts])[:-1])
        # A row with k counted cells gave each 1/√k of its weight, and so √k in all.
        total_weight = noisy[noisy > _FILLED_SIGMAS * sigma].sum() / UNIT
        root_k = np.clip(total_weight / self.budget.n, 1, math.sqrt(len(parts)))
        scales = [root_k / UNIT / math.sqrt(tally.emphasis) for tally in tallies.values()]
        return {
            key: (part * scale, max(sigma * scale, 1.0))
            for key, part, scale in zip(tallies, parts, scales, strict=True)
        }

    def _drop(self, name: str, reason: str) -> None:
        self.schema[name] = Column(kind="drop")
        self.notes[name] = reason
        for other, column in self.schema.items():
            if column.kind != "drop" and name in (column.relative_to or []):
                self._drop(other, f"it is relative_to {name!r}, which was dropped")

    def kinds(self) -> None:
        """Whether each column holds categories, numbers or dates."""
        tallies = {
            name: self._tally(name, kinds.kind_labels(self.cells[name]), len(kinds.KINDS))
            for name in self._lacking("kind")
        }
        related = {b for n, c in self.schema.items() if c.relative_to for b in (n, *c.relative_to)}
        rho = self.budget.for_question("kinds", len(tallies))
        for name, (noisy, sigma) in self._measure("kinds", tallies, rho).items():
            column = self.schema[name]
            counts = dict(zip(kinds.KINDS, noisy, strict=True))
            column.kind = kinds.kind_of(counts, sigma, quantity=name in related)
            self._guesses[name] = kinds.commonest_kind(column.kind, counts, sigma, n=self.budget.n)

    def spellings(self) -> None:
        """Each number's and each date's format and decimals."""
        columns = self._lacking("format", "decimals")
        tallies: dict[tuple[str, str], ColumnTally] = {}
        for name, column in columns.items():
            parts = kinds.spelling_labels(column, self.cells[name], guessed=name in self._guesses)
            tallies |= {(name, part): self._tally(name, *parts[part]) for part in parts}
        noisy = self._measure(
            "spellings", tallies, self.budget.for_question("spellings", len(columns))
        )
        sigmas = allowance.sigmas("spellings", sum(tally.size for tally in tallies.values()))
        for name, column in columns.items():
            (first, sigma), (second, _) = (noisy[key] for key in noisy if key[0] == name)
            threshold = max(sigmas * sigma, self.budget.n / _RARE_SPELLING)
            if column.kind != "date":
                kinds.spell_number(column, first, second, threshold, guess=self._guesses.get(name))
                continue
            kinds.spell_date(column, first, second, threshold, guess=self._guesses.get(name))
            if str(column.format).startswith("%m"):
                self.notes[name] = "read as month before day; if that is wrong, give its format"

    def differences(self) -> None:
        """From here on a relative column is known by its differences."""
        for name in relations.in_order(self.schema):
            column = self.schema[name]
            bases = [self.schema[base] for base in column.relative_to or []]
            if bases and not relations.fits(column, bases):
                self._drop(name, "it and what it is relative_to are not of one kind")
            elif name in self._guesses and any(base.grain < column.grain for base in bases):
                column.kind = "float"  # with enough decimals to be written as their sum
                column.decimals = max(base.decimals or 0 for base in bases)
        self._quantities = relations.gaps(self.schema, self.cells)

    def values(self) -> None:
        """The categories, and the numbers that are common enough to be listed."""
        if not (columns := self._lacking("values")):
            return
        self._found, self.least_count = values.search(
            columns,
            self._quantities,
            self.curator,
            rho=self.budget.for_values(len(columns)),
            delta=self.delta,
            n=self.budget.n,
            small=[n for n in columns if self._small(n)],
            target=self.target,
        )
        for name, shares in self._found.items():
            column = columns[name]
            guess = self._guesses.get(name)
            listed = values.worth_listing(column, shares)
            column.values = [*listed]
            if column.other:
                column.list_other()
            self._shares[name] = sum(shares[text] for text in listed)
            if guess and column.kind == "integer" and (column.points % 1 > 0).any():
                column.kind = "float"  # its fractions were too few to show among the spellings
                column.decimals = max(decimal_places(str(x)) for x in column.points if x % 1 > 0)
            named = self._may_identify(name) and identifiers.is_named(name)
            if column.kind == "category" and not shares and guess == "empty":
                column.nullable = True
            elif column.kind == "category" and not shares:
                self._drop(name, "no value is common: identifiers, free text or too few rows")
            elif named and sum(shares.values()) < _NO_IDENTIFIER:
                self._drop(name, f"{identifiers.NOTE}, by its name and since few values are common")

    def _may_identify(self, name: str) -> bool:
        """Whether it holds large whole numbers, of which the user has said nothing."""
        based_on = any(name in (column.relative_to or []) for column in self.schema.values())
        spoken_for = name == self.target or based_on or self.given[name] != Column()
        return self.schema[name].kind == "integer" and not (spoken_for or self._small(name))

    def _small(self, name: str) -> bool:
        """Whether it seems to hold small whole numbers, or was declared to hold whole ones."""
        guess = self._guesses.get(name)
        kind = self.schema[name].kind
        return guess in ("small", None) and kind in ("integer", "category")

    def _mostly_listed(self, name: str) -> bool:
        return self._shares.get(name, 0) > _MOSTLY_LISTED

    def _unlisted(self, name: str) -> NDArray:
        """Each text's number if it needs a bin, or NaN. A rare code amid others does not."""
        column = self.schema[name]
        numbers = column.quantity(self._quantities[name].texts)
        listed = column.points[~np.isnan(column.points)]
        numbers[np.isin(numbers, listed)] = np.nan
        if self._small(name) and len(listed) and self._shares.get(name, 0) > _ALL_CODES:
            codes = listed[(listed >= 0) & (listed <= values.SMALL)]
            numbers[(numbers > codes.min(initial=99)) & (numbers < codes.max(initial=0))] = np.nan
        return numbers

    def _binned(self, name: str, numbers: NDArray, edges: NDArray) -> ColumnTally:
        labels = np.searchsorted(edges[1:-1], numbers, "right")
        return self._tally(name, np.where(np.isnan(numbers), -1, labels), len(edges) - 1)

    def _look(self, columns: Schema, what: str, *, question: str, among: int) -> None:
        """Look at a wide grid, and then up to four times more, closer where the rows are.

        The `question`'s allowance for false discoveries is shared `among` so many columns.
        """
        numbers = {name: self._unlisted(name) for name in columns}
        unlisted = {name: max(1 - self._shares.get(name, 0), _LEAST_UNLISTED) for name in columns}
        budget = self.budget._replace(n=self.budget.n * max(unlisted.values(), default=1))
        noise = budget.look_noise(sum(unlisted.values()))
        searches = {}
        for name, column in columns.items():
            coarse = self.budget.n * unlisted[name] < _COARSE_SIGMAS * noise
            whole = column.kind == "integer" and not column.values
            grid = grids.first_edges(column, coarse=coarse, small=self._small(name), yearlike=whole)
            searches[name] = RangeSearch(column, grid, rest=self._mostly_listed(name))
        for look in range(len(LOOKS)):
            asked = {name: s.grid for name, s in searches.items() if len(s.grid) > 1}
            tallies = {name: self._binned(name, numbers[name], asked[name]) for name in asked}
            rho = budget.for_look(look, sum(unlisted[name] for name in asked))
            answers = self._measure(f"{what}, look {look + 1}", tallies, rho)
            for name, (noisy, sigma) in answers.items():
                tests = among * len(LOOKS) * len(WINDOWS) * len(noisy)
                searches[name].look(noisy, sigma, sigmas=allowance.sigmas(question, tests))
        for name, column in columns.items():
            found = searches[name]
            column.bins = []
            column.min = None
            column.max = None
            if len(found.mass):
                most = self.budget.n_bins(found.mass.sum())
                bins = grids.final_bins(
                    column, found.edges, found.mass, most, clustered=found.clustered
                )
                column.bins = [column.end(edge) for edge in bins]
                self._ranges[name] = found

    def ranges(self) -> None:
        """Bins for the numbers and dates that are not listed."""
        columns = self._lacking("bins")
        listed = {name: c for name, c in columns.items() if self._mostly_listed(name)}
        others = {name: c for name, c in columns.items() if name not in listed}
        # Apart, so that the few cells that are not listed weigh more.
        for group, what in ((others, "ranges"), (listed, "ranges of the rest")):
            self._look(group, what, question="ranges", among=len(columns))
        for name, column in columns.items():
            if not column.bins and not column.values:
                self._drop(name, "too few rows to find its range")
            elif column.has_bins and (_CODE.search(name) or "00" in str(column.format)):
                self.notes[name] = (
                    "filled with made-up numbers from its range, since too few rows share each "
                    "code. If the codes matter, list them in a schema, or group them"
                )

    def serials(self) -> None:
        """Drop whole numbers that repeat far less often than a quantity of their range would."""
        crowded = {
            name: identifiers.crowded(found.edges, found.mass)
            for name, found in self._ranges.items()
            if self._may_identify(name) and found.mass.sum() < 2 * np.ptp(found.edges)
        }
        asked = self.budget.for_repeats({name: least for name, (_, least) in crowded.items()})
        for name in asked:
            edges, chosen = self._ranges[name].edges, crowded[name][0]
            numbers = relations.numbers_of(self.schema, self.cells, name)
            counts = identifiers.distinct_and_repeated(numbers, edges, chosen)
            rho = min(asked[name], self.curator.ledger.rho_left / 4)
            noisy, sigma = self.curator.measure("repeated numbers", counts, rho=rho)
            if identifiers.is_serial(*noisy, width=np.diff(edges)[chosen].sum(), sigma=sigma):
                self._drop(
                    name, f"{identifiers.NOTE}, since its numbers are dense and seldom repeat"
                )

    def order(self) -> None:
        """Make a date that follows another relative to it, unless the schema set its range."""
        free = [n for n, c in self.given.items() if c.min is c.max is c.bins is c.values is None]
        free = [name for name in free if not self.given[name].multiple_of]
        pairs = [pair for pair in timing.overlapping(self.schema) if set(pair) & set(free)]
        dates = partial(relations.numbers_of, self.schema, self.cells)
        units = {name: column.resolution for name, column in self.schema.items()}
        tallies = {
            (a, b): timing.order_tally(dates(a), dates(b), unit=max(units[a], units[b]))
            for a, b in pairs
        }
        answers = self._measure(
            "order of dates", tallies, self.budget.for_question("order", len(pairs))
        )
        plain = dict(self.schema)
        for name, base, later in timing.followers(plain, answers):
            if name not in free or self.schema[name].relative_to:
                continue
            # A time that never comes after a day may still lie anywhere in that day.
            last = units[base] - 1 if units[base] > units[name] else 0
            facts: dict[str, object] = {"relative_to": [base], "values": [], "bins": None}
            facts |= {"min": 0} if later else {"max": last}
            self.schema[name] = plain[name].model_copy(update=facts)
            try:
                relations.in_order(self.schema)
            except InputError:  # a circle
                self.schema[name] = plain[name]
        changed = {name: c for name, c in self.schema.items() if c is not plain[name]}
        limits = {name: column.model_copy() for name, column in changed.items()}
        self._quantities = relations.gaps(self.schema, self.cells)
        self._shares |= dict.fromkeys(changed, 0.0)
        self._look(changed, "gaps between dates", question="gaps", among=len(changed))
        for name, column in changed.items():
            if not column.bins:
                self.schema[name] = plain[name]
                self._quantities[name] = self.cells[name]
                continue
            self.given[name] = limits[name]
            side = "before" if limits[name].min == 0 else "after"
            note = f"taken never to come {side} {(column.relative_to or [])[0]!r}"
            self.notes[name] = ", and ".join(filter(None, [self.notes.get(name), note]))

    def hours(self) -> None:
        """How each date is spread over the weekdays and the hours."""
        tallies = {}
        for name in self.given:
            column = self.schema[name]
            if column.kind != "date" or column.clock or not column.has_bins:
                continue
            seconds = column.read(self.cells[name].texts)
            day, hour = np.divmod(hour_of_week(np.nan_to_num(seconds)), 24)
            for fact, labels, size in (("weekdays", day, 7), ("hours", hour, 24)):
                if getattr(column, fact) is None and (
                    fact == "weekdays" or column.resolution <= 60
                ):
                    labels = np.where(np.isnan(seconds), -1, labels).astype(np.int8)
                    tallies[name, fact] = ColumnTally(labels, self.cells[name].index, size)
        rho = self.budget.for_question("hours", len(tallies))
        for (name, fact), answer in self._measure("hours and weekdays", tallies, rho).items():
            setattr(self.schema[name], fact, timing.profile(*answer))

    def leftovers(self) -> None:
        """Count the cells that have no code yet: empty, unlisted, or beyond the range found."""
        tallies = {}
        tails = {}
        for name, given in self.given.items():
            column = self.schema[name]
            cells = self._quantities[name]
            if "nullable" in missing(column) or self._may_stand_in(name):
                blank = cells.position([""]) == 0
                labels = np.select([blank, column.place(cells) < 0], [0, 1], -1)
                tallies[name, "empty"] = self._tally(name, labels, 2)
            if column.bins and not given.has_range:
                tails[name] = grids.tail_grid(column, given.limits)
                numbers = self._unlisted(name)
                low, high = column.edges()[[0, -1]]
                numbers[(numbers >= low) & (numbers < high)] = np.nan
                numbers[(numbers < tails[name][0]) | (numbers >= tails[name][-1])] = np.nan
                tallies[name, "tails"] = self._binned(name, numbers, tails[name])
        rho = self.budget.for_question("leftovers", len(tallies))
        empty = allowance.sigmas("empty", 2 * (len(tallies) - len(tails)))
        tail = allowance.sigmas("tails", len(WINDOWS) * sum(map(len, tails.values())))
        for (name, part), (counts, sigma) in self._measure("leftovers", tallies, rho).items():
            column = self.schema[name]
            if part == "empty":
                self._place_leftovers(name, *np.where(counts > empty * sigma, counts, 0))
            else:
                edges = self._ranges[name].with_tails(tails[name], counts, sigma, sigmas=tail)
                column.bins = [column.end(edge) for edge in edges]

    def _may_stand_in(self, name: str) -> bool:
        """Whether its categories were found, and the schema leaves open what the rest become."""
        column = self.schema[name]
        flagged = any(name in (c.exactly_one or []) for c in self.schema.values())
        found = column.kind == "category" and name in self._found and bool(column.values)
        return found and column.other is None and not flagged

    def _place_leftovers(self, name: str, blank: float, unlisted: float) -> None:
        """Give codes to a column's `blank` and `unlisted` cells. A count that is not clear is 0."""
        column = self.schema[name]
        may_stand_in = self._may_stand_in(name)
        lost = not may_stand_in and unlisted > _MOST_LOST * self.budget.n
        if column.nullable is None:
            column.nullable = bool(blank or lost)
        if may_stand_in and unlisted > _FEW_UNLISTED * self.budget.n:
            column.list_other()
        elif may_stand_in and column.nullable:
            column.other = False  # so that an empty cell of the copy stands only for empty ones

    def _ranged(self) -> Schema:
        """The columns that have bins, which were found and not given."""
        found = {name: self.schema[name] for name in self._ranges}
        return {name: column for name, column in found.items() if column.bins}

    def _ask_if_clear(
        self, what: str, tallies: Mapping[Key, ColumnTally], *, sigmas: float
    ) -> dict[Key, tuple[NDArray, float]]:
        """Ask nothing of a table whose rows together would not stand `sigmas` above the noise."""
        rho = self.budget.for_question(what, len(tallies))
        clear = self.budget.n > sigmas * self.budget.noise(rho, len(tallies))
        return self._measure(what, tallies, rho) if clear else {}

    def _confirmed(self, exceptions: Mapping[Key, ColumnTally]) -> list[Key]:
        """The rules whose `exceptions`, counted in bin 0, are two sigmas short of `EXCEPTIONS`."""
        rho = self.budget.for_question("exceptions", 1)  # as for one, since few rows are counted
        most = EXCEPTIONS * self.budget.n
        if most < 4 * self.budget.noise(rho, 1):  # then even a rule with none would often fail
            return []
        answers = self._measure("exceptions to rules", exceptions, rho)
        return [k for k, ((n,), sigma) in answers.items() if n < min(most - 2 * sigma, 3 * sigma)]

    def steps(self) -> None:
        """Whether all of a column's numbers are multiples of a round one, such as 500."""
        for column in self._ranged().values():
            steps.align_months(column)
        tried = {n: steps.candidates(c) for n, c in self._ranged().items() if not c.multiple_of}
        tallies = {
            name: self._tally(name, steps.labels(self._unlisted(name), sizes), len(sizes))
            for name, sizes in tried.items()
            if len(sizes) > 1
        }
        answers = self._ask_if_clear("steps", tallies, sigmas=steps.NEEDED)
        found = {name: steps.common(tried[name], *answer) for name, answer in answers.items()}
        exceptions = {
            name: self._tally(name, steps.exceptions(tallies[name].labels, tried[name], step), 1)
            for name, step in found.items()
            if step > 1.5 * tried[name][0]
        }
        for name in self._confirmed(exceptions):
            steps.adopt(self.schema[name], found[name])

    def zeros(self) -> None:
        """Start a range one step above 0, unless zeros were seen or could be common unseen.

        A 0 often means something else, or is impossible, as for a time to an event.
        """
        tallies = {}
        for name, column in self._ranged().items():
            free = self.given[name].min is None and column.kind != "date" and not column.relative_to
            edges = column.edges()
            if free and edges[0] == 0 and edges[1] > 1.5 * column.step and 0 not in column.points:
                zero = column.read(self.cells[name].texts) == 0
                tallies[name] = self._tally(name, np.where(zero, 0, -1), 1)
        rho = self.budget.for_question("zeros", 1)
        if self.budget.n < _ZEROS_NEEDED * self.budget.noise(rho, 1):
            return
        for name, ((count,), sigma) in self._measure("zeros", tallies, rho).items():
            column, found = self.schema[name], self._ranges[name]
            expected = np.interp(column.step, found.edges, np.r_[0, np.cumsum(found.mass)])
            unsure = _FEW_ZEROS * self.budget.n < expected < 2 * _ZERO_SIGMAS * sigma
            if count < _ZERO_SIGMAS * sigma and not unsure:
                column.bins = [column.end(edge) for edge in (column.step, *column.edges()[1:])]

    def groups(self) -> None:
        """Find the groups of flags of which every row has exactly one, as in a one-hot code."""
        tallies = {
            group: flags.tally([self.cells[name] for name in group])
            for group in flags.candidates(self.schema, self._found)
        }
        answers = self._ask_if_clear("groups", tallies, sigmas=flags.NEEDED)
        exceptions = {
            group: ColumnTally(np.array([0, -1]), tallies[group].rows, 1)
            for group, answer in answers.items()
            if flags.may_hold(*answer)
        }
        taken: set[str] = set()
        for group in self._confirmed(exceptions):
            if taken.isdisjoint(group):
                taken.update(group)
                self.schema[group[0]].exactly_one = list(group)
                self.notes[group[0]] = (
                    f"taken to begin a group of {len(group)} flags, of which a row has exactly one"
                )
