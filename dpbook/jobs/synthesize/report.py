"""What a `synthesize` run found: its summary, its warnings and its report. None is for release."""

import math
from contextlib import suppress

import numpy as np
import pandas as pd

from dpbook.jobs.synthesize.comparison import MOST_ROWS, Comparison
from dpbook.jobs.synthesize.data_sheet import (
    WEAK_EPSILON,
    answered,
    described,
    exact_noise,
    takes_questions,
)
from dpbook.jobs.synthesize.fit import SynthesizeJob
from dpbook.jobs.synthesize.regressions import Regression, named_regressions, regressions
from dpbook.jobs.synthesize.release import refusal
from dpbook.jobs.synthesize.summary import Permission, Score, Summary
from dpbook.jobs.synthesize.uses import good_for, not_for
from dpbook.jobs.synthesize.verdict import Fitness, Flaw, group_flaws
from dpbook.report import Plot, Report, Verdict, counted, new_axes
from dpbook.scores import BY_CHANCE
from lib.dp import dp_tradeoff
from lib.errors import InputError
from lib.runs.tables.names import column_named
from lib.synth.methods import method_named
from lib.synth.tables.cells import Cells
from lib.synth.tables.generator import Generator, losses
from lib.synth.tables.given import rows_with, spelt
from lib.synth.tables.pipeline import capped
from lib.synth.tables.record import Total
from lib.synth.tables.schema import read_schema

_NAME_AN_ANALYSIS = (
    "For a regression whose intervals hold, name it. Run again with this release as generator, the "
    'same data, a new out_dir and an analysis such as "y ~ a + b". That spends a further epsilon.'
)
_DRAW = ("generator", "n_rows", "given", "seed", "out_dir")  # all that a saved generator uses


def _rows_used(real: pd.DataFrame, person_column: str, most: int) -> tuple[pd.DataFrame, list[str]]:
    """The rows that capping kept, and a warning if it left any out."""
    person = Cells.of(real[column_named(list(real), person_column)])
    keep = capped(person, most)
    if keep.all():
        return real, []
    nameless = int((person.position([""]) == 0)[person.index].sum())
    return real[keep], [
        f"{(~keep).sum() - nameless:,} rows beyond max_rows_per_person ({most}) and "
        f"{nameless:,} with an empty {person_column!r} were left out."
    ]


def _budget_warnings(generator: Generator, total: Total | None) -> list[str]:
    facts = generator.facts
    if total is None:
        return []
    warnings = []
    # Judged at the strict delta too, since a lax one gives a weak guarantee a small epsilon.
    if (epsilon := max(total.epsilon, facts["epsilon_at_delta_1e-9"] or 0)) > WEAK_EPSILON:
        where = "over all runs" if epsilon == total.epsilon else "at delta 1e-9"
        warnings.append(f"Epsilon is {epsilon:.3g} {where}, so the guarantee says very little.")
    if generator.n_rows < 10 * facts["noise"]:
        warnings.append(f"Noise swamps so few rows at epsilon {facts['epsilon_spent']:g}.")
    return warnings


def _check_group(
    real: pd.DataFrame, rows: pd.DataFrame, generator: Generator, given: dict[str, str]
) -> tuple[str, list[Flaw]]:
    """A warning and the flaws, from comparing `rows` with the real ones that have `given`."""
    schema = read_schema(generator.schema)
    group = real.iloc[np.flatnonzero(rows_with(schema, real, spelt(schema, given)))]
    text = f"The table has {counted(len(group), 'rows')} with the given values."
    found = None
    if len(group):
        if 2 * len(rows) < (enough := min(len(group), MOST_ROWS)):
            with suppress(InputError):  # the values are nearly too rare to draw
                rng = np.random.default_rng(0)
                rows = generator.sample(enough, given=given, rng=rng, text=True)
        found = Comparison(group, rows, schema)
        text += f" The copy differs most from those in {found.furthest!r}, where "
        text += f"{found.distance(found.furthest):.0%} of the cells would have to change."
    text += " The other checks, and the report's charts, use rows drawn without given."
    return text, list(group_flaws(found, list(rows)))


def _tradeoff_plot(epsilon: float, delta: float, unit: str) -> Plot:
    curve = dp_tradeoff(epsilon=epsilon, delta=delta)
    alarms = np.linspace(0, 1, 1001)
    figure, axes = new_axes(x="outsiders wrongly said to be in the table", y="members missed")
    axes.plot(alarms, curve(alarms), "-", label="the best attacker allowed")
    axes.plot([0, 1], [1, 0], "--", color="0.3", label="guessing")
    axes.fill_between(alarms, curve(alarms), color="0.88", label="ruled out")
    axes.xaxis.set_major_formatter("{x:.0%}")
    found = [np.ceil((1 - float(curve(a))) * 1000) / 1000 for a in (0.01, 0.05)]
    caption = (
        f"What epsilon means. Suppose that an attacker knows all the rest of the table, and asks "
        f"whether one {unit} is in it. If wrong about 1% of outsiders, they can find at most "
        f"{found[0]:.1%} of members. If wrong about 5%, they can find at most {found[1]:.1%}."
    )
    return Plot(figure, caption)


def _ledger(summary: Summary) -> pd.DataFrame:
    """The ledger, with steps of one kind gathered."""
    steps = pd.DataFrame(summary["ledger"], columns=["what", "rho", "delta"])
    kinds = steps["what"].astype(str).str.replace(r"\s*[\d(,:].*", "", regex=True)
    totals = steps[["rho", "delta"]].assign(times=1).groupby(kinds, sort=False).sum()
    return totals.assign(share=totals["rho"] / totals["rho"].sum())


class Findings:
    """`summary` is the contents of `summary.json`, and `write` adds the report."""

    def __init__(self, job: SynthesizeJob, generator: Generator, rows: pd.DataFrame) -> None:
        self.job = job
        self.rows = rows
        self.facts = generator.facts
        self.schema = read_schema(generator.schema)
        self.refusal = refusal(generator)
        self.comparison: Comparison | None = None
        self.target: str | None = None
        self.named: list[Regression] = []
        s = job.settings
        self.doubts = [*_budget_warnings(generator, job.total), *job.warnings]
        warnings = [*self.doubts, *losses(generator)]
        real = job.table
        scores = []
        flaws: list[Flaw] = []
        if real is not None:
            if s.person_column is not None:
                real, left_out = _rows_used(real, s.person_column, s.max_rows_per_person)
                warnings += left_out
            self.target = s.target_column and column_named(list(real), s.target_column)
            enough = min(len(real), MOST_ROWS)
            judged = rows
            if s.given:
                warning, flaws = _check_group(real, rows, generator, s.given_values)
                warnings.append(warning)
            # With too few rows, chance would pass for the generator's faults.
            if s.given or 2 * len(rows) < enough:
                judged = generator.sample(enough, rng=np.random.default_rng(0), text=True)
            if len(real) and judged.size:
                self.comparison = Comparison(real, judged, self.schema)
                self.named = named_regressions(self.facts["estimates"], self.schema, real, judged)
                if self.target and self.target in judged:
                    scores = self.comparison.scores(self.target)
        self.fitness = Fitness(generator, real, self.comparison, self.target, scores, flaws)
        self.regressions = regressions(self.comparison, self.target) if self.comparison else []
        warnings = [self.refusal, *warnings] if self.refusal else warnings
        self.summary = self._summary(scores, warnings)

    def _summary(self, scores: list[Score], warnings: list[str]) -> Summary:
        facts = self.facts
        s = self.job.settings
        total = self.job.total
        free = self.job.saved is not None and facts["guarantee"] == "dp"
        lost = self.comparison.lost if self.comparison else {}
        dropped = [name for name, column in self.schema.items() if column.kind == "drop"]
        unexplained = "it is the person_column, or the schema drops it"
        return {
            "format": "dpbook-synthesize-summary",
            "format_version": 1,
            "verdict": self.fitness.summary(),
            "may_publish": self._permission(),
            # The scores are not those of rows with given values.
            "good_for": good_for(self.fitness, [] if s.given else scores),
            "not_for": not_for(self.fitness, scores, self.regressions, self.named),
            "publishable": facts["publishable"],
            "guarantee": facts["guarantee"],
            "epsilon_spent": facts["epsilon_spent"],
            "delta_spent": facts["delta_spent"],
            "epsilon_added": 0.0 if free else facts["epsilon_spent"] and s.epsilon,
            "epsilon_at_delta_1e-9": facts["epsilon_at_delta_1e-9"],
            "epsilon_all_runs": total.epsilon if total else None,
            "delta_all_runs": total.delta if total else None,
            "n_runs": total.runs if total else None,
            "method": facts["method"],
            "unit": "person" if facts["person_column"] else "row",
            "seeded": facts["seeded"],
            "n_rows": self.job.n_rows,
            "ledger": [{"what": w, "rho": r, "delta": d} for w, r, d in facts["ledger"]],
            "dropped_columns": {name: facts["notes"].get(name, unexplained) for name in dropped},
            "lost_categories": {name: found.categories for name, found in lost.items()},
            "parameters": dict(s) | {"seed": None if s.seed is None else "withheld"},
            "scores": scores,
            "warnings": warnings,
        }

    def _headline(self) -> str:
        summary = self.summary
        kept = counted(len(self.schema) - len(summary["dropped_columns"]), "columns")
        claim = "guarantee: none"
        if summary["guarantee"] == "dp":
            claim = (
                f"guarantee: dp, with epsilon {summary['epsilon_spent']:g} and delta "
                f"{summary['delta_spent']:g} for each {summary['unit']}"
            )
        if strict := summary["epsilon_at_delta_1e-9"]:
            claim += f" (epsilon {math.ceil(strict * 100) / 100:g} at delta 1e-9)"
        again = " The saved generator drew them, at no further cost." if self.job.saved else ""
        rows = counted(summary["n_rows"], "rows")
        given = " and ".join(f"{n} = {x!r}" for n, x in self.job.settings.given_values.items())
        made = f"{rows} of {kept} by method {summary['method']}{given and ', all with '}{given}"
        return f"{made}; {claim}.{again}{self._so_far()}"

    def _so_far(self) -> str:
        total = self.job.total
        if total is None or total.runs == 1:
            return ""
        return f" {total.sentence()}"

    def _advice(self) -> list[str]:
        """The verdict's, and what following it would cost."""
        advice = self.summary["verdict"]["advice"]
        if self.regressions and takes_questions(self.facts) and not self.facts["estimates"]:
            advice = [*advice, _NAME_AN_ANALYSIS]
        if not advice or not (total := self.job.total):
            return advice
        after = total.epsilon + (self.summary["epsilon_added"] or self.facts["epsilon_spent"] or 0)
        return [
            *advice,
            "Another run like this one brings the total on these people to epsilon "
            f"{after:g}. What you choose by reading this "
            "verdict is outside the guarantee.",
        ]

    def _conditions(self) -> list[str]:
        """What the holder must settle or accept before publishing."""
        conditions = ["the warnings about its inputs are settled"] if self.doubts else []
        if not exact_noise(self.facts):
            conditions.append(
                "you accept floating-point noise that is not cryptographic, which the proof does "
                "not cover (method marginals has none)"
            )
        return conditions

    def _permission(self) -> Permission:
        if self.refusal or self.fitness.fit == "unfit":
            return "no"
        return "only if" if self._conditions() else "yes"

    def verdict(self) -> Verdict:
        summary = self.summary
        judged = summary["verdict"]
        level = self.fitness.level
        answer = "Yes, you may publish."
        if summary["may_publish"] == "no":
            level, answer = "bad", "No. Do not publish."
        elif summary["may_publish"] == "only if":
            level, answer = "caution", f"Do not publish unless {' and '.join(self._conditions())}."
        elif summary["warnings"]:
            answer = "Yes, you may publish, once you have read the warnings."
        if level == "good" and any(
            regression.misleads for regression in self.regressions + self.named
        ):
            level = "caution"
        headline = f"{judged['answer']} {self._headline()}"
        uses = summary["good_for"], summary["not_for"]
        return Verdict(level, answer, headline, self._advice(), judged["reasons"], *uses)

    def last_line(self) -> str:
        """What to do with the release."""
        release = self.job.release
        if self.refusal:
            return f"{release}: {self.refusal}"
        if self.fitness.fit == "unfit":
            line = f"Do not publish {release}: the copy is not fit to use."
            if answered(self.facts) and not self._conditions():
                line += " You may publish its estimates.csv alone."
            return line + self._so_far()
        if conditions := " and ".join(self._conditions()):
            return f"Publish {release}, and nothing else, only if {conditions}.{self._so_far()}"
        read = ", once you have read the warnings" if self.summary["warnings"] else ""
        return f"You may publish {release}, and nothing else{read}.{self._so_far()}"

    def write(self) -> Report[Summary]:
        """Write `report.html` and `summary.json`."""
        used = self.summary["parameters"]
        parts = {
            "facts": self.facts,
            "rows": self.rows,
            "total": self.job.total,
            "declared": method_named(self.facts["method"]).guarantee,
            "found": self.comparison,
            "target": self.target,
            "regressions": self.regressions,
            "named": self.named,
            "described": {n: described(c) for n, c in self.schema.items() if c.kind != "drop"},
            "last_line": self.last_line(),
            "ledger": _ledger(self.summary),
            "used": {name: used[name] for name in _DRAW} if self.job.saved else used,
            "tradeoff_plot": _tradeoff_plot,
            "by_chance": BY_CHANCE,
            "most_rows": MOST_ROWS,
            "e": math.e,
        }
        report = Report("jobs/synthesize/report.html.jinja", self.verdict(), self.summary, parts)
        report.write(self.job.folder.path)
        return report
