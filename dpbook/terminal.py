"""The command's output: free of control characters, and spelt in what its stream can encode."""

import codecs
import re
import unicodedata
from typing import Any, TextIO

from dpbook.printable import printable

_SIGNS = {"≤": "<=", "≥": ">=", "≈": "~", "−": "-", "×": "x", "±": "+/-", "’": "'", "⁻": "^-"}
#: Colours and cursor moves, as a model's own log or progress bar prints them.
_STYLES = re.compile(r"\x1b\[[\d;]*[mAK]")


def _in_ascii(character: str) -> str:
    name = unicodedata.name(character, "")
    if name.startswith("GREEK SMALL LETTER"):
        return name.split()[3].lower()
    if "\u2580" <= character <= "\u259f":  # the blocks of a progress bar
        return "#"
    if (digit := unicodedata.digit(character, None)) is not None:
        return str(digit)
    return _SIGNS.get(character) or ascii(character)[1:-1]


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(map(_in_ascii, error.object[error.start : error.end])), error.end


codecs.register_error("dpbook.spell_out", _spell_out)


class Terminal:
    """A stream that no text can stop or take over. With `progress`, a line may be redrawn."""

    def __init__(self, stream: TextIO, *, progress: bool = False) -> None:
        self._stream = stream
        self._progress = progress

    def write(self, text: str) -> int:
        shown = printable(_STYLES.sub("", text))
        if not self._progress:
            shown = re.sub(r"\r\n?", "\n", shown)
        encoding = self._stream.encoding or "utf-8"
        self._stream.write(shown.encode(encoding, "dpbook.spell_out").decode(encoding))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
