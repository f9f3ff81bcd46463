"""The library under *Indistinguishable*. Its public names are on the book's library page."""

import warnings

# pooch imports tqdm.auto, which in a notebook complains that widgets are missing. We use none.
warnings.filterwarnings("ignore", "IProgress not found")
