"""Drawing images from a fitted mixture, and saving it. Nothing here reads a private image."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file, save
from torch.nn.functional import affine_grid, grid_sample, interpolate

from lib.errors import InputError, require_count
from lib.runs.stored import DAMAGE, Format, write_weights
from lib.synth.image_mixture import GaussianMixture
from lib.synth.moments import TONES

Images = NDArray[np.uint8]

_FORMAT = Format("dpbook-image-generator", public=True)
_LEVELS = np.arange(-256, 512)  # a decoded value may lie outside 0 to 255
_WARP = 0.03  # how far a sample is bent, as a share of its side; larger: more varied, less true
_CLIPPING_PASSES = 3  # more: closer to the wanted directions, and slower
_TRIAL_IMAGES = 500  # that fix the tone curve; more: a steadier curve, and a slower first image
_BATCH = 1000


class ImageFacts(TypedDict):
    """How an `ImageGenerator` was made."""

    guarantee: Literal["dp"]
    publishable: bool
    seeded: bool
    epsilon_spent: float
    delta_spent: float
    #: Each question, as `what`, `rho` and `delta`.
    ledger: list[dict[str, str | float]]
    shape: list[int]
    class_counts: list[int]
    notes: list[str]


def warp(images: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float32]:
    """Each image bent smoothly, by random moves of a grid of 4 × 4 points."""
    planes = torch.from_numpy(images).reshape(*images.shape[:3], -1).permute(0, 3, 1, 2)
    moves = torch.tensor(rng.normal(0, 2 * _WARP, (len(images), 2, 4, 4)), dtype=torch.float32)
    moves = interpolate(moves, images.shape[1:3], mode="bicubic", align_corners=True)
    still = affine_grid(torch.eye(2, 3)[None], [1, *planes.shape[1:]], align_corners=False)
    bent = grid_sample(planes, still + moves.permute(0, 2, 3, 1), "bicubic", "border", False)
    return bent.permute(0, 2, 3, 1).reshape(images.shape).numpy()


def decode(
    mixture: GaussianMixture, shape: tuple[int, ...], clusters: NDArray, rng: np.random.Generator
) -> NDArray[np.int16]:
    """A random image of each of the `clusters`, as places in `_LEVELS`."""
    codes = rng.standard_normal((len(clusters), mixture.decoders.shape[1]))
    for cluster in np.unique(clusters):
        codes[clusters == cluster] @= mixture.decoders[cluster]
    directions = mixture.directions.astype(np.float32)
    images = mixture.means[clusters].astype(np.float32) + codes.astype(np.float32) @ directions
    # Clipping pixels to 0..255 will move an image along the directions. Offset that beforehand.
    wanted = images @ directions.T
    for _ in range(_CLIPPING_PASSES):
        images += (wanted - images.clip(0, 255) @ directions.T) @ directions
    values = warp(images.reshape(-1, *shape), rng)
    return np.rint(values.clip(_LEVELS[0], _LEVELS[-1]) - _LEVELS[0]).astype(np.int16)


def tone_curve(places: NDArray, tones: NDArray) -> Images:
    """Histogram matching: a pixel value for each of `_LEVELS`, so that `places` has the `tones`.

    No value moves further than it is from black or white, or a small error in a share could
    throw specks of a flat background across an empty range.
    """
    shares = np.bincount(places.ravel(), minlength=len(_LEVELS)) / places.size
    ranks = (shares.cumsum() - shares / 2).clip(1e-9, 1 - 1e-9)
    ranges = tones.cumsum().searchsorted(ranks)
    values = _LEVELS.clip(0, 255)
    reach = np.minimum(values, 255 - values)
    matched = values.clip(TONES[ranges], TONES[ranges + 1] - 1)
    return matched.clip(values - reach, values + reach).astype(np.uint8)


@dataclass(frozen=True)
class ImageGenerator:
    """What `synthesize_images` returns. Drawing images reads no data and costs no privacy.

    `facts` says how it was made: `epsilon_spent`, `delta_spent`, the `ledger`, the images' `shape`,
    the noisy `class_counts`, and `notes` on a weak budget or what it could not resolve.
    `publishable` is true if no seed fixed the noise.
    """

    _mixture: GaussianMixture
    facts: ImageFacts

    def sample(
        self, n: int | None = None, *, rng: np.random.Generator | int | None = None
    ) -> tuple[Images, NDArray[np.int64]]:
        """`n` images and their labels. By default `n` is the noisy number of real images."""
        mixture = self._mixture
        shape = tuple(self.facts["shape"])
        n = round(mixture.sizes.sum()) if n is None else n
        require_count(n=n, least=0)
        chances = mixture.sizes / mixture.sizes.sum()
        evenly = chances.cumsum().searchsorted((np.arange(_TRIAL_IMAGES) + 0.5) / _TRIAL_IMAGES)
        trial = decode(mixture, shape, evenly, np.random.default_rng(0))  # the same in every call
        curve = tone_curve(trial, mixture.tones)
        rng = np.random.default_rng(rng)
        clusters = rng.choice(len(chances), n, p=chances)
        images = np.empty((n, *shape), np.uint8)
        for start in range(0, n, _BATCH):
            rows = slice(start, start + _BATCH)
            images[rows] = curve[decode(mixture, shape, clusters[rows], rng)]
        return images, mixture.owners[clusters]

    def save(self, folder: str | Path) -> None:
        """Write `images.safetensors` and then `images.json`, whose presence marks the end."""
        folder = Path(folder).expanduser()
        arrays = {name: np.ascontiguousarray(a) for name, a in self._mixture._asdict().items()}
        write_weights(folder / "images.safetensors", save(arrays), about="images.json", public=True)
        _FORMAT.write(folder / "images.json", {"facts": self.facts})

    @classmethod
    def load(cls, folder: str | Path) -> "ImageGenerator":
        """The generator that `save` wrote to `folder`."""
        folder = Path(folder).expanduser()
        content = _FORMAT.read(folder / "images.json")
        try:
            mixture = GaussianMixture(**load_file(folder / "images.safetensors"))
            facts = content["facts"] | {"publishable": content["facts"]["seeded"] is False}
            require_shape(tuple(facts["shape"]))
            clusters = {len(array) for array in mixture[:4]}
            if len(clusters) == 1 and all(np.isfinite(array).all() for array in mixture):
                generator = cls(mixture, facts)
                generator.sample(1)
                return generator
        except DAMAGE:
            pass
        raise InputError(f"The generator in {folder} is damaged, or was edited.")


def require_shape(shape: tuple[int, ...]) -> None:
    if len(shape) < 2 or shape[2:] not in [(), (3,)]:
        raise InputError(
            "images must have the shape (n, height, width) or (n, height, width, 3), "
            f"not ({', '.join(map(str, ['n', *shape]))})."
        )
    if not all(1 <= side <= 64 for side in shape[:2]):
        raise InputError(f"A side must have 1 to 64 pixels, and these are {shape[0]} × {shape[1]}.")
