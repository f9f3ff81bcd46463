"""The files that name their own columns: JSON Lines, Parquet and Stata."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lib.errors import InputError
from lib.runs.tables.names import has, listed
from lib.runs.tables.source import Batch, Opened, Source, batches
from lib.runs.tables.values import arrow_texts, column_texts

#: JSON Lines may have this many keys more than its fullest line. Past that, the keys are data.
_SPARE_KEYS = 200


def _objects(source: Source) -> Iterator[tuple[int, dict]]:
    for number, line in enumerate(source.lines(), start=1):
        if not line.strip():
            continue
        try:
            content = json.loads(line, parse_float=str, parse_int=str)  # as they are spelt
        except (ValueError, RecursionError):
            content = None
        if not isinstance(content, dict):
            raise InputError(
                f"{source.at(number)} is not one JSON object. Write one object on each line."
            )
        yield number, content


def _keys(source: Source) -> list[str]:
    """In the order of most lines, or else of the alphabet, and not of the first person's line."""
    orders = Counter(tuple(content) for _, content in _objects(source) if content)
    counts: Counter[str] = Counter()
    for order, count in orders.items():
        counts.update(dict.fromkeys(order, count))
    half = orders.total() / 2
    usual = [key for order, count in orders.items() if count > half for key in order]
    keys = usual + sorted(counts.keys() - set(usual))
    most = max(map(len, orders), default=0) + _SPARE_KEYS
    if len(keys) > most and not source.only_named:
        raise InputError(f"The lines of {source.name} have {len(keys):,} different keys.")
    rare = [key for key in keys if counts[key] <= half and not has(source.named, [key])]
    if rare and source.private:
        raise InputError(
            f"At most half of the lines of {source.name} have the keys {listed(rare)}, and a key "
            "is published as a column name. List each in the schema, to keep it or as kind: drop."
        )
    return [key for j, key in enumerate(keys) if j < most or has(source.named, [key])]


def read_json_lines(source: Source) -> Opened:
    keys = _keys(source)
    spell = source.spell
    rows = ((number, [spell(line.get(key)) for key in keys]) for number, line in _objects(source))
    return keys, batches(rows)


def _parquet_file(file: IO | Path, source: Source) -> tuple[list[str], Iterator[list[pa.Array]]]:
    """An index that pandas saved is a column too, unless it only numbers the rows."""
    import pandas.core.arrays.arrow.extension_types  # noqa: F401, so that Arrow knows periods

    schema = pq.read_schema(file)
    indices = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = [index for index in indices if isinstance(index, dict) and index["name"] is not None]
    ranges = [index for index in ranges if str(index["name"]) not in schema.names]
    kept = [
        j
        for j, field in enumerate(schema)
        if not (field.name.startswith("__index_level_") and pa.types.is_integer(field.type))
    ]
    texts = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]

    def spelt(values: pa.Array) -> pa.Array:
        if isinstance(values.type, pa.ExtensionType):
            return column_texts(values.to_pandas(), source.spell)
        if pa.types.is_dictionary(values.type):  # a few bytes can put a long text in every row
            lengths = pc.binary_length(arrow_texts(values.dictionary)).take(values.indices)
            source.require_room(text=pc.sum(lengths).as_py() or 0)
        return arrow_texts(values, source.spell)

    def parts() -> Iterator[list[pa.Array]]:
        table = pq.ParquetFile(file, read_dictionary=texts)
        source.require_room(table.metadata.num_rows, len(kept))
        done = 0
        for batch in table.iter_batches():
            places = pd.RangeIndex(done, done + len(batch))
            numbers = [pa.array(index["start"] + index["step"] * places) for index in ranges]
            yield [spelt(values) for values in (*map(batch.column, kept), *numbers)]
            done += len(batch)

    return [schema.names[j] for j in kept] + [str(index["name"]) for index in ranges], parts()


def _parquet_part(file: Path, source: Source) -> tuple[list[str], Iterator[list[pa.Array]]]:
    """One file of a folder. A subfolder such as `year=2024` stands for a column."""
    names, parts = _parquet_file(file, source)
    pairs = [part.split("=", 1) for part in file.relative_to(source.path).parts[:-1] if "=" in part]
    shared = {
        unquote(name): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
        if unquote(name) not in names
    }
    cells = [pa.scalar(value, pa.large_string()) for value in shared.values()]
    return [*names, *shared], ([*p, *(pa.repeat(cell, len(p[0])) for cell in cells)] for p in parts)


def _numbered(parts: Iterator[list[pa.Array]]) -> Iterator[Batch]:
    done = 0
    for columns in filter(None, parts):
        yield range(done + 1, done + len(columns[0]) + 1), columns
        done += len(columns[0])


def read_parquet(source: Source, file: IO) -> Opened:
    names, parts = _parquet_file(file, source)
    return names, _numbered(parts)


def read_parquet_folder(source: Source) -> Opened:
    if (source.path / "_delta_log").exists():
        raise InputError(f"{source.name} is a Delta table, which keeps deleted rows. Export it.")
    files = source.files()
    others = [file.name for file in files if file.suffix.lower() not in (".parquet", ".pq", "")]
    if others:
        raise InputError(f"A folder must hold only Parquet files. {source.name}: {listed(others)}.")
    if not files:
        raise InputError(f"The folder {source.path} holds no Parquet file.")
    opened = [_parquet_part(file, source) for file in files]
    names = opened[0][0]
    for file, (own, _) in zip(files, opened, strict=True):
        if own != names:
            raise InputError(
                f"The files of {source.name} must have the same columns. {files[0].name} has "
                f"{listed(names)}, and {file.name} has {listed(own)}."
            )
    return names, _numbered(chain.from_iterable(parts for _, parts in opened))


def read_stata(source: Source, file: IO) -> Opened:
    """Codes are read as their labels."""
    source.require_room(text=source.path.stat().st_size)
    # pandas' own conversion fails for all rows if two codes that occur share a label.
    with pd.read_stata(file, convert_categoricals=False, iterator=True) as reader:
        table = reader.read()
        labels = [reader.value_labels().get(name, {}) for name in reader._lbllist]
    columns = []
    for (_, codes), own in zip(table.items(), labels, strict=True):
        words = column_texts(codes.map(own))
        columns.append(pc.if_else(pc.equal(words, ""), column_texts(codes, source.spell), words))
    return list(table), _numbered(iter([columns]))
