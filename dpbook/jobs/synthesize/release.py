"""Making a release: claim `out_dir`, fit or load a generator, count the run, and write its rows."""

import csv
import secrets
import shutil
import threading
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import yaml

from dpbook.folder import RunFolder
from dpbook.jobs.synthesize.settings import Settings
from dpbook.printable import spreadsheet_safe
from lib.data import load_adult
from lib.dp import Ledger
from lib.errors import InputError
from lib.runs.cache import digest
from lib.runs.claim import pinned, stored_identity
from lib.runs.files import write_text
from lib.runs.journal import set_aside_if_outdated
from lib.runs.stored import Format
from lib.runs.tables.names import columns_like
from lib.runs.tables.source import Source
from lib.synth.curator import stream
from lib.synth.tables.cells import number_spellings
from lib.synth.tables.generator import Generator
from lib.synth.tables.pipeline import BEGUN_AGAIN, add_to_record, checked_table, fit_generator
from lib.synth.tables.record import Fingerprint, Record, Total
from lib.synth.tables.schema import Schema, plain_schema, read_schema

MAX_CELLS = 200_000_000  # of synthetic.csv
PROGRESS_SECONDS = 10
NOTICE = "NOT_FOR_PUBLISHING.txt"

_STATE = Format("dpbook-synthesize-state")
_FIT = ["method", "epsilon", "delta", "steps"]
_FIT += ["person_column", "max_rows_per_person", "target_column", "sheet", "header"]
_SCHEMA_NOTE = (
    "# This file is part of the release. Edit it and pass it as the schema of another run.\n"
    "# That run takes all that is here as public, so add nothing that you read in the real rows.\n"
    "# On the same people, add this run's epsilon and delta to that run's.\n"
    "# A column that is not named here is looked at anew, unless you give it kind: drop.\n"
)


def refusal(generator: Generator) -> str:
    """Why its rows must not be published, or "" if they may."""
    facts = generator.facts
    if facts["publishable"]:
        return ""
    if facts["guarantee"] != "dp":
        return (
            f"This release is not for publishing. Method {facts['method']} has no guarantee, and "
            "its output may reveal any real row."
        )
    return (
        "This release is not for publishing. A seed fixed its noise, and whoever guesses the "
        "seed can take the noise off. For a real release, fit again with seed unset."
    )


def _safe(texts: list[str]) -> dict[str, Any]:
    """A stand-in for each text that a spreadsheet would run. Numbers and lone signs are safe."""
    numbers = number_spellings(pa.array(texts, pa.large_string()))[0] >= 0
    risky = [t for t, number in zip(texts, numbers, strict=True) if not number and t.strip("-+")]
    return {text: spreadsheet_safe(text) for text in risky if spreadsheet_safe(text) != text}


def _fingerprint(generator: Generator) -> str:
    return digest(generator.schema, generator._model and generator._model.tensors())


def _show_progress(ledger: Ledger, done: threading.Event) -> None:
    seconds = 0
    while not done.wait(PROGRESS_SECONDS):
        seconds += PROGRESS_SECONDS
        spent = ledger.rho_spent / ledger.rho
        stage = f"{spent:.0%} of the budget is spent" if spent < 0.999 else "fitting the model"
        print(f"After {seconds} s: {stage}.", flush=True)


def write_csv(path: Path, table: pd.DataFrame, generator: Generator) -> None:
    schema = read_schema(generator.schema)
    table = table.replace({name: _safe(schema[name].texts) for name in table})
    with path.open("w", encoding="utf-8", newline="") as file:
        # With CRLF the writer quotes a cell that holds either of those characters.
        writer = csv.writer(file, lineterminator="\r\n")
        writer.writerow(map(spreadsheet_safe, table))
        for start in range(0, len(table), 20_000):
            part = table.iloc[start : start + 20_000]
            writer.writerows(zip(*(part[name].tolist() for name in part), strict=True))


def read_table(settings: Settings, schema: Schema) -> pd.DataFrame:
    """The table, once it has passed every check."""
    return checked_table(settings.file or load_adult(settings.profile)[0], schema, settings)


class SynthesizeJob:
    """Making one reads and checks every input, and only then claims `out_dir`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = s = settings
        self.table: pd.DataFrame | None = None
        self.saved: Generator | None = None
        self.warnings: list[str] = []
        self.resumed = False
        #: What all runs on these people have spent, once this one is among them.
        self.total: Total | None = None
        identity = {"job": "synthesize", "n_rows": s.n_rows, "seed": digest(s.seed)}
        if s.generator is not None:
            if s.data is not None or s.schema is not None:
                self.warnings.append(
                    "A saved generator reads no table: data and schema are unused."
                )
            self.saved = Generator.load(s.generator)
            self._check_size(len(self.saved.schema["columns"]))
            identity["generator"] = _fingerprint(self.saved)
        else:
            identity |= self._read()
        self._refuse_a_second_fit(identity)
        self._record = Record(spending=not s.generator) if s.file or s.generator else None
        self.folder = RunFolder(s.out_dir, identity, ["release", "private"])
        self.release = self.folder.path / "release"
        self.private = self.folder.path / "private"

    def _refuse_a_second_fit(self, identity: dict[str, Any]) -> None:
        """The usual advice for a used folder is to take another. Here that has a price."""
        out_dir = Path(self.settings.out_dir).expanduser()
        old = stored_identity(out_dir) or {}
        changed = sorted(key for key in old | identity if old.get(key) != identity.get(key))
        if changed and "epsilon" in old and old.get("job") == "synthesize":
            finish = "" if pinned(out_dir) else "finish that run as it was, and then "
            raise InputError(
                f"out_dir {out_dir} holds a run that differs in {', '.join(changed)}. To draw "
                f"rows at no cost, {finish}pass -p generator {out_dir} with a new out_dir. "
                "Fitting anew, there or here, spends the budget again."
            )

    def _check_size(self, columns: int) -> None:
        if (self.settings.n_rows or 0) * columns > MAX_CELLS:
            raise InputError(f"n_rows times the columns can be at most {MAX_CELLS:,}.")

    def _read(self) -> dict[str, Any]:
        s = self.settings
        self.schema = schema = read_schema(s.schema)
        self.table = read_table(s, schema)
        names = list(self.table)
        self._check_size(len(names))
        self.warnings += [
            f"The schema drops {name!r}, and the table has no such column. Is it misspelt?"
            for name in schema
            if not columns_like(names, name)
        ]
        if s.file is None:
            data = digest(self.table)
        else:
            data = digest(*Source(path=Path(s.file)).files(), s.encoding)
        fit = {name: getattr(s, name) for name in _FIT}
        return fit | {"data": data, "schema": digest(plain_schema(schema))}

    def _state(self) -> dict[str, Any]:
        """What a resumed run needs beside the journal: the seed of the rows that it draws."""
        path = self.private / "state.json"
        if not path.exists():
            self.private.mkdir(mode=0o700, exist_ok=True)
            _STATE.write(path, {"draw": secrets.randbits(62)})
        return _STATE.read(path)

    def _fitted(self) -> Generator:
        """The generator of this `out_dir`. Once there has been one, no other is ever fitted."""
        kept = self.private / "generator"
        journal = self.private / "journal.jsonl"
        self.resumed = (kept / "generator.json").exists()
        if not self.resumed:
            if self.release.exists() or pinned(self.folder.path):
                raise InputError(
                    f"{self.folder.path} has lost its private folder, so it cannot resume. To "
                    "draw rows at no cost, pass its release as generator. A run in a new out_dir "
                    "spends the budget again."
                )
            if set_aside_if_outdated(journal):
                print(BEGUN_AGAIN)
            self.resumed = journal.exists()
            self._fit(journal)._write(kept, public=False)
        generator = Generator.load(kept)
        self.folder.pin("generator", _fingerprint(generator))
        return generator

    def _fit(self, journal: Path) -> Generator:
        assert self.table is not None
        done = threading.Event()

        def watch(ledger: Ledger) -> None:
            threading.Thread(target=_show_progress, args=(ledger, done), daemon=True).start()

        try:
            return fit_generator(
                self.table, self.schema, self.settings, journal=journal, watch=watch
            )
        finally:
            done.set()

    def _count(self, generator: Generator) -> None:
        """Add a new fit to the record, before anything is released, and take the total."""
        facts = generator.facts
        if facts["guarantee"] != "dp":
            return
        self.total = Total(1, facts["epsilon_spent"], facts["delta_spent"])
        if self._record and self.table is not None:
            table = Fingerprint.of(self.table)
            add_to_record(self._record, table, generator)
            self.total = self._record.total(table)
        elif self._record and (fit := self._record.runs.get(generator._key())):
            self.total = self._record.total(fit.table)
        if self.table is not None and self.total.runs == 1 and self.settings.schema_was_paid_for():
            self.warnings.append(
                "An earlier run wrote this schema, and your record does not show it on these "
                "people. If it read them, add its epsilon and delta to the totals here."
            )

    def run(self) -> tuple[Generator, pd.DataFrame]:
        """Fit or load the generator, draw its rows, and write the release."""
        s = self.settings
        with self.folder.lock():
            state = self._state()
            generator = self.saved or self._fitted()
            self._count(generator)
            # More rows from a saved generator must not repeat those of the run that fitted it.
            purpose = "more rows" if self.saved else "rows"
            rng = stream(purpose, state["draw"] if s.seed is None else s.seed)
            most = MAX_CELLS // max(len(generator.schema["columns"]), 1)
            rows = generator.sample(s.n_rows or min(generator.n_rows, most), rng=rng, text=True)
            self._write_release(generator._published(), rows)
        return generator, rows

    def _write_release(self, generator: Generator, rows: pd.DataFrame) -> None:
        """`release` appears whole or not at all."""
        partial = self.private / "release"
        shutil.rmtree(partial, ignore_errors=True)
        generator.save(partial / "generator")
        options: dict[str, Any] = {"allow_unicode": True, "default_flow_style": None}
        schema = yaml.safe_dump(generator.schema, sort_keys=False, width=100, **options)
        if notice := refusal(generator):
            write_text(partial / NOTICE, f"{notice}\n", public=True)
            schema = f"# {notice}\n{schema}"
        write_text(partial / "schema.yml", _SCHEMA_NOTE + schema, public=True)
        # With no guarantee, the rows may be real ones.
        (partial / "synthetic.csv").touch(0o666 if generator.facts["guarantee"] == "dp" else 0o600)
        write_csv(partial / "synthetic.csv", rows, generator)
        if self.release.exists():  # put back what is missing, and leave the user's edits
            for file in partial.iterdir():
                if not (self.release / file.name).exists():
                    file.rename(self.release / file.name)
            shutil.rmtree(partial)
        else:
            partial.rename(self.release)
