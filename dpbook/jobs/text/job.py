"""What the `certify` and `attack` jobs share: their inputs, their defence and their folder."""

import shutil
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd

import lib.text
from dpbook.folder import Row, RunFolder
from dpbook.jobs.text import guarding
from dpbook.jobs.text.inputs import read_inputs, unusable
from dpbook.jobs.text.settings import DEFAULTS_VERSION, TextSettings
from dpbook.workers import in_order
from lib.runs.cache import digest
from lib.text.classifiers import Model
from lib.text.lexicon.sources import load_synonyms
from lib.text.models import saved, spot_check
from lib.text.models.spot_check import SpotCheck
from lib.text.synonyms import SynonymTable
from lib.text.words import Text

# These say where things are, how fast to go or how to judge the result. The rows do not depend on
# them. A parameter that is added later must be None in any run that an earlier release could make.
_NOT_IDENTITY = {"data", "train_data", "encoding", "header", "sheet", "model", "synonyms", "guard"}
_NOT_IDENTITY |= {"batch_size", "out_dir", "workers", "scheduler", "fail_under", "fail_under_class"}
#: A table that offers a swap for a smaller share of the words barely touches the texts.
FEW_WORDS = 0.15

Settings = TypeVar("Settings", bound=TextSettings)


class TextJob(Generic[Settings]):
    """Making one reads and checks every input. Only `claim` touches `out_dir`."""

    def __init__(self, given: Settings, *, needs_words: bool, guard: str | None = None) -> None:
        self.method = given.record
        self.inputs = read_inputs(given, guard=guard)
        guarded = self.inputs.validation is not None
        self.settings = given.for_inputs(guarded=guarded, n_words=self.inputs.median_words)
        self.table = SynonymTable({})
        if "synonyms" not in self.settings.unused:
            self.table = load_synonyms(given.synonyms, given.profile)
        kind = self.method.model if guarded else self.settings.model
        self.defence = self.method.build(self.table, replace(self.settings, model=kind))
        self.warnings = [*self.settings.ignored(), *self.inputs.warnings]
        usable = [text for text in self.inputs.rows["text"] if needs_words and not unusable(text)]
        self.texts = list(map(Text, usable))
        self.words = [word for text in self.texts for word in text.folded]
        #: The guard in front of the user's model, once `base_model` has made it.
        self.guard: Any = None

    def announce(self, verb: str) -> None:
        """Print what the run is about to do, with what, and its warnings so far."""
        s = self.settings
        inputs = self.inputs
        print(f"{len(inputs.rows):,} texts to {verb}, with classes {inputs.classes}.")
        if inputs.validation is not None:
            print(
                f"Your model gets a guard: a small certified model ({self.method.name}) that "
                f"answers the texts that it is sure of. {len(inputs.validation):,} texts set its "
                "threshold."
            )
        if inputs.train is not None:
            print(f"{len(inputs.train):,} texts to train on.")
        if s.counts_edits and "max_swaps" not in s.given:
            print(f"max_swaps is {s.max_swaps}, for texts of about {inputs.median_words:,} words.")
        for warning in self.warnings:
            print(f"Warning: {warning}")

    @cached_property
    def covered(self) -> dict[str, list[str]]:
        """For each word of the texts, the substitutes that the method's claim allows."""
        return {w: others for w in sorted(set(self.words)) if (others := self.defence.covered(w))}

    def claim(self, job: str, outputs: Sequence[str] = (), **contents: str | None) -> None:
        inputs = self.inputs
        check = inputs.spot_check
        identity = {k: v for k, v in self.settings.used().items() if k not in _NOT_IDENTITY}
        identity |= contents | {
            "job": job,
            "defaults": None if self.settings.has_first_defaults() else DEFAULTS_VERSION,
            "data": digest(inputs.rows.reset_index(), inputs.classes),
            "model": digest(inputs.model_identity),
            "synonyms": digest(self.table.fingerprint(), self.covered),
        }
        if inputs.validation is not None:
            identity["train_data"] = digest(inputs.train, inputs.validation)
        resumed = self.settings.resumed()
        if resumed:
            # No row depends on these, whatever the run has stored for them.
            identity |= {name: resumed.get(name) for name in self.settings.unused}
        kept = SpotCheck.load(Path(self.settings.out_dir).expanduser()) if resumed else None
        if check and kept and resumed:
            # The hash of its answers would take an outage for a change.
            same = kept.agrees(check) and kept.fits(inputs.model)  # type: ignore[arg-type]
            identity["model"] = resumed["model"] if same else "another"
        trained = [] if inputs.train is None else ["model", "guard.json"]
        self.folder = RunFolder(
            self.settings.out_dir,
            identity,
            [*outputs, *trained, spot_check.FILE],
            derived=["model", "synonyms", "links", "train_data"],
        )
        if check and not kept:
            check.save(self.folder.path)

    def _train(self, train: pd.DataFrame) -> Any:
        s = self.settings
        classes = self.inputs.classes
        if self.inputs.validation is not None:
            return guarding.train_in_order(self.defence, train, classes)
        if not s.fine_tune:
            return self.defence.train(train["text"], train["label"])
        # Fine-tuning changes it in place, so it serves once. An interrupted try opens it again.
        model = self.inputs.start or saved.open_model(str(s.model), new_head=True)
        self.inputs.start = None
        options = {"classes": classes, "learning_rate": s.learning_rate, "seed": s.seed}
        tune = partial(model.fine_tune, train["text"], train["label"], **options)
        if s.clean_epochs:
            tune(epochs=s.clean_epochs)
        tune(noise=self.defence.noise, epochs=2 if s.noisy_epochs is None else s.noisy_epochs)
        return model

    def base_model(self) -> Any:
        """The user's model, or one trained for the method. What is trained goes to `model/`."""
        inputs = self.inputs
        folder = self.folder.path / "model"
        if inputs.train is None:
            return inputs.model
        if not saved.holds_model(folder):
            unfinished = folder.with_name(".model.partial")
            self._train(inputs.train).save(unfinished)
            shutil.rmtree(folder, ignore_errors=True)
            unfinished.rename(folder)
        model = saved.load_classifier(folder)
        self.folder.pin("model", saved.model_digest(model, folder))
        if inputs.model is None:
            SpotCheck.of(model, inputs.spread(16)).save(self.folder.path)
            return model
        certified = self.defence.defend(model)
        threshold = guarding.threshold(certified, inputs, self.settings, self.folder)
        self.guard = lib.text.Guard(certified, inputs.model, threshold=threshold)
        return inputs.model

    def fill(
        self,
        compute: Callable[[Model, Any, list[int]], list[Row]],
        model: Model,
        *,
        label: str,
        at_once: int = 1,
        so_far: Callable[[Self, pd.DataFrame], object] | None = None,
    ) -> pd.DataFrame:
        """Compute each row not yet saved, from the model, its defended form and some numbers."""
        batch_of_rows = partial(compute, model, self.guard or self.defence.defend(model))

        def rows(numbers: list[int]) -> Iterator[Row]:
            batches = [numbers[i : i + at_once] for i in range(0, len(numbers), at_once)]
            cluster = self.settings.pick("workers", "scheduler")
            with closing(in_order(batch_of_rows, batches, **cluster)) as made:
                for batch, found in zip(batches, made, strict=True):
                    self.computed(batch)
                    yield from found

        def report(done: list[Row]) -> object:
            return so_far and so_far(self, pd.DataFrame(done))

        numbers = self.inputs.rows.index.tolist()
        filled = self.folder.fill(numbers, rows, label=label, failure=self.failure, so_far=report)
        return pd.DataFrame(filled)

    def computed(self, numbers: list[int]) -> None:
        """Called in the main process as rows arrive."""

    def failure(self, row: Row) -> str:
        """How the model failed on a row, or "" if it did not. Such a row is tried again."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        # A worker computes rows. It needs neither the training texts nor what the checks used.
        inputs = replace(self.inputs, train=None, validation=None)
        return vars(self) | {"inputs": inputs, "texts": [], "words": [], "undefended": None}

    def rng(self, number: int) -> np.random.Generator:
        """A row's draws depend only on the seed and its number."""
        # The last entry keeps them apart from the streams that sample rows and train.
        return np.random.default_rng([self.settings.seed, number, 1])

    def truncated(self, model: Any, text: str) -> list[str]:
        if not getattr(model, "window", None):
            return []
        if hasattr(model, "count_tokens"):
            length = model.count_tokens(text)
            unit = "tokens"
        else:
            length = len(Text(text).words)
            unit = "words"
        note = f"truncated: the model reads the first {model.window} of {length} {unit}"
        return [note] if length > model.window else []

    def share_of_words(self, among: Container[str]) -> float:
        return sum(word in among for word in self.words) / max(len(self.words), 1)

    def left_out_warnings(self, links: Sequence[tuple[str, str]], consequence: str) -> list[str]:
        if not links:
            return []
        return [
            f"{len(links):,} links of the synonym table, such as {links[0][0]!r} to "
            f"{links[0][1]!r}, do not put one word in place of one word and are {consequence}."
        ]


def untouched(share: float | None) -> list[str]:
    """A warning if the table has a swap for only this `share` of the texts' words."""
    if share is None or share >= FEW_WORDS:
        return []
    return [
        f"The synonym table barely touches these texts: {share:.1%} of their words have a swap, so "
        "the result says little. Is it in their language? Method vote and attack edits need no "
        "synonym table."
    ]
