"""The one list of defences. The jobs, their help and reports, and the leaderboard read it.

>>> METHODS["mask"].guarantee.theorem, METHODS["worddp"].guarantee
('thm-mask', None)
"""

from typing import Any

import lib.text
from lib.text.models.defence import TRAINING, Defence, Guarantee, Method, Threat

#: No usable text has more words. It is the limit where the cost does not grow with the radius.
EVERY_WORD = 100_000

_NOT_SWAPS = (
    "Anything about insertions, deletions, punctuation, paraphrases or a phrase for a word."
)
_LISTED = "replacing at most r of its words as covered_synonyms.json allows, in any letter case"

CLASSES = Threat(
    unit="swaps",
    scope="inside the synonym classes",
    allowed=_LISTED,
    outside=(
        "Anything about swaps that leave a synonym class. Typos are not covered, nor is a change "
        "of case in a word that has no class.",
        _NOT_SWAPS,
    ),
    listed_in="classes",
)
TABLE = Threat(
    unit="swaps",
    scope="over the whole synonym table",
    allowed=_LISTED,
    outside=(
        "Anything about swaps that the table does not list. These include typos, and a second "
        "swap of a word that is already a substitute.",
        _NOT_SWAPS,
    ),
    listed_in="table",
)
ANY_WORD = Threat(
    unit="swaps",
    scope="to any words",
    allowed="replacing at most r of its words by any other words",
    outside=(_NOT_SWAPS,),
    listed_in=None,
)
EDITS = Threat(
    unit="edits",
    scope="of any words (insertions, deletions and replacements)",
    allowed="at most r insertions, deletions and replacements of words, or by half as many "
    "(rounded down) edits of Unicode code points",
    outside=(
        "Anything about more edits than that, such as a pasted paragraph.",
        "Anything about edits made before a step of your own, such as decoding HTML or normalising "
        "Unicode. Count them after it.",
    ),
    listed_in=None,
)


def _train_bounded(defence: Defence, texts: Any, labels: Any) -> Any:
    options = defence.options
    bounded = lib.text.train_bounded(
        texts,
        labels,
        table=defence.table,
        max_swaps=options.max_swaps,
        clean_epochs=options.clean_epochs or 0,
        epochs=options.noisy_epochs,
        guarded=options.max_accuracy_loss is not None,
        **defence.training,
    )
    return bounded.model


def _train_votes(defence: Defence, texts: Any, labels: Any) -> Any:
    options = defence.options.pick("max_swaps", "profile", "seed")
    return lib.text.train_votes(
        texts, labels, epochs=defence.options.noisy_epochs or None, **options
    )


def _train_dne(defence: Defence, texts: Any, labels: Any) -> Any:
    options = defence.training | defence.options.pick("clean_epochs", "noisy_epochs")
    return lib.text.train_dne(texts, labels, table=defence.table, **options).model


def _worddp(defence: Defence, model: Any) -> Any:
    options = defence.options.pick("epsilon", "estimator", "n_samples", "alpha", "batch_size")
    return lib.text.WordDP(model, defence.noise, **options)


def _worddp_samples(defence: Defence, text: object, n_classes: int) -> int:
    from lib.text.worddp import fewest_samples

    return fewest_samples(n_classes, **defence.options.pick("epsilon", "alpha", "estimator"))


_RECORDS = [
    Method(
        name="none",
        about="the model as it is",
        reads=("window", "clean_epochs"),
        most_swaps=EVERY_WORD,
        sampled=False,
        defend=lambda defence, model: model,
    ),
    Method(
        name="exponential",
        about="the exponential mechanism on each word, in front of any model",
        guarantee=Guarantee(CLASSES, "thm-tight"),
        parameters={"epsilon": 0.1},
        noise=lambda table, options: lib.text.ExponentialNoise(
            lib.text.build_classes(table, max_size=options.max_class_size), epsilon=options.epsilon
        ),
        load_noise=lambda path: lib.text.ExponentialNoise.load(path),
        remedy="a smaller epsilon needs fewer",
    ),
    Method(
        name="mask",
        about="random masking, in front of any model",
        guarantee=Guarantee(ANY_WORD, "thm-mask"),
        # A certificate then needs five sixths of the votes.
        parameters={"mask_rate": lambda max_swaps: round((2 / 3) ** (1 / max_swaps), 4)},
        noise=lambda table, options: lib.text.MaskNoise(mask_rate=options.mask_rate),
        load_noise=lambda path: lib.text.MaskNoise.load(path),
        remedy="a larger mask_rate needs fewer",
    ),
    Method(
        name="safer",
        about="SAFER's uniform draws of nearby words, in front of any model",
        guarantee=Guarantee(TABLE, "thm-safer"),
        parameters={"set_size": 100},
        most_swaps=EVERY_WORD,
        noise=lambda table, options: lib.text.SaferNoise(table, set_size=options.set_size),
        load_noise=lambda path: lib.text.SaferNoise.load(path),
        remedy="SAFER needs a table whose linked words have nearly the same neighbours",
    ),
    Method(
        name="ibp",
        about="bounds on a bow or cnn, alone or guarding your model",
        guarantee=Guarantee(TABLE, "thm-ibp"),
        reads=TRAINING,
        most_swaps=EVERY_WORD,
        model="bow",
        kinds=("cnn", "bow"),
        guards=True,
        sampled=False,
        train=_train_bounded,
        defend=lambda defence, model: lib.text.BoundedClassifier(model, defence.table),
    ),
    Method(
        name="vote",
        about="word votes, alone or guarding your model",
        guarantee=Guarantee(EDITS, "thm-vote"),
        reads=("noisy_epochs",),
        most_swaps=EVERY_WORD,
        model="vote",
        kinds=("vote",),
        guards=True,
        sampled=False,
        train=_train_votes,
        defend=lambda defence, model: model,
    ),
    Method(
        name="worddp",
        about="WordDP as published",
        refuted="These rows follow the rule of Wang, Tang, Lou and Xiong, “Certified Robustness to "
        "Word Substitution Attack with Differential Privacy”. Its proof needs a text and its "
        "attacked version to be sampled from one set, and they are not.",
        parameters={"epsilon": 0.4},
        reads=(*TRAINING, "n_samples", "alpha", "estimator"),
        noise=lambda table, options: lib.text.Ball(table, max_swaps=options.max_swaps),
        defend=_worddp,
        # The radius is part of this noise.
        certify=lambda defence, defended, text, rng: defended.certify(text, rng=rng),
        fewest_samples=_worddp_samples,
        remedy="a smaller epsilon needs fewer",
    ),
    Method(
        name="dne",
        about="an lstm or cnn on random mixes of synonyms' vectors",
        reads=(*TRAINING, "n_samples"),
        most_swaps=EVERY_WORD,
        kinds=("lstm", "cnn"),
        train=_train_dne,
        defend=lambda defence, model: lib.text.DNEClassifier(
            model, defence.table, n_samples=defence.options.n_samples
        ),
    ),
]

METHODS = {method.name: method for method in _RECORDS}


def described(*, certifying: bool = False) -> dict[str, str]:
    """Each method's line of help, with what it guarantees."""
    lines = {}
    for name, method in METHODS.items():
        claim = "unsound" if method.refuted else "no certificate"
        if method.guarantee:
            claim = f"certifies {method.guarantee.threat.unit} {method.guarantee.threat.scope}"
        if method.certifies or not certifying:
            lines[name] = f"{method.about}: {claim}"
    return lines
