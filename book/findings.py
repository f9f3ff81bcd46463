"""The introduction's figures and picture, from the recorded runs.

As a Sphinx extension it adds the role `measured`, which puts a figure into a sentence.
`python -m book.findings` prints the figures and redraws the picture.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from docutils import nodes
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxRole

from dpbook.chapters.intervals import pair_gaps
from dpbook.chapters.results import read_result

PICTURE = Path(__file__).with_name("findings.svg")
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#666666"


def rows(result: str, **values: object) -> pd.DataFrame:
    """The rows of a recorded result that have these values."""
    found = read_result(result)
    for column, value in values.items():
        found = found[found[column] == value]
    if found.empty:
        raise LookupError(f"book/results/{result}.csv has no row with {values}.")
    return found


def row(result: str, **values: object) -> pd.Series:
    [(_, only)] = rows(result, **values).iterrows()
    return only


def defence(method: str) -> pd.Series:
    return row("leaderboard", data="imdb", table="wordnet", swaps=10, method=method)


def broken(method: str) -> str:
    return "{broken_there} of {passed_there}".format(**defence(method))


def adult_auc(setting: str, epsilon: float = float("inf")) -> float:
    return rows("real_tables", table="adult", setting=setting, epsilon=epsilon)["auc"].mean()


def digits_accuracy(**values: object) -> float:
    return rows("private_images", data="mnist", **values)["accuracy"].mean()


@cache
def figures() -> dict[str, str]:
    """Each figure of the introduction, as it is printed."""
    plain, ibp = defence("none"), defence("ibp")
    vote = row("vote", data="imdb", n=2000)
    guard = row("guard", model="bigrams", threat="10 swaps")
    leaks = pair_gaps(rows("images", method="vae_gp", level=4), "weights") > 0
    usual, ours = (row("filter", data="sms", model=model) for model in ("TF-IDF", "filter"))
    named, copy = (rows("coverage", way=way) for way in ("alone", "copy"))
    audits = rows("auditing_curves", fault="as shipped")
    found = 100 * audits["mu"] // audits["claimed"] / 100  # a lower bound is rounded down
    shares = {
        "spam-padded": usual["padded"] / usual["n"],
        "spam-caught": ours["served"] / ours["n"],
        "named-covers": named["covers"].sum() / named["given"].sum(),
        "copy-covers": copy["covers"].sum() / copy["given"].sum(),
        "audits-least": found.min(),
        "audits-most": found.max(),
        "undefended-clean": plain["clean"] / plain["n"],
        "exponential-certified": row("imdb_sweep", epsilon=0.1, radius=20)["accuracy"],
        "ibp-certified": ibp["passed"] / ibp["n"],
        "ibp-clean": ibp["clean"] / ibp["n"],
        "guard-certified": guard["certified"] / guard["n"],
        "guard-alone": guard["alone"] / guard["n"],
        "guard-clean": guard["guarded"] / guard["n"],
        "vote-certified": vote["5"] / vote["n"],
        "vote-clean": vote["0"] / vote["n"],
        "private-digits": digits_accuracy(method="synthesize_images", epsilon=1),
        "real-digits": digits_accuracy(method="real images"),
    }
    return {name: f"{share:.0%}" for name, share in shares.items()} | {
        "spam-false": f"{ours['served_false'] / ours['n_harmless']:.1%}",
        "named-width": f"{named['width'].median():.1f}",
        "worddp-broken": broken("worddp"),
        "exponential-broken": broken("exponential"),
        "penalty-leaks": f"{leaks.sum()} of {len(leaks)}",
        "marginals-auc": f"{adult_auc('schema', 1):.2f}",
        "real-auc": f"{adult_auc('real rows'):.2f}",
    }


@cache
def benchmark_figures() -> dict[str, str]:
    """Those of the benchmark against DeepWordBug, which no chapter shows."""
    theirs, ours, typos = (
        rows("edits_speed", model="lstm", method=method)
        for method in ("DeepWordBug", "edits", "edits, no new words")
    )
    bow_theirs, bow, bow_short = (
        rows("edits_speed", model="bow", method=method)
        for method in ("DeepWordBug", "edits", "edits, 100 queries")
    )

    def time(own: pd.DataFrame, other: pd.DataFrame) -> str:
        return f"{own['cpu_seconds'].sum() / other['cpu_seconds'].sum():.2f}"

    return {
        "edits-attacked": str(len(ours)),
        "edits-budget": str(ours.attrs["parameters"]["max_swaps"]),
        "edits-broken": str(ours["broken"].sum()),
        "typos-broken": str(typos["broken"].sum()),
        "deepwordbug-broken": str(theirs["broken"].sum()),
        "edits-time": time(ours, theirs),
        "bow-broken": f"{bow['broken'].sum()} of {len(bow)}",
        "bow-time": time(bow, bow_theirs),
        "bow-short-broken": str(bow_short["broken"].sum()),
        "bow-short-time": time(bow_short, bow_theirs),
        "edits-load": f"{ours['load'].mean():.0f}",
    }


def draw_defences(axes: Axes) -> None:
    names = {"none": "no defence", "worddp": "WordDP", "ibp": "interval bounds (ibp)"}
    found = pd.DataFrame([defence(method) for method in names], index=list(names.values()))
    shares = found[["passed_common", "attacked_common"]].div(found["n_common"], axis=0)
    kinds: dict[str, Mapping[str, Any]] = {
        "claimed to be safe": {"fill": False, "hatch": "////", "edgecolor": ORANGE},
        "still right under attack": {"color": BLUE},
    }
    for (label, style), column, shift in zip(kinds.items(), shares, (-0.2, 0.2), strict=True):
        places = [place + shift for place in range(len(names))]
        bars = axes.barh(places, 100 * shares[column], height=0.36, label=label, **style)
        axes.bar_label(bars, fmt="{:.0f}%", padding=3)
    axes.set_yticks(range(len(names)), found.index)
    axes.set(xlim=(0, 100), xlabel=f"% of the same {found['n_common'].iloc[0]} film reviews")
    axes.set_title("An attacker swaps up to 10 words for synonyms", loc="right", weight="bold")
    axes.legend(loc="upper right", frameon=False, borderaxespad=0)


def draw_copies(axes: Axes) -> None:
    scores = {
        "the real rows": adult_auc("real rows"),
        "private copy, ε = 1": adult_auc("schema", 1),
        "private copy, ε = 0.1": adult_auc("schema", 0.1),
    }
    bars = axes.barh(list(scores), list(scores.values()), height=0.6, color=[GREY, BLUE, BLUE])
    axes.bar_label(bars, fmt="{:.2f}", padding=3)
    axes.set(xlim=(0.5, 1), xlabel="AUC on real people (0.5 is a guess)")
    axes.set_title("A model learns income from census rows", loc="right", weight="bold")


def draw(path: Path) -> None:
    """Write the picture as an SVG whose words and numbers stay text."""
    style: Any = {"font.size": 11, "svg.fonttype": "none", "svg.hashsalt": ""}
    style["axes.titlesize"] = 11.5
    with mpl.rc_context(style):
        figure = Figure(figsize=(5.8, 4.9), layout="constrained")
        texts, tables = figure.subplots(2, height_ratios=[2, 1], gridspec_kw={"hspace": 0.1})
        draw_defences(texts)
        draw_copies(tables)
        for axes in texts, tables:
            axes.invert_yaxis()
            axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})


class Measured(SphinxRole):
    def run(self) -> tuple[list[nodes.Node], list[nodes.system_message]]:
        return [nodes.Text((figures() | benchmark_figures())[self.text])], []


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_role("measured", Measured())
    return {"parallel_read_safe": True}


if __name__ == "__main__":
    draw(PICTURE)
    for name, printed in figures().items():
        print(f"{name}: {printed}")
