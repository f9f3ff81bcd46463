"""A job's report: one HTML file that loads nothing and runs nothing."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import jinja2
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from lib.runs.files import write_text

__all__: list[str] = []


@dataclass(frozen=True)
class Plot:
    figure: Figure
    caption: str

    def png(self) -> str:
        self.figure.savefig(image := io.BytesIO(), format="png", dpi=150)
        return base64.b64encode(image.getvalue()).decode()


@dataclass(frozen=True)
class Marked:
    """A text with changes in it: each is what comes before it, the old word and the new."""

    title: str
    changes: Sequence[tuple[str, str, str]]
    rest: str

    def _repr_html_(self) -> str:
        changes = (Markup("{}<del>{}</del> <ins>{}</ins>").format(*parts) for parts in self.changes)
        paragraph = Markup('<p class="marked"><strong>{}</strong> {}{}</p>')
        return paragraph.format(self.title, Markup().join(changes), self.rest)

    __html__ = _repr_html_


Block: TypeAlias = str | list[str] | pd.DataFrame | Plot | Marked


def write_report(
    path: Path, *, title: str, warnings: Sequence[str], sections: Mapping[str, Sequence[Block]]
) -> None:
    """Write sections of paragraphs, lists, tables, plots and marked texts, all escaped."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader("lib.runs", "."), autoescape=True)
    environment.tests["plot"] = lambda block: isinstance(block, Plot)
    environment.tests["marked"] = lambda block: isinstance(block, Marked)
    environment.tests["table"] = lambda block: isinstance(block, pd.DataFrame)
    template = environment.get_template("report.html.jinja")
    write_text(path, template.render(title=title, warnings=warnings, sections=sections))
