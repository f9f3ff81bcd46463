"""Dask clusters on loopback, started here."""

import json
import logging
import os
from pathlib import Path

import pandas as pd
import pytest
from distributed import LocalCluster

from dpbook.workers import in_order, require_cluster
from lib.errors import InputError
from tests.jobs.text import runs

# The lock cannot be pickled. The first worker to meet the word "boom" is killed, once.
MODEL = """
import os, signal, threading
from pathlib import Path

lock, home, fuse = threading.Lock(), {home}, Path({fuse!r})

def predict(texts):
    if os.getpid() != home and "boom" in texts[0] and fuse.exists():
        fuse.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return [[0.2 + text.count("fine"), 0.3 + 1.1 * text.count("good")] for text in texts]
"""


@pytest.fixture
def fuse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(MODEL.format(home=os.getpid(), fuse=str(tmp_path / "fuse")))
    Path("table.json").write_text(json.dumps({"good": ["fine"]}))
    texts = ["good " * (1 + i % 9) + "fine " * (i % 4) + "boom" * (i == 20) for i in range(40)]
    pd.DataFrame({"text": texts, "label": [1, 1, 0, 1] * 10}).to_csv("data.csv")
    (tmp_path / "fuse").touch()
    return tmp_path / "fuse"


def rows(name, **given):
    usual = {"data": "data.csv", "model": "model.py:predict", "synonyms": "table.json"}
    usual |= {"method": "exponential"} if name == "certify" else {}
    runs.run(name, **usual | {"epsilon": 0.7} | given)
    return Path(given["out_dir"], "rows.csv").read_text()


def test_local_workers_give_the_rows_of_one_process_though_one_is_killed(fuse):
    alone = rows("certify", out_dir="a")
    assert fuse.exists() and len({line.split(",")[3] for line in alone.splitlines()}) > 3
    assert rows("certify", out_dir="b", workers=2) == alone
    assert not fuse.exists()


def test_an_existing_cluster_resumes_a_run_and_is_left_as_it_was(fuse):
    fuse.unlink()
    given = {"attack": "genetic", "population": 4, "generations": 2, "out_dir": "a"}
    alone = rows("attack", **given)
    lines = Path("a/rows.jsonl").read_text()
    Path("a/rows.jsonl").write_text(lines[: len(lines) // 3])
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    loopback |= {"scheduler_kwargs": {"dashboard": False}, "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=1, threads_per_worker=2, **loopback) as cluster:
        assert rows("attack", scheduler=cluster.scheduler_address, **given) == alone
        assert cluster.scheduler.n_tasks > 20 and len(cluster.scheduler.workers) == 1
        assert not any("dpbook" in name for name in cluster.scheduler.worker_plugins)


def test_refusals():
    with pytest.raises(InputError, match="not both"):
        require_cluster(2, "tcp://127.0.0.1:1")
    with pytest.raises(InputError, match="limit"):
        require_cluster(10**6, None)
    with pytest.raises(InputError, match="Cannot reach the scheduler"):
        next(in_order(str, [1], workers=1, scheduler="no-such-protocol://"))
