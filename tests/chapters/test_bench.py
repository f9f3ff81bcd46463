"""The leaderboard's counting, on a defence whose every answer is scripted."""

import pandas as pd
import pytest

from dpbook.chapters import bench
from dpbook.chapters.bench import Bench, Sizes, by_block
from dpbook.chapters.contenders import Contender
from lib.text import SynonymTable


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DPBOOK_CACHE", str(tmp_path))


def test_a_stopped_run_loses_one_block_at_most(monkeypatch):
    monkeypatch.setattr(bench, "BLOCK", 2)
    texts = pd.DataFrame({"text": list("abcde"), "label": 0}, index=[7, 3, 9, 1, 5])
    seen, stop_at = [], {"d"}

    def each(row, text, label):
        if text in stop_at:
            raise KeyboardInterrupt
        seen.append(text)
        return [{"upper": text.upper()}]

    with pytest.raises(KeyboardInterrupt):
        by_block("test", 0, texts, each)
    stop_at.clear()
    found = by_block("test", 0, texts, each)
    assert found["upper"].to_dict() == {7: "A", 3: "B", 9: "C", 1: "D", 5: "E"}
    assert "".join(seen) == "abccde"
    by_block("test", 1, texts[:1], each)
    assert seen[-1] == "a"


def test_a_line_counts_what_happened(monkeypatch):
    # A text spells the clean answer, whether the rule passes, and each search's answer.
    scripts = ["1y11", "1y-0", "1y-1", "1n01", "0y11", "-n11", "1y00", "1n11"]
    made = Bench.__new__(Bench)
    made.data, made.seed, made.sizes = "scripted", 0, Sizes(1, 99, 8, 6)
    made.test = pd.DataFrame({"text": scripts, "label": 1}, index=range(8, 0, -1))

    def predict(text, rng):
        return None if text[0] == "-" else int(text[0])

    contender = Contender(
        predict,
        [lambda text, label: text[2], lambda text, label: text[3]],
        "key",
        lambda text, rng: (predict(text, rng), text[1] == "y"),
    )
    monkeypatch.setattr(made, "contender", lambda *_, **__: contender)
    monkeypatch.setattr(bench, "named_table", lambda _: SynonymTable({}))
    line = made.score("scripted", "none")
    assert [line[name] for name in ("n", "clean", "passed")] == [8, 6, 4]
    there = ("n", "clean", "passed", "attacked", "abstained", "broken")
    assert [line[f"{name}_there"] for name in there] == [6, 4, 3, 1, 1, 1]
