"""What a `synthesize` run found: its summary, and its guarantee in a privacy officer's words."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lib.dp import dp_tradeoff
from lib.runs.files import write_json
from lib.runs.report import Block, Plot, write_report
from lib.synth.cells import Cells
from lib.synth.comparison import MOST_ROWS, Comparison
from lib.synth.generator import Generator
from lib.synth.pipeline import capped, column_named
from lib.synth.schema import Column, read_schema
from lib.synth.synthesize_job import SynthesizeJob

__all__: list[str] = []

NOT_FOR_RELEASE = (
    "NOT FOR RELEASE. This report shows real values and exact counts, and no guarantee covers it. "
    "Publish the folder named release and nothing else."
)
_DRAW = ("generator", "n_rows", "seed", "out_dir")  # all that a saved generator uses


def _names(names: Any) -> str:
    return ", ".join(map(repr, names))


def _described(column: Column) -> str:
    if column.kind == "drop":
        return ""
    parts = [f"{len(column.texts)} listed value{'s' * (len(column.texts) > 1)}"] * bool(
        column.texts
    )
    if len(edges := column.edges()):
        low, high = column.end(edges[0]), column.end(edges[-1] - column.step)
        parts.append(f"{low} to {high} in {len(edges) - 1} bin{'s' * (len(edges) > 2)}")
    return ", ".join(parts + ["empty cells"] * bool(column.nullable))


class Findings:
    """`summary` is the contents of `summary.json`, and `write` adds the report."""

    def __init__(self, job: SynthesizeJob, generator: Generator, rows: pd.DataFrame) -> None:
        self.job, self.generator, self.facts = job, generator, generator.facts
        self.schema, self.private = read_schema(generator.schema), self.facts["guarantee"] == "dp"
        self.unit = "person" if self.facts["person_column"] else "row"
        s, real, self.comparison, self.capping = job.settings, job.table, None, ""
        if real is not None and s.person_column is not None:
            person = Cells.of(real[column_named(list(real), s.person_column)])
            real = real[keep := capped(person, s.max_rows_per_person)]
            nameless = int((person.position([""]) == 0)[person.index].sum())
            if not keep.all():
                self.capping = (
                    f"{(~keep).sum() - nameless:,} rows beyond max_rows_per_person "
                    f"({s.max_rows_per_person}) and {nameless:,} with an empty "
                    f"{s.person_column!r} were left out."
                )
        if real is not None and len(real) and rows.size:
            self.comparison = Comparison(real, rows, self.schema)
        self.target = (
            s.target_column and real is not None and column_named(list(real), s.target_column)
        )
        found, notes = self.comparison, self.facts["notes"]
        self.dropped = {
            name: notes.get(name, "it is the person_column, or the schema drops it")
            for name, column in self.schema.items()
            if column.kind == "drop"
        }
        free = job.saved is not None and self.private
        self.summary: dict[str, Any] = {
            "format": "dpbook-synthesize-summary",
            "format_version": 1,
            **{key: self.facts[key] for key in ("guarantee", "epsilon_spent", "delta_spent")},
            "epsilon_added": 0.0 if free else self.facts["epsilon_spent"],
            "method": self.facts["method"],
            "unit": self.unit,
            "seeded": self.facts["seeded"],
            "n_rows": len(rows),
            "ledger": [
                dict(zip(("what", "rho", "delta"), e, strict=True)) for e in self.facts["ledger"]
            ],
            "dropped_columns": self.dropped,
            "lost_categories": {r["column"]: r["categories lost"] for r in found.lost}
            if found
            else {},
            "scores": found.scores(self.target) if found and self.target in found.columns else [],
            "parameters": vars(s) | {"seed": None if s.seed is None else "withheld"},
        }
        self.summary["warnings"] = self._guarantee_warnings() + job.warnings + self._warnings()

    def _guarantee_warnings(self) -> list[str]:
        facts, warnings = self.facts, []
        if not self.private:
            return [
                f"guarantee: none. Method {facts['method']} trains on the real rows without noise, "
                "and its output may reveal any of them. Use marginals or vae_dpsgd to publish."
            ]
        if facts["seeded"]:
            warnings.append(
                "A seed fixed the noise. The guarantee holds only if the seed is kept secret, "
                "cannot be guessed and is used for no other run: whoever knows it can take the "
                "noise off. A small number can be guessed. For a real release, leave seed unset."
            )
        if facts["epsilon_spent"] > 10:
            warnings.append(
                f"At epsilon {facts['epsilon_spent']:g} the guarantee says very little."
            )
        if facts["delta_spent"] * self.generator.n_rows >= 1:
            warnings.append(
                f"delta is {facts['delta_spent']:g}, which is not small beside one over the number "
                "of rows. Such a guarantee would allow somebody's row to be published as it is."
            )
        return warnings

    def _warnings(self) -> list[str]:
        facts, found, warnings = self.facts, self.comparison, [self.capping] * bool(self.capping)
        n = self.generator.n_rows if self.job.table is None else len(self.job.table)
        if len(self.dropped) == len(self.schema):
            warnings.append("No column is left, so synthetic.csv has a header and no rows.")
        if self.private and n < max(50 * facts["noise"], 5 * facts["least_count"]):
            verb = "swamps" if n < 10 * facts["noise"] else "blurs"
            warnings.append(
                f"Noise {verb} so few rows ({n:,}) at this epsilon. Check the comparison before "
                "you use the copy. A schema, fewer columns or a larger epsilon would help."
            )
        if unasked := [name for name in self.dropped if name in facts["notes"]]:
            warnings.append(f"Dropped columns: {_names(unasked)}. A schema can bring one back.")
        warnings += [f"{k!r} was {note}." for k, note in facts["notes"].items() if k not in unasked]
        if found:
            if lost := [row["column"] for row in found.lost if row["rows"] > n / 20]:
                warnings.append(
                    f"Over 5% of the rows have a lost category in {_names(lost)}. To keep them, "
                    "list the categories of a public code book in a schema."
                )
            if wide := [name for name, share in found.outside.items() if share > 0.05]:
                warnings.append(
                    f"Over 5% of the rows lie outside the range of {_names(wide)}, and were "
                    "clamped. Give a publicly known range in a schema."
                )
            if far := [name for name in found.columns if found.distance(name) > 0.25]:
                warnings.append(f"The copy of {_names(far)} is far from the real: see the plots.")
        if self.target and not self.summary["scores"]:
            warnings.append(f"Too little is left of the table to score {self.target!r}.")
        return warnings

    def headline(self) -> str:
        summary = self.summary
        kept = len(self.schema) - len(self.dropped)
        rows = f"{summary['n_rows']:,} rows of {kept} column{'s' * (kept != 1)}"
        claim = "guarantee: none"
        if self.private:
            claim = (
                f"guarantee: dp, with epsilon {summary['epsilon_spent']:g} and delta "
                f"{summary['delta_spent']:g} in total for each {self.unit}"
            )
        again = " The saved generator drew them, at no further cost." * bool(self.job.saved)
        return f"{rows} by method {summary['method']}; {claim}.{again}"

    def guaranteed(self) -> list[str]:
        if not self.private:
            return ["Nothing. Treat the release as you would treat the real table."]
        facts = self.facts
        about = f" (about {np.exp(e):.3g})" if (e := facts["epsilon_spent"]) < 50 else ""
        who = (
            f"all the rows of one person, as {facts['person_column']!r} names them,"
            if self.unit == "person"
            else "one row"
        )
        return [
            f"The release is differentially private. Adding or removing {who} multiplies the "
            f"chance of anything that happens next by at most e to the power epsilon{about}, plus "
            f"a chance of {facts['delta_spent']:g}. That holds whatever else an attacker knows."
            + " It needs the seed to be secret and beyond guessing."
            * facts["seeded"],
            "It covers all of the folder named release: the rows, the schema and the generator. It "
            "covers anything computed from them, and so any number of further rows.",
            "Runs on the same data add up. If you publish two, add their epsilons and add their "
            "deltas. Count a run too if only its schema is reused, or if its release was looked "
            "at and set aside. "
            "Resuming a run, or drawing from its generator, adds nothing.",
        ]

    def not_guaranteed(self) -> list[str]:
        if not self.private:
            return ["That the rows, or the generator, hide who was in the table or what they hold."]
        several = (
            "That someone who appears under two identifiers is protected as one person."
            if self.unit == "person"
            else "That someone with several rows is protected as well as someone with one. A value "
            "that one person repeats in enough rows is published. Set person_column for that."
        )
        limits = [
            several,
            "That facts about groups stay hidden. If smokers in the table are ill more often, the "
            "copy shows it, and that may be held against a smoker who is not in the table.",
            "Anything if the column names, or the facts in your schema, came from the real rows.",
            "That no synthetic row equals a real one. Common combinations recur by chance.",
            "Anything about this report, summary.json, run.json, the folder named private, what "
            "the job printed, or how long it ran. Nor about settings, or a choice among runs, "
            "made by looking at any of those or at the real rows.",
        ]
        if self.facts["method"] == "vae_dpsgd" or self.facts["seeded"]:
            limits.append(
                "Safety from attacks on the noise itself. Some was drawn in floating point by a "
                "generator that is not cryptographic. Method marginals with no seed avoids that."
            )
        return limits

    def tradeoff_plot(self) -> Plot:
        curve = dp_tradeoff(epsilon=self.facts["epsilon_spent"], delta=self.facts["delta_spent"])
        alarms = np.linspace(0, 1, 1001)
        figure = Figure(figsize=(6.2, 3.6), layout="constrained")
        axes = figure.subplots()
        axes.fill_between(alarms, curve(alarms), color="0.88", label="ruled out")
        axes.plot(alarms, curve(alarms), "-", color="#0072B2", label="the best attacker allowed")
        axes.plot([0, 1], [1, 0], "--", color="0.3", label="guessing")
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="outsiders wrongly said to be in the table")
        axes.set(ylabel="members missed")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        axes.legend(frameon=False, loc="upper right", fontsize=9)
        found = [np.ceil((1 - float(curve(a))) * 1000) / 1000 for a in (0.01, 0.05)]
        caption = (
            f"Suppose that an attacker knows all the rest of the table, and asks whether one "
            f"{self.unit} is in it. If wrong about 1% of outsiders, they can find at most "
            f"{found[0]:.1%} of members. If wrong about 5%, they can find at most {found[1]:.1%}."
        )
        return Plot(figure, caption)

    def ledger(self) -> pd.DataFrame:
        """The ledger, with steps of one kind gathered. `summary.json` has each of them."""
        steps = pd.DataFrame(self.summary["ledger"], columns=["what", "rho", "delta"])
        groups = steps.groupby(
            steps["what"].str.replace(r"\s*[\d(,:].*", "", regex=True), sort=False
        )
        return pd.DataFrame(
            [
                {
                    "question put to the real table": name,
                    "times": len(group),
                    "share of the budget": f"{group['rho'].sum() / steps['rho'].sum():.1%}",
                    "rho": f"{group['rho'].sum():.3g}",
                    "delta": f"{group['delta'].sum():g}",
                }
                for name, group in groups
            ]
        )

    def _public(self) -> list[Block]:
        given = [
            f"{name}: {', '.join(facts)}" for name, facts in self.facts["given"].items() if facts
        ]
        blocks: list[Block] = [
            f"The column names and their order: {_names(self.schema)}. They are published as they "
            "are, so check that they are names and not somebody's row.",
            "The file's layout, such as its separator and which line is the header, and the "
            "parameters below, apart from the seed and the paths.",
        ]
        if given:
            blocks += ["These facts, which you gave. They must not come from the real rows.", given]
        return [*blocks, "Nothing else was taken as public, not even the number of rows."]

    def _columns(self) -> list[Block]:
        found, rows = self.comparison, []
        for name, column in self.schema.items():
            row = {"column": name, "kind": column.kind, "holds": _described(column)}
            if name in self.dropped:
                row |= {"kind": "dropped", "holds": self.dropped[name]}
            if found:
                kept = name in found.columns
                row["clamped"] = (
                    f"{found.outside[name]:.1%}" if kept and found.outside[name] else ""
                )
                row["distance"] = f"{found.distance(name):.1%}" if kept else ""
            rows.append(row)
        explained = (
            "Clamped is the share of real rows outside the range. Distance is the share of "
            "synthetic rows that would have to change for the column's bars below to match the "
            f"real ones, on at most {MOST_ROWS:,} rows of each."
        )
        return [pd.DataFrame(rows), *[explained] * bool(found)]

    def _compared(self, found: Comparison) -> dict[str, list[Block]]:
        names, least = list(found.columns), self.facts["least_count"]
        lost: list[Block] = ["None, in the columns that were kept."]
        if found.lost:
            needed = f" Without a schema a category needed about {least:,} rows." * bool(least)
            lost = [
                f"These occur in the real table and not in the copy.{needed} Their rows count as "
                "empty. In a column with no empty cells they count as its first listed value, or "
                "its middle bin.",
                pd.DataFrame(found.lost),
            ]
        columns: list[Block] = []
        for part in (names[i : i + 6] for i in range(0, len(names), 6)):
            worst = max(part, key=found.distance)
            caption = f"Of these, {worst!r} is furthest from the real: {found.distance(worst):.1%}."
            columns.append(
                Plot(found.columns_figure(part), caption + "".join(map(found.key, part)))
            )
        sections = {"Lost categories": lost, "Columns, real against synthetic": columns}
        if found.pairs:
            strongest = sorted(found.pairs, key=lambda pair: -found.dependence(*pair))[:2]
            chosen = dict.fromkeys(strongest, "One of the two most dependent real pairs")
            chosen[max(found.pairs, key=found.pairs.__getitem__)] = "The pair that is kept worst"
            mean = np.mean(list(found.pairs.values()))
            blind = np.mean([found.dependence(*pair) for pair in found.pairs])
            sections["Pairs, real against synthetic"] = [
                f"Over all {len(found.pairs):,} pairs the mean distance is {mean:.1%}. Exact "
                f"columns, shuffled to break every link, would be at {blind:.1%}.",
                *(
                    Plot(
                        found.pair_figure(*pair),
                        f"{why}: {pair[0]!r} and {pair[1]!r}. "
                        f"The copy's distance is {found.pairs[pair]:.1%}.",
                    )
                    for pair, why in chosen.items()
                ),
            ]
        if self.summary["scores"]:
            sections[f"Predicting {self.target}"] = [
                "Gradient boosting learns from each source, and is scored on the same real rows. "
                "Higher is better, and 1 is perfect. The generator was fitted to those rows too, "
                "so the first line may flatter it.",
                pd.DataFrame(self.summary["scores"]).round(3),
            ]
        return sections

    def write(self) -> None:
        """Write `summary.json` and `report.html`."""
        sections: dict[str, list[Block]] = {
            "Result": [self.headline()],
            "What is guaranteed": [self.guaranteed()],
            "What is not guaranteed": [self.not_guaranteed()],
        }
        if self.private:
            sections["What epsilon means"] = [self.tradeoff_plot()]
            sections["What was taken as public"] = self._public()
            sections["The ledger"] = [
                "Every question that shaped the release was answered with noise and charged here. "
                "The costs are in rho, which adds up. Their sum, with all of delta, gives the "
                "totals above.",
                self.ledger(),
            ]
        sections["The columns"] = self._columns()
        if self.comparison:
            sections |= self._compared(self.comparison)
        given = self.summary["parameters"].items()
        used = [(k, v) for k, v in given if v is not None and (not self.job.saved or k in _DRAW)]
        sections["Parameters"] = [pd.DataFrame(used, columns=["parameter", "value"])]
        write_report(
            self.job.folder.path / "report.html",
            title="A synthetic table: report, not for release",
            warnings=[NOT_FOR_RELEASE, *self.summary["warnings"]],
            sections=sections,
        )
        write_json(self.job.folder.path / "summary.json", self.summary)
