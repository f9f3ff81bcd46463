"""From a reader's own `.npz` file to a folder that may be published."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from lib.errors import InputError
from lib.synth.images.pipeline import synthesize_images

# A tiny budget can give any noisy count, so the number of images that are written has limits.
_FEWEST_IMAGES, _MOST_IMAGES, _MOST_BYTES = 100, 10**6, 2**31


def read_images(path: Path) -> tuple[NDArray, NDArray]:
    """The arrays `images` and `labels` of an `.npz` file. Nothing is unpickled."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            return arrays["images"], arrays["labels"]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} must hold two arrays of numbers, as written by "
            "numpy.savez(path, images=images, labels=labels)."
        ) from None


def contact_sheet(images: NDArray, labels: NDArray) -> PIL.Image.Image:
    """Up to 12 images of each class, with a row for each of the first 30 classes drawn."""
    classes = np.unique(labels)[:30]
    tiles = np.zeros((len(classes), 12, *images.shape[1:]), np.uint8)
    for row, label in zip(tiles, classes, strict=True):
        own = np.flatnonzero(labels == label)[:12]
        row[: len(own)] = images[own]
    return PIL.Image.fromarray(np.vstack([np.hstack(row) for row in tiles]))


def release_images(data: str, out_dir: str, *, n_classes: int, epsilon: float, delta: float) -> str:
    """Write a private copy of `data`, with unseeded noise, and say in plain text what it is."""
    folder = Path(out_dir).expanduser()
    if (folder / "generator" / "images.json").exists():
        raise InputError(
            f"{folder} already holds a generator. Draw more from it with ImageGenerator.load, at "
            "no cost. A new run needs another out_dir, and spends the budget again."
        )
    images, labels = read_images(Path(data).expanduser())
    generator = synthesize_images(images, labels, n_classes=n_classes, epsilon=epsilon, delta=delta)
    most = min(_MOST_IMAGES, _MOST_BYTES // int(np.prod(images.shape[1:])))
    n = int(np.clip(sum(generator.facts["class_counts"]), _FEWEST_IMAGES, most))
    drawn, classes = generator.sample(n)
    try:
        generator.save(folder / "generator")
        np.savez_compressed(folder / "synthetic.npz", images=drawn, labels=classes)
        contact_sheet(drawn, classes).save(folder / "samples.png")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    return "\n".join(
        [
            *(f"Warning: {note}" for note in generator.facts["notes"]),
            f"Wrote {len(drawn):,} images to {folder / 'synthetic.npz'}, with samples.png and "
            "generator/ beside it.",
            f"All three are ({epsilon:g}, {delta:g})-DP for adding or removing one image and its "
            "label. A person with several images is less protected, and runs add up.",
            "Nothing has measured whether the copy is useful. Look at samples.png first.",
        ]
    )
