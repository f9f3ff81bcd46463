"""The steps of the `certify` job. Its notebook holds the parameters and calls them in order."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import pandas as pd

from dpbook.folder import Row
from dpbook.jobs.certify.settings import Settings
from dpbook.jobs.text.job import TextJob, untouched
from dpbook.jobs.text.settings import CertifySettings
from dpbook.jobs.text.undefended import Undefended
from lib.errors import InputError
from lib.runs.files import write_json
from lib.text.classes import Coverage
from lib.text.classifiers import Model
from lib.text.models.saved import defence_files, save_defence
from lib.text.smoothing import MANY, Certificate
from lib.text.words import Text


class CertifyJob(TextJob[CertifySettings]):
    def __init__(self, parameters: Settings) -> None:
        settings = CertifySettings.read(parameters)
        super().__init__(settings, needs_words=settings.record.reads_table)
        listed_in = self.method.listed_in
        self.words_covered = self.share_of_words(self.covered) if listed_in else None
        self.coverage: Coverage | None = None
        if listed_in == "classes":
            self.coverage = self.defence.noise.classes.coverage(self.table, self.words)
        self.warnings += self._table_warnings() + self._sample_warnings()

        self.claim("certify", ["covered_synonyms.json", *defence_files(self.method)])
        if listed_in:
            write_json(self.folder.path / "covered_synonyms.json", self.covered, indent=None)
        save_defence(self.defence, self.folder.path)

    @property
    def links_kept(self) -> float | None:
        """The share of the table's links from the texts' words that the certificates cover."""
        if self.coverage:
            return self.coverage.links_kept
        if not (self.method.guarantee and self.method.listed_in):
            return None
        left_out = Counter(word for word, _ in self.table.left_out)
        counts = Counter(self.words).items()
        kept = sum(count * len(self.table(word)) for word, count in counts)
        lost = sum(count * left_out[word] for word, count in counts)
        return kept / (kept + lost) if lost else 1.0

    def _swappable(self, text: Text) -> bool:
        return any(not self.method.listed_in or word in self.covered for word in text.folded)

    def _table_warnings(self) -> list[str]:
        if not self.method.listed_in:
            return []
        warnings = self.left_out_warnings(self.table.left_out, "not covered")
        if not self.method.guarantee:
            warnings.insert(
                0,
                f"Method {self.method.name} is unsound: a text that it calls certified can still "
                "be flipped. Use another method for a guarantee.",
            )
        return warnings + untouched(self.words_covered)

    def _sample_warnings(self) -> list[str]:
        if not self.method.sampled:
            return []
        s = self.settings
        n_classes = len(self.inputs.classes)
        texts = list(filter(self._swappable, self.texts)) or self.texts
        needed = [self.method.fewest_samples(self.defence, text, n_classes) for text in texts]
        short = [n for n in needed if n > s.n_samples]
        if not short:
            return []
        what = f"cannot certify {len(short):,} of the texts"
        if len(short) == len(needed):
            what = "can certify nothing"
        enough = f"{max(short):,} samples" if max(short) < MANY else "No practical number"
        knobs = "".join(f" and {name}={getattr(s, name):g}" for name in self.method.parameters)
        return [
            f"n_samples={s.n_samples} with alpha={s.alpha:g} {what} at {s.max_swaps} swaps{knobs}, "
            f"even if every vote agrees. {enough} can; {self.method.remedy}."
        ]

    def _notes(self, model: Model, text: str, label: str) -> str:
        notes = [] if self.method.guarantee else ["unsound method: no guarantee"]
        if self.method.listed_in and not self._swappable(Text(text)):
            where = " inside its synonym class" if any(map(self.table, Text(text).folded)) else ""
            notes.append(f"no word has a synonym{where}")
        notes += self.truncated(model, text)
        if label not in self.inputs.classes:
            notes.append("the label is not one of the model's" if label else "the label is empty")
        return "; ".join(notes)

    def _row(self, model: Model, defended: Any, number: int, found: Certificate | None) -> Row:
        text, label = (self.inputs.rows.at[number, name] for name in ("text", "label"))
        row = {"label": label, "prediction": "", "radius": 0, "status": "error"}
        if reason := self.inputs.fault(number):
            return row | {"note": reason}
        try:
            found = found or self.defence.certify(defended, text, self.rng(number))
        except InputError as error:
            return row | {"note": str(error)}
        if found.prediction is None:
            row["status"] = "abstained"
        else:
            reached = found.radius == self.settings.max_swaps
            row["status"] = "certified" if reached else "uncertified"
            row |= {"prediction": self.inputs.classes[found.prediction], "radius": found.radius}
        return row | {"note": self._notes(model, text, label)}

    def _rows(self, model: Model, defended: Any, numbers: list[int]) -> list[Row]:
        found = {}
        if not self.method.sampled:
            usable = [number for number in numbers if not self.inputs.fault(number)]
            texts = self.inputs.rows.loc[usable, "text"].tolist()
            # If a guarded model fails on the batch, each row is tried alone.
            with suppress(InputError):
                made = defended.certify_all(texts, max_swaps=self.settings.max_swaps)
                found = dict(zip(usable, made, strict=True))
        return [self._row(model, defended, number, found.get(number)) for number in numbers]

    def failure(self, row: Row) -> str:
        failed = row["status"] == "error" and not self.inputs.fault(row["row"])
        return row["note"] if failed else ""

    def computed(self, numbers: list[int]) -> None:
        # Asked now, so that a report of these rows needs nothing of a model that has gone down.
        self.undefended.predictions(numbers)

    def certify(
        self, model: Model, so_far: Callable[[Self, pd.DataFrame], object] | None = None
    ) -> pd.DataFrame:
        """Certify each row not yet saved. `so_far` gets the finished rows now and then."""
        self.undefended = Undefended(
            self.inputs, self.defence, model, tuned=self.settings.fine_tune
        )
        at_once = 1 if self.method.sampled else self.settings.batch_size
        return self.fill(self._rows, model, label="Certifying", at_once=at_once, so_far=so_far)
