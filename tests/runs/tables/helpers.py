from pathlib import Path

from lib.runs.tables.labelled import read_labelled
from lib.runs.tables.reader import read_file
from lib.runs.tables.source import Source


def read_texts(path, columns=("text", "label"), **options):
    return read_labelled(Source(path=Path(path), named=columns, **options))


def read_private(path, **options):
    return read_file(Source(path=Path(path), private=True, **options))


def saved(folder, content, name="a.csv"):
    (path := folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
