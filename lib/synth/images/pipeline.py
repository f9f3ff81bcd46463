"""`synthesize_images`: check the arguments, open the ledger, fit, and say what is weak."""

import warnings
from math import sqrt
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from lib.dp.ledger import Ledger
from lib.errors import InputError
from lib.settings import Count, Maybe, Positive, Probability, Settings, Whole
from lib.synth.curator import Curator
from lib.synth.image_mixture import LEAST_SIGNAL, GaussianMixture, fit_mixture
from lib.synth.images.generator import ImageFacts, ImageGenerator, Images, require_shape
from lib.synth.moments import Moments, Noisy


class ImageSettings(Settings):
    n_classes: Annotated[Count, Field(le=1000)]
    epsilon: Annotated[Positive, Field(ge=1e-3, le=1e6)]
    delta: Probability
    seed: Maybe[Whole]


def _notes(labelled: Noisy, mixture: GaussianMixture, ledger: Ledger) -> list[str]:
    """Warnings of a weak budget and of lost classes. They read only the noisy counts."""
    counts = labelled.totals[:-1]
    left_out = labelled.totals[-1]
    kept = np.bincount(mixture.owners, mixture.sizes) > 0
    needed = LEAST_SIGNAL / sqrt(2 * ledger.rho)
    notes = []
    if ledger.epsilon > 10:
        notes.append(f"epsilon = {ledger.epsilon:g} guarantees next to nothing. Try 1 to 10.")
    if ledger.delta * mixture.sizes.sum() >= 1:
        notes.append(f"delta = {ledger.delta:g} is weak: keep it under 1 / the number of images.")
    if lost := np.flatnonzero(~kept).tolist():
        notes.append(f"Classes {lost} are empty or too small to see, and are never drawn.")
    if faint := np.flatnonzero(kept & (counts < needed)).tolist():
        notes.append(
            f"The images of classes {faint} are mostly noise. At this epsilon a class needs about "
            f"{needed:,.0f} images or more."
        )
    if left_out > max(0.5, 4 * labelled.noise):
        notes.append(f"About {left_out:,.0f} images have the label -1, and were left out.")
    return notes


def _check_arrays(images: object, labels: object, n_classes: int) -> None:
    if not isinstance(images, np.ndarray) or images.dtype != np.uint8:
        raise InputError("images must be a numpy array of type uint8, with values from 0 to 255.")
    require_shape(images.shape[1:])
    if not isinstance(labels, np.ndarray) or labels.dtype.kind not in "iub":
        raise InputError("labels must be a numpy array of integers.")
    if labels.shape != images.shape[:1]:
        raise InputError("labels must have the shape (n,), with one label for each image.")
    if len(wrong := labels[(labels < -1) | (labels >= n_classes)]):
        raise InputError(
            f"n_classes is {n_classes}, and {len(wrong):,} labels are not in 0 to "
            f"{n_classes - 1}: they run from {wrong.min()} to {wrong.max()}. Set n_classes to "
            "the number of classes and count them from 0, or label an image -1 to leave it out."
        )


def synthesize_images(
    images: Images,
    labels: NDArray[np.integer],
    *,
    n_classes: int,
    epsilon: float,
    delta: float,
    seed: int | None = None,
) -> ImageGenerator:
    """An (`epsilon`, `delta`)-DP generator of labelled images like these (`thm-images`).

    `images` is a uint8 array of shape (n, height, width) or (n, height, width, 3), with at most 64
    pixels a side. `labels` is an array of n integers from 0 to `n_classes` - 1. An image whose
    label is -1 is left out. Any other label is refused before anything is spent, and the guarantee
    is for arrays that pass that check.

    Neighbours add or remove one image with its label, so a person with several images is less
    protected. The size of an image and the other arguments are taken as public: do not read
    `n_classes` off the labels. Whoever guesses a `seed` can take the noise off, so publish only if
    `facts["publishable"]`. Every call spends the budget anew.

    >>> images, labels = np.full((900, 8, 8), 200, np.uint8), np.zeros(900, int)
    >>> generator = synthesize_images(images, labels, n_classes=1, epsilon=3, delta=1e-5)
    >>> generator.sample(5)[0].shape, generator.facts["publishable"]
    ((5, 8, 8), True)
    """
    settings = ImageSettings(n_classes=n_classes, epsilon=epsilon, delta=delta, seed=seed)
    _check_arrays(images, labels, settings.n_classes)
    ledger = Ledger(epsilon=settings.epsilon, delta=settings.delta)
    curator = Curator(ledger, seed=settings.seed)
    moments = Moments(np.asarray(images), np.asarray(labels), settings.n_classes, curator)
    shape = images.shape[1:]
    mixture, labelled = fit_mixture(moments, shape, rho=ledger.rho, rng=curator.rng)
    facts: ImageFacts = {
        "guarantee": "dp",
        "publishable": seed is None,
        "seeded": seed is not None,
        "epsilon_spent": ledger.epsilon,
        "delta_spent": ledger.delta,
        "ledger": [entry._asdict() for entry in ledger.entries],
        "shape": list(shape),
        "class_counts": labelled.totals[:-1].clip(min=0).astype(int).tolist(),
        "notes": _notes(labelled, mixture, ledger),
    }
    for note in facts["notes"]:
        warnings.warn(note, stacklevel=2)
    return ImageGenerator(mixture, facts)
