"""The steps of the `attack` job. Its notebook holds the parameters and calls them in order."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from dpbook.folder import Row
from dpbook.jobs.attack.settings import Settings
from dpbook.jobs.text.corpus import sample_rows
from dpbook.jobs.text.inputs import unusable
from dpbook.jobs.text.job import TextJob, untouched
from dpbook.jobs.text.settings import AttackSettings
from lib.errors import InputError
from lib.runs.cache import digest
from lib.runs.claim import pinned, stored_identity
from lib.text.attacks.edits import EditAttack
from lib.text.attacks.genetic import Genetic
from lib.text.attacks.language import Entities, unit_vectors
from lib.text.attacks.pwws import PWWS
from lib.text.attacks.searches import Attack
from lib.text.attacks.textfooler import TextFooler
from lib.text.classifiers import Model
from lib.text.models import saved
from lib.text.models.imported import Imported
from lib.text.words import is_word

#: Texts that the entity rule learns its names from.
ENTITY_ROWS = 500


def _helper(spec: str | None, wrapper: str) -> tuple[Any, str | None]:
    """A tagger or an encoder, and what identifies it."""
    if spec is None:
        return None, None
    if saved.names_code(spec):
        imported = Imported(spec)
        return imported, imported.fingerprint()
    from lib.text.models import pretrained

    return getattr(pretrained, wrapper)(spec), spec


class AttackJob(TextJob[AttackSettings]):
    def __init__(self, parameters: Settings) -> None:
        given = AttackSettings.read(parameters)
        super().__init__(given, needs_words=True, guard=given.guard)
        s = self.settings
        guard = self._certified_guard(s.guard) if s.guard else None
        self._tagger, tagger = _helper(s.entity_model, "EntityTagger")
        encoder, encoder_identity = _helper(s.encoder, "SentenceEncoder")
        table = self.defence.covered if s.covered_only else self.table
        # A run from before substitutes with symbols were tried goes on without them.
        resumed = s.resumed()
        symbols = not s.covered_only and (resumed is None or bool(resumed.get("symbols")))
        options: dict[str, Any] = {"pos_filter": s.pos_filter, "symbols": symbols}
        self.search: Attack = {
            "pwws": lambda: PWWS(table, retry=s.retry, **options),
            "textfooler": lambda: TextFooler(
                table, encoder=encoder, min_similarity=s.min_similarity, **options
            ),
            "genetic": lambda: Genetic(table, **s.pick("population", "generations"), **options),
            "edits": lambda: EditAttack(table, words=self._foreign_words(), **options),
        }[s.attack]()

        left_out = self.table.left_out
        tried = sorted(link for link in left_out if symbols and is_word(link[0]))
        self.warnings += self.left_out_warnings(sorted({*left_out} - {*tried}), "not tried")
        links = {word: others for word in sorted(set(self.words)) if (others := table(word))}
        self.words_covered = None
        if s.unit == "swaps" and not s.entity_model:
            self.words_covered = self.share_of_words({*links, *dict(tried)})
        self.warnings += untouched(self.words_covered)
        contents = {"entity_model": tagger, "encoder": encoder_identity, "guard": guard}
        contents |= {"links": digest(links), "symbols": digest(tried) if tried else None}
        self.claim("attack", [], **contents)

    @property
    def gives_only_labels(self) -> bool:
        """Whether every score of the user's model in its spot check is 0 or 1."""
        check = self.inputs.spot_check
        return check is not None and bool(np.isin([*check.answers.values()], (0, 1)).all())

    def _foreign_words(self) -> list[str] | None:
        """The texts' own words, commonest first, unless most of them are English."""
        if self.share_of_words(unit_vectors()) > 0.5:
            return None
        return [word for word, _ in Counter(self.words).most_common(20_000)]

    def _certified_guard(self, folder: str) -> str:
        """Take the guard of a certify run, and return what identifies it."""
        path = Path(folder).expanduser()
        run = stored_identity(path) or {}
        if run.get("job") != "certify" or run.get("max_accuracy_loss") is None:
            raise InputError(f"{folder} is not the out_dir of a certify run that guarded a model.")
        if run["method"] != self.settings.defence:
            raise InputError(
                f"{folder} holds no guard by {self.settings.defence}. "
                f"Give -p defence {run['method']}."
            )
        if self.inputs.model is None:
            raise InputError(f"Give as model the one that the run in {folder} guards.")
        self.guard = saved.load_defended(path, self.inputs.model)
        if self.settings.covered_only and self.method.reads_table:
            theirs = self.guard.certified.table
            if theirs.fingerprint() != self.table.fingerprint():
                raise InputError(f"covered_only needs the synonyms that the run in {folder} used.")
        return digest(pinned(path))

    def _entities(self) -> Entities:
        rows = self.inputs.rows if self.inputs.train is None else self.inputs.train
        rows = rows[rows["label"].isin(self.inputs.classes) & (rows["text"].map(unusable) == "")]
        rows = sample_rows(rows, limit=ENTITY_ROWS, seed=self.settings.seed)
        return Entities(self._tagger, rows["text"], map(self.inputs.classes.index, rows["label"]))

    def _row(self, model: Model, defended: Any, number: int) -> Row:
        s = self.settings
        classes = self.inputs.classes
        text, label = self.inputs.rows.loc[number]
        row = {
            "original_text": text,
            "perturbed_text": text,
            "original_score": None,
            "perturbed_score": None,
            "original_output": "",
            "perturbed_output": "",
            "ground_truth_output": label,
            "num_queries": 0,
            "result_type": "Skipped",
            "row": number,
            "edits": [],
        }
        try:
            if reason := self.inputs.fault(number):
                raise InputError(reason)
            if label not in classes:
                raise InputError(f"the label is {'not one of the classes' if label else 'empty'}")
            budgets = s.pick("max_swaps", "query_budget", "batch_size")
            found = self.search.attack(
                defended, text, classes.index(label), rng=self.rng(number), **budgets
            )
        except InputError as error:
            return row | {"stop_reason": f"error: {error}"}
        row |= vars(found)
        for name in ("original_output", "perturbed_output"):
            row[name] = "" if row[name] is None else classes[row[name]]
        for name in ("original_score", "perturbed_score"):
            row[name] = round(row[name], 6)
        return row | {
            "edits": [list(edit) for edit in found.edits],
            "stop_reason": "; ".join([found.stop_reason, *self.truncated(model, text)]),
        }

    def _rows(self, model: Model, defended: Any, numbers: list[int]) -> list[Row]:
        return [self._row(model, defended, number) for number in numbers]

    def failure(self, row: Row) -> str:
        usable = row["ground_truth_output"] in self.inputs.classes and not self.inputs.fault(
            row["row"]
        )
        failed = usable and row["stop_reason"].startswith("error: ")
        return row["stop_reason"].removeprefix("error: ") if failed else ""

    def attack(
        self, model: Model, so_far: Callable[[Self, pd.DataFrame], object] | None = None
    ) -> pd.DataFrame:
        """Attack each row not yet saved. `so_far` gets the finished rows now and then."""
        if self._tagger and isinstance(self.search, PWWS):
            self.search = replace(self.search, entities=self._entities())
        return self.fill(self._rows, model, label="Attacking", so_far=so_far)
