"""A cached result is reused only while the code behind it is the same."""

import shutil
import sys
from functools import partial
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from dpbook.chapters.intervals import mean_interval
from lib.runs import cache
from lib.runs.cache import cached_folder, digest, source_hash
from lib.text.words import fold

HELPER = "SCALE = 1\ndef helper(): return 2 * SCALE"
COMPUTE = """
import pandas as pd
from lib.runs.cache import cached_frame
def compute():
    calls.append(1)
    return pd.DataFrame({"x": [helper() + 10]})
found = cached_frame("f", 0, compute)["x"][0]
"""
NOISE = """
from lib.text import MaskNoise, train_classifier
class Mine(MaskNoise):
    def sample(self, text, n, rng):
        calls.append(1)
        return super().sample(text, n, rng)
"""
TRAIN = """
noise = {}(mask_rate=0.5)
found = train_classifier(["a", "b"], [0, 1], kind="bow", noise=noise, noisy_epochs=1)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DPBOOK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Runs cells in a fresh IPython, and gives what they `found` and whether they computed it."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it

    def run(*cells):
        config = Config(HistoryManager={"enabled": False})
        shell = InteractiveShell(config=config, ipython_dir=str(tmp_path))
        shell.user_ns["calls"] = calls = []
        for cell in cells:
            calls.clear()
            shell.run_cell(cell, store_history=True).raise_error()
        return shell.user_ns["found"], bool(calls)

    return run


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Appends a line to a file in a copy of the two packages, which the hash then reads."""
    skipped = shutil.ignore_patterns("embedded", "__pycache__")
    for package in ("lib", "dpbook"):
        shutil.copytree(cache._ROOT / package, tmp_path / package, ignore=skipped)
    monkeypatch.setattr(cache, "_ROOT", tmp_path)

    def append(name):
        with (tmp_path / name).open("a") as file:
            print("CHANGED = 1", file=file)
        cache._package_hash.cache_clear()

    yield append
    cache._package_hash.cache_clear()


def test_a_notebook_that_is_run_again_reuses_its_results(notebook):
    assert notebook(HELPER, COMPUTE) == (12, True)
    assert notebook(HELPER, COMPUTE) == (12, False)
    assert notebook(HELPER, COMPUTE, COMPUTE) == (12, False)


def test_an_edit_to_the_cell_or_to_a_helper_is_seen(notebook):
    edited = HELPER.replace("= 1", "= 3")
    assert notebook(HELPER, COMPUTE)[0] == 12
    assert notebook(HELPER, COMPUTE.replace("10", "20"))[0] == 22
    assert notebook(edited, COMPUTE)[0] == 16
    assert notebook(HELPER, COMPUTE, edited, COMPUTE)[0] == 16
    assert notebook(HELPER, COMPUTE, edited, COMPUTE, HELPER, COMPUTE)[0] == 12


def test_notebooks_share_a_model_unless_its_noise_is_their_own(notebook, folder):
    notebook(NOISE, TRAIN.format("MaskNoise"))
    stored = set(folder.iterdir())
    notebook(HELPER, NOISE, TRAIN.format("MaskNoise"))
    assert set(folder.iterdir()) == stored
    noises = NOISE, NOISE, NOISE.replace("append(1)", "append(2)")
    assert [notebook(noise, TRAIN.format("Mine"))[1] for noise in noises] == [True, False, True]


@pytest.mark.parametrize(
    ("file", "changed"),
    [("lib/dp/checks.py", [True, True, True]), ("dpbook/chapters/display.py", [False, True, True])],
)
def test_an_edit_to_a_package_is_seen_by_all_that_can_call_it(edit, file, changed):
    functions = partial(fold), mean_interval, lambda: None
    before = list(map(source_hash, functions))
    edit(file)
    assert [source_hash(f) != old for f, old in zip(functions, before, strict=True)] == changed


def test_the_cache_builds_again_when_the_code_changes(edit):
    first, again = (cached_folder("f", 1, Path.exists) for _ in range(2))
    edit("lib/text/words.py")
    assert first == again != cached_folder("f", 1, Path.exists)


def test_code_whose_source_cannot_be_read_is_trusted_in_its_own_process_only(monkeypatch):
    typed = eval("lambda: 1", {"__name__": "prompt"})
    before = source_hash(typed)
    monkeypatch.setattr(cache, "_THIS_PROCESS", "another")
    assert source_hash(typed) != before


def test_code_itself_cannot_be_part_of_a_key():
    for thing in (cache, source_hash):
        with pytest.raises(TypeError, match="cannot be part of a key"):
            digest(thing)


def test_a_folder_that_our_code_did_not_compute_outlives_a_change_of_source(monkeypatch):
    def folders():
        return [cached_folder("f", 0, print, by_source=flag) for flag in (True, False)]

    before = folders()
    monkeypatch.setattr(cache, "source_hash", lambda code: "changed")
    assert [old == new for old, new in zip(before, folders(), strict=True)] == [False, True]
