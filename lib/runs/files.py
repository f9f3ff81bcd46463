"""Reading and writing JSON and YAML, and writing any file whole or not at all."""

import json
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from lib.errors import InputError

MAX_YAML = 5_000_000


def write_bytes(path: Path, content: bytes, *, public: bool = False) -> None:
    """Write the whole of `content` or, if killed, leave the old file.

    Only its owner may read it, unless it is `public`: most files hold someone's real values.
    """
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    partial.touch(0o666 if public else 0o600)
    partial.write_bytes(content)
    partial.replace(path)


def write_text(path: Path, text: str, *, public: bool = False) -> None:
    write_bytes(path, text.encode(), public=public)


def write_json(
    path: Path, content: object, *, indent: int | None = 1, public: bool = False
) -> None:
    text = json.dumps(content, indent=indent, ensure_ascii=False, allow_nan=False)
    write_text(path, text + "\n", public=public)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply.") from None


def _written_out(node: yaml.Node, sizes: dict[yaml.Node, int]) -> int:
    """About how many characters `node` would have with each alias written out."""
    if isinstance(node, yaml.ScalarNode):
        return 1 + len(node.value)
    if node not in sizes:
        parts = (
            chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        )
        sizes[node] = 1 + sum(_written_out(part, sizes) for part in parts)
    return sizes[node]


def read_yaml(path: Path, loader: type[yaml.SafeLoader] = yaml.SafeLoader) -> Any:
    too_long = f"{path} is over the limit of {MAX_YAML // 10**6} MB, with any aliases written out."
    try:
        if path.stat().st_size > MAX_YAML:
            raise InputError(too_long)
        with path.open("rb") as file:
            parser = loader(file)
            node = parser.get_single_node()
        if node and _written_out(node, {}) > MAX_YAML:
            raise InputError(too_long)
        return node and parser.construct_document(node)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply.") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # as in 2024-13-01
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
