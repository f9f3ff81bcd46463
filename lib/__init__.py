"""The library under *Indistinguishable*. Its public names are on the book's library page."""

import warnings

# Some dependencies import tqdm.auto, which warns in a notebook that has no widgets. We use none.
warnings.filterwarnings("ignore", "IProgress not found")
