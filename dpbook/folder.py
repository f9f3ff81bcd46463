"""A job's `out_dir`: whose it is, and rows that are saved as they finish and survive a kill."""

import csv
import io
import json
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from tqdm import tqdm

from dpbook.printable import spreadsheet_safe
from lib.errors import InputError
from lib.runs import claim
from lib.runs.files import write_json, write_text

#: A job's own `TypedDict`. Its key `row` is the number of the row in the data.
Row = TypeVar("Row", bound=Mapping[str, object])

_OUTPUTS = ("rows.jsonl", "rows.csv", "summary.json", "report.html")
#: A run stops when the model fails on this many rows in a row, each for the first time.
MAX_FAILURES = 10
#: Seconds between two reports of the rows done so far.
REPORT_EVERY = 30


def _cell(value: object) -> object:
    listed = isinstance(value, list)
    return spreadsheet_safe(json.dumps(value, ensure_ascii=False) if listed else value)


def csv_lines(rows: Iterable[Iterable[object]]) -> str:
    """`rows` as CSV text that no spreadsheet will run. A list is written as JSON."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


class RunFolder:
    """Claims `path` for the run that `identity` describes, or resumes that run there.

    `identity` holds all that the rows depend on. `outputs` names the job's other files, so that
    a stranger's file of the same name is never overwritten. The `derived` entries of `identity`
    change when others do, so a refusal names them only if nothing else differs.
    """

    def __init__(
        self,
        path: str,
        identity: Mapping[str, object],
        outputs: Sequence[str] = (),
        derived: Sequence[str] = (),
    ) -> None:
        self.path = Path(path).expanduser()
        identity = json.loads(json.dumps(identity))
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            raise InputError(f"Cannot write to out_dir {path}: {error.strerror}.") from None
        with self.lock():
            if (old := claim.stored_identity(self.path)) is not None:
                if changed := sorted(k for k in old | identity if old.get(k) != identity.get(k)):
                    changed = [name for name in changed if name not in derived] or changed
                    raise InputError(
                        f"out_dir {path} holds a run that differs in {', '.join(changed)}. "
                        "Choose another out_dir, or delete that one."
                    )
            elif taken := [name for name in (*_OUTPUTS, *outputs) if (self.path / name).exists()]:
                raise InputError(
                    f"out_dir {path} already has {taken[0]}, which is not from a dpbook run. "
                    "Choose another out_dir."
                )
            else:
                claim.FORMAT.write(self.path / claim.FILE, {"identity": identity})

    def pin(self, name: str, value: str) -> None:
        """Record something that the run itself made, and refuse to resume if it has changed."""
        content = claim.FORMAT.read(self.path / claim.FILE)
        if content.setdefault("pinned", {}).setdefault(name, value) != value:
            raise InputError(
                f"The {name} in out_dir {self.path} is not the one that its rows were made with. "
                "Choose another out_dir, or delete that one."
            )
        write_json(self.path / claim.FILE, content)

    def lock(self) -> AbstractContextManager[object]:
        """A context in which no other run writes here."""
        try:
            # The kernel of a killed run takes a moment to notice and let go.
            return FileLock(self.path / ".lock").acquire(timeout=5)
        except Timeout:
            raise InputError(f"Another run is writing to out_dir {self.path}.") from None

    def _saved(self) -> dict[int, Row]:
        """The rows before the first torn line. A row that was computed again counts as it ended."""
        rows = {}
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            *lines, _ = (self.path / "rows.jsonl").read_bytes().split(b"\n")
            for row in map(json.loads, lines):
                rows[row["row"]] = row
        return rows

    def _rewrite(self, rows: list[Row]) -> None:
        write_text(self.path / "rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
        write_text(self.path / "rows.csv", csv_lines([*rows[:1], *(row.values() for row in rows)]))

    def _append(self, row: Row, *, first: bool) -> None:
        table = csv_lines([row, row.values()] if first else [row.values()])
        for name, text in {"rows.jsonl": json.dumps(row) + "\n", "rows.csv": table}.items():
            with (self.path / name).open("a", encoding="utf-8", newline="") as file:
                file.write(text)

    def fill(
        self,
        numbers: Sequence[int],
        compute: Callable[[list[int]], Iterable[Row]],
        *,
        label: str,
        failure: Callable[[Row], str] = lambda row: "",
        so_far: Callable[[list[Row]], object] = lambda rows: None,
    ) -> list[Row]:
        """Compute the numbered rows that are not saved or have a `failure`, and return them all.

        `so_far` is given the finished rows now and then, and when the run is cut short.
        """

        def in_order() -> list[Row]:
            return [rows[number] for number in numbers if number in rows]

        def report() -> None:
            if finished := [row for row in in_order() if not failure(row)]:
                so_far(finished)

        with self.lock():
            rows: dict[int, Row] = self._saved()
            self._rewrite(in_order())
            left = [number for number in numbers if number not in rows or failure(rows[number])]
            done = len(numbers) - len(left)
            if done:
                print(f"Resuming: {done:,} of {len(numbers):,} rows are already saved.")
            failures = 0
            reported = time.monotonic()
            try:
                with tqdm(desc=label, total=len(numbers), initial=done, mininterval=1) as bar:
                    for number, row in zip(left, compute(left), strict=True):
                        failures = failures + (number not in rows) if failure(row) else 0
                        self._append(row, first=not rows)
                        rows[number] = row
                        bar.update()
                        if failures == MAX_FAILURES:
                            raise InputError(
                                f"Stopped at row {number}, after {failures} failures in a row. "
                                f"{failure(row).rstrip('.')}. The same command tries them again."
                            )
                        if time.monotonic() > reported + REPORT_EVERY:
                            report()
                            reported = time.monotonic()
            except BaseException:
                with suppress(OSError):
                    self._rewrite(in_order())
                    report()
                raise
            self._rewrite(in_order())
        return in_order()
