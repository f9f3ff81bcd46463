"""Where the book's own files are: inside the package once it is installed, and else beside it."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_INSTALLED = (_PACKAGE / "results").is_dir()

NOTEBOOKS = _PACKAGE / "pages" if _INSTALLED else _PACKAGE.parent / "notebooks"
RESULTS = _PACKAGE / "results" if _INSTALLED else _PACKAGE.parent / "book" / "results"
