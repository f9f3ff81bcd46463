"""What a method of defence declares about itself. `lib.text.methods` has one class for each.

A class is the method's record: its name, its guarantee, and a field for each of its own settings.
An instance is that method set up for one synonym table and one radius.

Importing this does not import torch. A function that needs torch imports it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol, Self, cast

from pydantic import Field, InstanceOf, field_validator

from lib.errors import InputError
from lib.runs.stored import Format
from lib.settings import Count, Probability, Settings, Share
from lib.text.attacks.victim import Randomised
from lib.text.classes import SynonymClasses
from lib.text.classifiers import Model, Scores
from lib.text.smoothing import (
    LAST_SHARE,
    MANY,
    Certificate,
    Noise,
    Sampler,
    Seed,
    SmoothedClassifier,
    fewest_samples,
)
from lib.text.synonyms import SynonymTable, table_as_json, table_from_json
from lib.text.words import Text

_TABLE_FORMAT = Format("dpbook-synonyms")

#: The classifier that is served, certified and attacked.
Defended = Model | Randomised
Alpha = Annotated[Probability, Field(description="the chance that noise gives a row a false claim")]


@dataclass(frozen=True, kw_only=True)
class Threat:
    """The changes to a text that a guarantee covers, in the words of a report."""

    #: What the radius counts, and where: "20 swaps" "inside the synonym classes".
    unit: Literal["swaps", "edits"]
    scope: str
    #: Ends the sentence "The prediction is the same on every text made by".
    allowed: str
    #: What a reader might take to be covered, and is not.
    outside: tuple[str, ...]
    #: Where a word's substitutes are listed: the `table`, or the noise's `classes`. None for any.
    listed_in: Literal["table", "classes"] | None


class Guarantee(NamedTuple):
    threat: Threat
    #: The book's label for the theorem that proves it.
    theorem: str


class Training(NamedTuple):
    """How a base model is trained. None leaves a choice to the training function."""

    #: `lstm`, `cnn`, `bow` or `vote`.
    kind: str
    window: int | None = None
    clean_epochs: int | None = None
    noisy_epochs: int | None = None
    profile: str = "quick"
    seed: int = 0
    #: Whether the model will guard another, and so may leave the hard texts to that one.
    as_guard: bool = False

    def of_network(self) -> dict[str, Any]:
        """The keyword arguments that `train_classifier` and `train_dne` share."""
        return {name: value for name, value in self._asdict().items() if name != "as_guard"}


class TrainedModel(Protocol):
    """A model that this library trains, saves and loads."""

    classes: list[str]

    def __call__(self, texts: Sequence[str]) -> Scores: ...
    def save(self, folder: str | Path) -> None: ...


class NamedNoise(Sampler, Protocol):
    def fingerprint(self) -> str:
        """Names the noise in the cache of trained models."""


class SavedNoise(NamedNoise, Protocol):
    def save(self, path: Path) -> None: ...

    @classmethod
    def load(cls, path: Path) -> Self: ...


class _ClassNoise(Protocol):
    classes: SynonymClasses


class _Exact(Protocol):
    """A defended classifier whose certificates rest on no random draws."""

    def certify_all(self, texts: Sequence[str], *, max_swaps: int) -> list[Certificate]: ...


class Method(Settings):
    """What every method has. As it stands, it trains a network and leaves it undefended."""

    name: ClassVar[str]
    #: One line for `dpbook help`.
    about: ClassVar[str]
    #: Only a method that declares one is offered as sound, or can be served.
    guarantee: ClassVar[Guarantee | None] = None
    #: Of a rule that claims radii and is known to fail: why it fails.
    refuted: ClassVar[str] = ""
    #: The limit on `max_swaps`. No usable text has more words than this.
    max_swaps_limit: ClassVar[int] = 100_000
    #: The kind of model that it trains unless told otherwise.
    usual_kind: ClassVar[str] = "lstm"
    #: The only kinds that it can work with, if it must see inside the model.
    kinds: ClassVar[tuple[str, ...]] = ()
    #: The settings of `Training` that make a difference to it.
    trains_with: ClassVar[tuple[str, ...]] = ("window", "clean_epochs", "noisy_epochs")
    #: Its noise's class, if a run can save the noise. If not, it saves the table instead.
    saved_noise: ClassVar[type[SavedNoise] | None] = None

    table: InstanceOf[SynonymTable] = SynonymTable({})
    max_swaps: Count
    batch_size: Count = 128

    @field_validator("max_swaps")
    @classmethod
    def _within_limit(cls, max_swaps: int) -> int:
        if max_swaps > cls.max_swaps_limit:
            raise ValueError(f"the limit is {cls.max_swaps_limit:,}")
        return max_swaps

    @classmethod
    def own_settings(cls) -> list[str]:
        """The fields that this method adds. Each is the text jobs' parameter of the same name."""
        return [name for name in cls.model_fields if name not in Method.model_fields]

    @classmethod
    def certifies(cls) -> bool:
        """Whether it gives radii, proved or not."""
        return bool(cls.guarantee or cls.refuted)

    @classmethod
    def unit(cls) -> Literal["swaps", "edits"]:
        """What its radius counts."""
        return cls.guarantee.threat.unit if cls.guarantee else "swaps"

    @classmethod
    def listed_in(cls) -> Literal["table", "classes"] | None:
        """Where its claim lists a word's substitutes. None if it needs no synonym table."""
        return cls.guarantee.threat.listed_in if cls.guarantee else "table"

    @cached_property
    def noise(self) -> NamedNoise | None:
        """What draws noisy copies of a text, in training and in serving."""
        return None

    @property
    def classes(self) -> SynonymClasses:
        """The noise's synonym classes, if the threat is listed in those."""
        return cast(_ClassNoise, self.noise).classes

    def covered(self, word: str) -> list[str]:
        """The table's words that the method's claim allows in place of a folded word."""
        substitutes = self.classes if self.listed_in() == "classes" else self.table
        return [other for other in substitutes(word) if other != word]

    def train(self, texts: Iterable[str], labels: Iterable[object], how: Training) -> TrainedModel:
        """A base model that suits this method."""
        from lib.text.models.training import train_classifier

        return train_classifier(texts, labels, noise=self.noise, **how.of_network())

    def defend(self, model: Model) -> Defended:
        return model

    def certify(self, defended: Defended, text: str, rng: Seed = None) -> Certificate:
        """A text's certificate from what `defend` returned, or from a `Guard` made of that."""
        return self.certify_all(defended, [text])[0]

    def certify_all(self, defended: Defended, texts: Sequence[str]) -> list[Certificate]:
        """Many texts' certificates at once. A `Sampled` method has only `certify`."""
        return cast(_Exact, defended).certify_all(texts, max_swaps=self.max_swaps)

    @classmethod
    def saved_file(cls) -> str | None:
        """What serving needs beside the model: the noise, or else the table, or nothing."""
        if cls.saved_noise:
            return "noise.json"
        return "synonyms.json" if cls.guarantee and cls.listed_in() else None

    def save(self, folder: Path) -> None:
        if self.saved_noise:
            cast(SavedNoise, self.noise).save(folder / "noise.json")
        elif self.saved_file():
            content = {"synonyms": table_as_json(self.table)}
            _TABLE_FORMAT.write(folder / "synonyms.json", content, indent=None)

    @classmethod
    def load(cls, folder: Path, run: Mapping[str, object]) -> Self:
        """From what `save` wrote, and the parameters of the run that wrote it."""
        names = ["max_swaps", *cls.own_settings()]
        settings = {name: run[name] for name in names if run.get(name) is not None}
        if cls.saved_file() == "synonyms.json":
            with _TABLE_FORMAT.opened(folder / "synonyms.json") as content:
                settings["table"] = table_from_json(content["synonyms"])
        method = cls.model_validate(settings)
        if cls.saved_noise:
            vars(method)["noise"] = cls.saved_noise.load(
                folder / "noise.json"
            )  # fills the property
        return method


class Guarding(Method):
    """A method whose small certified model can also stand in front of any other (`thm-guard`)."""

    max_accuracy_loss: Share = 0.02
    """that a guard may cost your model"""


class Sampled(Method):
    """A method whose answers rest on random draws."""

    #: Ends the warning that `n_samples` is too few to certify.
    if_too_few_samples: ClassVar[str] = "more noise needs fewer samples"

    n_samples: Annotated[Count, Field(le=MANY)] = 1000
    """noisy copies of each text"""

    def fewest_samples(self, text: Text, n_classes: int) -> int:
        """The least `n_samples` that can certify `text`, if the method certifies."""
        raise InputError(f"{self.name} certifies nothing.")


class Smoothing(Sampled):
    """A noise in the smoothing engine (`thm-certify`). A subclass need only give its `noise`."""

    max_swaps_limit = 1000  # a trade-off function costs more as the radius grows

    early_stop: bool = True
    """stop drawing once the votes suffice"""
    alpha: Alpha = 0.001

    def defend(self, model: Model) -> SmoothedClassifier:
        return SmoothedClassifier(
            model,
            cast(Noise, self.noise),
            n_samples=self.n_samples,
            alpha=self.alpha,
            batch_size=self.batch_size,
            early_stop=self.early_stop,
        )

    def certify(self, defended: Defended, text: str, rng: Seed = None) -> Certificate:
        return cast(SmoothedClassifier, defended).certify(text, max_swaps=self.max_swaps, rng=rng)

    def fewest_samples(self, text: Text, n_classes: int) -> int:
        level = self.alpha * LAST_SHARE / n_classes if self.early_stop else self.alpha
        return fewest_samples(cast(Noise, self.noise), text, max_swaps=self.max_swaps, alpha=level)
