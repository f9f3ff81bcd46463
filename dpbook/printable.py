"""Other people's text, made safe to show in a terminal, a report or a spreadsheet."""

import re

_CONTROL = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f"  # all but tab, line feed and carriage return
    r"\u202a-\u202e\u2066-\u2069"  # these reorder the text after them
    r"\ud800-\udfff]"  # half a character, which UTF-8 cannot hold
)


def printable(text: str) -> str:
    r"""`text` with each control character spelt out, as JSON would. Tabs and line breaks stay.

    >>> print(printable("a\x1b[2Jb\x00"))
    a\u001b[2Jb\u0000
    """
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def spreadsheet_safe(value: object) -> object:
    """Text made `printable`, with an apostrophe before it if a spreadsheet would run it.

    >>> spreadsheet_safe("=SUM(A1:A9)"), spreadsheet_safe("-1")
    ("'=SUM(A1:A9)", '-1')
    """
    if not isinstance(value, str):
        return value
    text = printable(value)
    is_number = re.fullmatch(r"[-+]\d+(\.\d+)?", text)
    return f"'{text}" if re.match(r"[\t\r]|\s*[-=+@]", text) and not is_number else text
