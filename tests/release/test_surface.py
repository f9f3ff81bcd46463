"""A program written against a release must keep working."""

import json
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from lib.runs.command import main
from tests.release import surface

PINS = sorted(Path(__file__).parent.glob("*.json"))
#: The text jobs fill these in themselves, so that they can tell which ones a user gave.
NOW_UNSET = """
jobs/certify:method jobs/certify:max_swaps jobs/certify:synonyms jobs/certify:max_class_size
jobs/certify:estimator jobs/certify:n_samples jobs/certify:alpha
jobs/attack:attack jobs/attack:defence jobs/attack:max_swaps jobs/attack:synonyms
jobs/attack:max_class_size jobs/attack:estimator jobs/attack:n_samples jobs/attack:alpha
jobs/attack:min_similarity jobs/attack:population jobs/attack:generations
"""


@pytest.fixture(params=PINS, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_bytes())


def takes_the_same_calls(old, new):
    """Old arguments keep their names, places and defaults. A new one has a default."""
    now = {name: (place, kind, default) for place, (name, kind, default) in enumerate(new)}
    for place, (name, kind, default) in enumerate(old):
        if name not in now:
            return False
        new_place, new_kind, new_default = now.pop(name)
        if kind == "KEYWORD_ONLY":
            reachable = new_kind in (kind, "POSITIONAL_OR_KEYWORD")
        else:
            reachable = new_kind == kind and (new_place == place or kind == "VAR_KEYWORD")
        if not reachable or default not in (None, new_default):
            return False
    return all(default is not None or kind.startswith("VAR") for _, kind, default in now.values())


@pytest.mark.parametrize(
    ("new", "kept"),
    [
        (lambda a, b=1, *, c=2: 0, True),
        (lambda a, b=1, d=0, *, e=0, c=2: 0, True),
        (lambda a, d=0, b=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, b=1, *, c=3: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
        (lambda z, b=1, *, c=2: 0, False),
    ],
)
def test_each_kind_of_break_is_noticed(new, kept):
    old = surface.arguments(lambda a, b=1, *, c=2: 0)
    assert takes_the_same_calls(old, surface.arguments(new)) == kept


def test_every_name_is_there_and_takes_the_same_calls(released):
    now, then = surface.names(), released["names"]
    assert not then.keys() - now.keys()
    assert not [
        name for name in then if not takes_the_same_calls(then[name] or [], now[name] or [])
    ]


def test_every_notebook_keeps_its_parameters_defaults_and_choices(released):
    now, then = surface.notebooks(), released["notebooks"]
    assert not then.keys() - now.keys()
    changed = {name for name in then if now[name][0] != then[name][0]}
    assert changed <= set(NOW_UNSET.split())
    assert not [name for name in then if not set(then[name][1]) <= set(now[name][1])]


def test_the_command_keeps_its_flags(released):
    assert set(released["flags"]) <= set(surface.flags())
    assert entry_points(group="console_scripts")["dpbook"].load() is main
