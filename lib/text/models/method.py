"""What a method declares about itself, and a method set up for one table and one budget.

Importing this is quick: a noise or a model is imported when a method first needs it.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import lib.text
from lib.errors import InputError

if TYPE_CHECKING:
    from lib.text.smoothing import Certificate, Seed
    from lib.text.synonyms import SynonymTable
    from lib.text.words import Text

#: The options that only some methods take. A method's `parameters` gives their defaults.
OWN_PARAMETERS = ("epsilon", "mask_rate", "set_size")
#: The options of training a network, and those of the smoothing engine.
TRAINING = ("window", "clean_epochs", "noisy_epochs")
SAMPLING = ("n_samples", "alpha", "early_stop")


@dataclass(frozen=True, kw_only=True)
class Options:
    """All that a method may read. Each is the text jobs' parameter of the same name."""

    max_swaps: int = 20
    model: str | None = None
    window: int | None = None
    clean_epochs: int | None = None
    noisy_epochs: int | None = None
    epsilon: float | None = None
    mask_rate: float | None = None
    set_size: int | None = None
    max_class_size: int = 8
    #: Set only if the method's model guards another.
    max_accuracy_loss: float | None = None
    estimator: Literal["repaired", "printed"] = "repaired"
    n_samples: int = 1000
    early_stop: bool | None = None
    alpha: float = 0.001
    batch_size: int = 128
    profile: str = "quick"
    seed: int = 0

    def settled(self, method: "Method") -> Self:
        """With `method`'s defaults filled in, and the parameters that it does not take unset."""
        if self.max_swaps > method.most_swaps:
            raise InputError(
                f"max_swaps is {self.max_swaps:,}; the limit is {method.most_swaps:,}."
            )
        own: dict[str, Any] = dict.fromkeys(OWN_PARAMETERS)
        for name, default in method.parameters.items():
            own[name] = getattr(self, name)
            if own[name] is None:
                own[name] = default(self.max_swaps) if callable(default) else default
        return replace(self, model=self.model or method.model, **own)

    def pick(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, kw_only=True)
class Threat:
    """The changes to a text that a guarantee covers, in the words of a report."""

    #: What the radius counts, and where: "20 swaps" "inside the synonym classes".
    unit: str
    scope: str
    #: Ends the sentence "The prediction is the same on every text made by".
    allowed: str
    #: What a reader might take to be covered, and is not.
    outside: tuple[str, ...]
    #: Where a word's substitutes are listed: the `table`, or the noise's `classes`. None for any.
    listed_in: Literal["table", "classes"] | None


@dataclass(frozen=True)
class Guarantee:
    threat: Threat
    #: The book's label for the theorem that proves it.
    theorem: str


def train_on_noise(defence: "Defence", texts: Iterable[str], labels: Iterable[object]) -> Any:
    options = defence.options.pick("clean_epochs", "noisy_epochs")
    return lib.text.train_classifier(
        texts, labels, noise=defence.noise, **defence.training, **options
    )


def smoothed(defence: "Defence", model: Any) -> Any:
    options = defence.options.pick("n_samples", "alpha", "batch_size")
    early_stop = bool(defence.options.early_stop)
    return lib.text.SmoothedClassifier(model, defence.noise, early_stop=early_stop, **options)


def _sampled_certificate(defence: "Defence", defended: Any, text: str, rng: "Seed") -> Any:
    return defended.certify(text, max_swaps=defence.options.max_swaps, rng=rng)


def _fewest_samples(defence: "Defence", text: "Text", n_classes: int) -> int:
    from lib.text.smoothing import LAST_SHARE, fewest_samples

    options = defence.options
    level = options.alpha * LAST_SHARE / n_classes if options.early_stop else options.alpha
    return fewest_samples(defence.noise, text, max_swaps=options.max_swaps, alpha=level)


@dataclass(frozen=True, kw_only=True)
class Method:
    """One defence. The defaults are those of a noise in the smoothing engine (`thm-certify`)."""

    name: str
    #: One line for `dpbook help`.
    about: str
    #: Only a method that declares one is offered as sound, or can be served.
    guarantee: Guarantee | None = None
    #: Of a rule that claims radii and is known to fail: why it fails.
    refuted: str = ""
    #: Defaults for some of `OWN_PARAMETERS`, each a number or a function of `max_swaps`.
    parameters: Mapping[str, float | Callable[[int], float]] = field(default_factory=dict)
    #: The other options that it reads, of those that some method does not. The jobs ignore the
    #: rest aloud. `max_class_size` and `max_accuracy_loss` follow from its threat and `guards`.
    reads: tuple[str, ...] = (*TRAINING, *SAMPLING)
    most_swaps: int = 1000
    #: The kind of model that it trains unless told otherwise.
    model: str = "lstm"
    #: The only kinds that it can work with, if it must see inside the model.
    kinds: tuple[str, ...] = ()
    #: Whether it can instead stand in front of a model of any other kind (`thm-guard`).
    guards: bool = False
    #: Whether its answers rest on random draws. If not, it certifies with `certify_all`.
    sampled: bool = True

    #: Builds the noise, from the table and the `Options`.
    noise: Callable[[Any, Any], Any] | None = None
    #: Reads what the noise's `save` wrote. Without it the table is saved, and the noise rebuilt.
    load_noise: Callable[[Any], Any] | None = None
    #: From texts and labels to a base model, and from a base model to the served classifier.
    train: Callable[["Defence", Any, Any], Any] = train_on_noise
    defend: Callable[["Defence", Any], Any] = smoothed
    #: For a sampled method: one text's certificate, and the least `n_samples` that can give one.
    certify: Callable[["Defence", Any, str, "Seed"], "Certificate"] = _sampled_certificate
    fewest_samples: Callable[["Defence", "Text", int], int] = _fewest_samples
    #: What to change when no practical number of samples is enough.
    remedy: str = "more noise needs fewer"

    @property
    def certifies(self) -> bool:
        """Whether it gives radii, proved or not."""
        return bool(self.guarantee or self.refuted)

    @property
    def listed_in(self) -> str | None:
        return self.guarantee.threat.listed_in if self.guarantee else "table"

    @property
    def reads_table(self) -> bool:
        return bool(self.noise or self.listed_in)

    def build(self, table: "SynonymTable", options: Options) -> "Defence":
        options = options.settled(self)
        return Defence(self, table, options, self.noise and self.noise(table, options))


@dataclass(frozen=True)
class Defence:
    """A method with its table, its settled options and its noise."""

    method: Method
    table: "SynonymTable"
    options: Options
    noise: Any = None

    @property
    def training(self) -> dict[str, Any]:
        """The keyword arguments that the training functions share."""
        return {"kind": self.options.model, **self.options.pick("window", "profile", "seed")}

    def covered(self, word: str) -> list[str]:
        """The table's words that the method's claim allows in place of a folded word."""
        source = self.noise.classes if self.method.listed_in == "classes" else self.table
        return [other for other in source(word) if other != word]

    def train(self, texts: Iterable[str], labels: Iterable[object]) -> Any:
        """The base model for this defence."""
        return self.method.train(self, texts, labels)

    def defend(self, model: Any) -> Any:
        """The classifier that is served, certified and attacked."""
        return self.method.defend(self, model)

    def certify(self, defended: Any, text: str, rng: "Seed" = None) -> "Certificate":
        if not self.method.sampled:
            return defended.certify(text, max_swaps=self.options.max_swaps)
        return self.method.certify(self, defended, text, rng)
