import numpy as np
import pandas as pd
import pytest

from dpbook.chapters import results
from lib.runs.cache import cached_folder, cached_frame, digest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DPBOOK_CACHE", str(tmp_path))


def test_a_key_sees_every_entry():
    many = np.zeros(5000)
    other = many.copy()
    other[2500] = 1
    keys = [many, other, many.reshape(50, 100), pd.DataFrame(many), pd.DataFrame(other)]
    assert len({*map(digest, keys)}) == 5


def test_a_frame_is_computed_once_a_key():
    frames = iter([pd.DataFrame({"x": [1]}), pd.DataFrame({"x": [2]})])
    assert [cached_frame("f", key, frames.__next__)["x"][0] for key in "aaba"] == [1, 1, 2, 1]


def test_a_failed_build_leaves_nothing():
    def fail(folder):
        (folder / "half").touch()
        raise RuntimeError

    with pytest.raises(RuntimeError):
        cached_folder("f", 1, fail)
    folder = cached_folder("f", 1, lambda folder: (folder / "whole").touch())
    assert [file.name for file in folder.iterdir()] == ["whole"]


def test_a_result_keeps_how_it_was_made(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "RESULTS", tmp_path)
    table = pd.DataFrame({"accuracy": [0.5]})
    results.write_result(
        "r", table, parameters={"profile": "paper", "seed": 3}, data={"test": table}
    )
    found = results.read_result("r")
    assert found.equals(table)
    assert found.attrs["parameters"]["seed"] == 3
    assert found.attrs["data"] == {"test": {"rows": 1, "hash": digest(table)}}
    assert "cores" in results.result_caption(found)
