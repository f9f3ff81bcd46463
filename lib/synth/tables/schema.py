"""A table's schema, and its file: what is public about each column, and what no row may hold."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from lib.errors import InputError
from lib.runs.files import read_yaml
from lib.runs.tables.names import columns_like, name_key
from lib.runs.tables.values import cell_text
from lib.synth.tables.column import Column, Rule

FORMAT = "dpbook-schema"
MAX_RULES = 1000
_RULES = ("never", "exactly_one")  # the keys that stand beside `columns`

Schema = dict[str, Column]


class _Loader(yaml.SafeLoader):
    """Keeps `no`, `00501` and `1.50` as they are spelt. Only an empty entry is null."""

    yaml_implicit_resolvers = {"": [("tag:yaml.org,2002:null", re.compile("^$"))]}  # noqa: RUF012


def read_schema(source: Mapping | str | Path | None) -> Schema:
    """The columns of `{"columns": {name: facts}}`, or of a YAML file of that form."""
    if source is None:
        return {}
    content: object = source
    if not isinstance(source, Mapping):
        content = read_yaml(Path(source).expanduser(), _Loader)
    if isinstance(content, Mapping) and set(_RULES) & set(content):
        content = {"columns": {}, **content}
    if not isinstance(content, Mapping) or not isinstance(content.get("columns"), Mapping):
        raise InputError("A schema looks like columns: {age: {kind: integer, min: 17, max: 90}}.")
    if unknown := set(content) - {"columns", *_RULES, "format", "format_version"}:
        raise InputError(f"The schema has {unknown.pop()!r} beside columns. Is it indented?")
    if (version := str(content.get("format_version", 1))) not in ("1", "2", "3"):
        raise InputError(f"The schema has format version {version}; this release reads 1 to 3.")
    schema = {}
    for name, facts in content["columns"].items():
        if isinstance(facts, Mapping):
            facts = {key: fact for key, fact in facts.items() if fact not in ("null", "~")}
            if key := next((key for key in _RULES if key in facts), None):
                raise InputError(f"The schema has {key} inside {name!r}. Put it beside columns.")
            if isinstance(facts.get("relative_to"), str):
                facts["relative_to"] = [facts["relative_to"]]
        try:
            schema[str(name)] = Column.model_validate({} if facts is None else facts)
        except ValidationError as error:
            first = error.errors()[0]
            reason = ": ".join([*map(str, first["loc"][:1]), first["msg"]])
            reason = reason.replace("Value error, ", "").replace(" or instance of Column", "")
            raise InputError(f"The schema's column {name!r} is wrong: {reason}.") from None
    rules = content.get("never") or []
    if not isinstance(rules, list) or len(rules) > MAX_RULES:
        raise InputError(f"The schema's never must be a list of at most {MAX_RULES:,} rules.")
    for rule in map(_rule, rules):
        column = _entry(schema, next(iter(rule)))
        column.never = [*(column.never or []), rule]
    for group in _groups(content.get("exactly_one") or []):
        _entry(schema, group[0]).exactly_one = group
    return schema


def _entry(schema: Schema, name: str) -> Column:
    return schema.setdefault([*columns_like(list(schema), name), name][0], Column())


def _groups(groups: object) -> list[list[str]]:
    """The groups of `exactly_one`."""
    if not isinstance(groups, list) or not all(isinstance(g, list) and g[1:] for g in groups):
        raise InputError("The schema's exactly_one looks like [[plan_a, plan_b], [male, female]].")
    keys = [name_key(str(name)) for group in groups for name in group]
    if len(set(keys)) < len(keys):
        raise InputError("The schema's exactly_one names a column twice.")
    return [list(map(str, group)) for group in groups]


def _rule(rule: object) -> Rule:
    """One rule of `never`, with each condition as a list of texts, or as a `min` and a `max`."""
    example = "A rule of never looks like {age: {max: 15}, status: [married, widowed]}."
    if not isinstance(rule, Mapping) or not rule:
        raise InputError(example)
    conditions: Rule = {}
    for name, condition in rule.items():
        if ranged := isinstance(condition, Mapping):
            parts = list(condition.values()) if set(condition) <= {"min", "max"} else []
        else:
            parts = condition if isinstance(condition, list) else [condition]
        if not parts or any(isinstance(part, list | Mapping) for part in parts):
            raise InputError(example)
        texts = [cell_text(part).strip() for part in parts]
        conditions[str(name)] = dict(zip(condition, texts, strict=True)) if ranged else texts
    return conditions


def version(schema: Schema) -> int:
    """The least format version that can hold `schema`, so that old releases read what they can."""
    kept = [column for column in schema.values() if column.kind != "drop"]
    if any(c.multiple_of or c.exactly_one or c.clock or c.other is not None for c in kept):
        return 3
    newer = (
        c.relative_to or c.hours or c.weekdays or c.never or (c.kind == "integer" and c.decimals)
        for c in kept
    )
    return 2 if any(newer) else 1


def plain_schema(schema: Schema) -> dict[str, Any]:
    """What `read_schema` reads, in strings, numbers and lists."""
    columns = {}
    rules = []
    groups = []
    for name, column in schema.items():
        facts = column.model_dump(
            by_alias=True, exclude_none=True, include={"kind"} if column.kind == "drop" else None
        )
        rules += facts.pop("never", [])
        if "exactly_one" in facts:
            groups.append(facts.pop("exactly_one"))
        if facts.get("step", 0.5).is_integer():
            facts["step"] = int(facts["step"])
        if "values" in facts:
            facts["values"] = [
                value if type(value) in (int, bool) else text
                for value, text in zip(facts["values"], column.texts, strict=True)
            ]
        for key in {"min", "max", "bins"} & set(facts):
            ends = [column.number(end) for end in (facts[key] if key == "bins" else [facts[key]])]
            written = [column.end(end) if column.dated or end.is_integer() else end for end in ends]
            facts[key] = written if key == "bins" else written[0]
        columns[name] = facts
    plain = {"format": FORMAT, "format_version": version(schema), "columns": columns}
    return plain | {key: of for key, of in zip(_RULES, (rules, groups), strict=True) if of}
