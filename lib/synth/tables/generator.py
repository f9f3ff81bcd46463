"""A fitted generator of rows, and its files. It holds only what the run's guarantee covers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save

from lib.errors import InputError, require_count
from lib.runs.cache import digest
from lib.runs.stored import DAMAGE, Format, write_weights
from lib.runs.tables.names import columns_like
from lib.synth.methods import Model, described, method_named
from lib.synth.tables import relations
from lib.synth.tables.schema import Schema, plain_schema, read_schema, version

_FORMAT = Format("dpbook-generator", version=2)
_FACTS = {"method", "guarantee", "epsilon_spent", "delta_spent", "seeded", "rows_per_person"}
_FACTS |= {"person_column", "ledger", "given", "notes", "least_count", "noise"}


@dataclass(frozen=True)
class Generator:
    """What `synthesize` returns. Drawing rows reads no data and costs no privacy.

    `facts` says how it was made: `method`, `guarantee` (`dp` or `none`), `epsilon_spent`,
    `delta_spent`, the `ledger`, and `notes` on the columns that were dropped. `publishable` is
    true if there is a guarantee and no seed fixed the noise. `epsilon_at_delta_1e-9` is the same
    guarantee at that smaller delta.
    """

    _columns: Schema
    _model: Model | None
    facts: dict[str, Any]

    @property
    def schema(self) -> dict[str, Any]:
        """The complete schema, in the form that `synthesize` takes."""
        return plain_schema(self._columns)

    @property
    def n_rows(self) -> int:
        """The noisy number of rows of the table, or the exact one if there is no guarantee."""
        return self._model.n_rows if self._model else 0

    def _key(self) -> str:
        """What tells this fit from any other, also once it is published."""
        return digest(self.facts["ledger"], self._model and self._model.tensors())

    def _published(self) -> "Generator":
        """Without the names of dropped columns, unless the user's schema describes them.

        If a file had no header after all, such a name is somebody's identifier or free text.
        """
        facts = dict(self.facts)
        people = columns_like(list(self._columns), str(facts["person_column"]))
        described = {name for name, given in facts["given"].items() if given} - set(people)
        columns = {n: c for n, c in self._columns.items() if c.kind != "drop" or n in described}
        for key in ("given", "notes"):
            facts[key] = {name: fact for name, fact in facts[key].items() if name in columns}
        facts["integer_names"] = [n for n in facts.get("integer_names", ()) if n in columns]
        if facts.get("target_column") not in columns:
            facts["target_column"] = None
        if facts["person_column"]:
            facts["person_column"] = "the identifier"
        return Generator(columns, self._model, facts)

    def _losses(self) -> list[str]:
        """What must not pass in silence: an empty copy, a lost target, the notes."""
        notes = self.facts["notes"]
        target = self.facts.get("target_column")
        losses = []
        if self._model is None:
            losses.append("No column is left. Give a schema, fewer columns or a larger epsilon.")
        elif target is not None and self._columns[target].kind == "drop":
            losses.append(f"The copy lacks the target_column {target!r}. Describe it in a schema.")
        alike: dict[str, list[str]] = {}
        for name, note in notes.items():
            dropped = "dropped: " if self._columns[name].kind == "drop" else ""
            alike.setdefault(dropped + note, []).append(repr(name))
        return losses + [
            f"{', '.join(names)} {'were' if names[1:] else 'was'} {note}."
            for note, names in alike.items()
        ]

    def sample(
        self,
        n_rows: int | None = None,
        *,
        rng: np.random.Generator | None = None,
        text: bool = False,
    ) -> pd.DataFrame:
        """`n_rows` rows, by default the noisy count, without the dropped columns.

        Plain numbers and dates come as such, and empty cells as missing. With `text`, every cell
        is a string, spelt as in the table. A number or date that the `schema` does not list among
        the `values` is made up: it is drawn from inside a bin.
        """
        n_rows = self.n_rows if n_rows is None else n_rows
        require_count(n_rows=n_rows, least=0)
        if self._model is None:
            return pd.DataFrame(index=range(n_rows))
        rng = np.random.default_rng(rng)
        table: dict[str | int, pd.Series] = {}
        for name, texts in relations.draw(self._columns, self._model.sample, n_rows, rng).items():
            label = int(name) if name in self.facts.get("integer_names", ()) else name
            table[label] = texts if text else self._columns[name].typed(texts)
        return pd.DataFrame(table)

    def save(self, folder: str | Path) -> None:
        """Write it to `folder`. A dropped column is named only if your schema describes it."""
        self._published()._write(Path(folder).expanduser(), public=self.facts["guarantee"] == "dp")

    def _write(self, folder: Path, *, public: bool) -> None:
        """`weights.safetensors` and then `generator.json`, whose presence marks the end."""
        tensors = self._model.tensors() if self._model else {}
        arrays = {name: np.ascontiguousarray(array) for name, array in tensors.items()}
        weights = folder / "weights.safetensors"
        write_weights(weights, save(arrays), about="generator.json", public=public)
        oldest = Format(_FORMAT.name, version(self._columns), public)  # that holds these columns
        oldest.write(folder / "generator.json", {"schema": self.schema, "facts": self.facts})

    @classmethod
    def load(cls, folder: str | Path) -> "Generator":
        """The generator saved in `folder`, or in the `release` or `out_dir` that `folder` is."""
        given = Path(folder).expanduser()
        inside = [given, given / "generator", given / "release" / "generator"]
        places = [given.parent] if given.is_file() else inside
        found = [place for place in places if (place / "generator.json").is_file()]
        if not found:
            raise InputError(f"{folder} holds no saved generator. Try out_dir/release/generator.")
        content = _FORMAT.read(found[0] / "generator.json")
        facts = content.get("facts")
        method = facts.get("method") if isinstance(facts, dict) else None
        if isinstance(method, str) and method not in described():
            raise InputError(f"{found[0]} needs the method {method!r}, which this release lacks.")
        try:
            columns = relations.linked(read_schema(dict(content["schema"])))
            facts = dict(content["facts"])
            facts["publishable"] = facts["guarantee"] == "dp" and not facts["seeded"]
            tensors = load_file(found[0] / "weights.safetensors")
            sizes = [column.size for column in columns.values() if column.kind != "drop"]
            model = None
            if sizes:
                model = method_named(facts["method"]).load(tensors)
                model.sample(1, np.random.default_rng(0))
            if set(facts) >= _FACTS and (not sizes or tensors["sizes"].tolist() == sizes):
                return cls(columns, model, facts)
        except DAMAGE:
            pass
        raise InputError(f"The generator in {found[0]} is damaged, or was edited.")
