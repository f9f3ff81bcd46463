import io
import json
import os
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from dpbook.command import main

DPBOOK = str(Path(sys.executable).with_name("dpbook"))
MODEL = """
import os, time

def predict(texts):
    if os.environ.get("STALL") and "row 15" in texts[0]:
        time.sleep(120)
    return [[text.count("fine"), text.count("good") + 0.5] for text in texts]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_list_and_help(capsys):
    assert main(["list"]) == main(["help", "certify"]) == 0
    shown = capsys.readouterr().out
    assert "jobs/certify" in shown
    assert "batch_size = 128" in shown
    assert "mask: random masking, in front of any model: certifies swaps to any words" in shown


def write_job(source, monkeypatch):
    cells = [new_markdown_cell("# Job"), new_code_cell("seed: int = 0"), new_code_cell(source)]
    cells[1].metadata.tags = ["parameters"]
    kernel = {"name": "python3", "display_name": "Python", "language": "python"}
    Path("jobs").mkdir()
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), "jobs/job.ipynb")
    monkeypatch.setattr("dpbook.notebooks.NOTEBOOKS", Path())


@pytest.mark.parametrize(
    ("source", "status", "said"),
    [
        ("with open('/dev/full', 'w') as file: file.write('x')", 2, "No space left"),
        ("from dpbook.jobs import BelowFloor; raise BelowFloor('too low')", 3, "too low"),
        ("bytearray(2**60)", 2, "out of memory"),
        ("import numpy; numpy.empty(2**57)", 2, "out of memory"),
        ("import pyarrow; pyarrow.allocate_buffer(2**60)", 2, "out of memory"),
        ("import torch; torch.empty(2**58)", 2, "out of memory"),
        ("import mmap; mmap.mmap(-1, 2**60)", 2, "out of memory"),
        ("raise ImportError('a.so: failed to map segment from shared object')", 2, "out of memory"),
        ("import os; os.kill(os.getpid(), 9)", 2, "killed or crashed, most likely for lack of"),
    ],
)
def test_a_shortage_or_a_missed_floor_is_one_line(source, status, said, monkeypatch, capfd, caplog):
    write_job(source, monkeypatch)
    assert main(["run", "job"]) == status
    error = capfd.readouterr().err
    assert len(error.splitlines()) == 1, error
    assert said in error and not caplog.records


def test_the_kernel_ends_in_order_and_keeps_its_own_noise_to_itself(monkeypatch, capfd):
    source = (
        "import atexit, logging, pathlib\n"
        "atexit.register(pathlib.Path('ended').touch)\n"
        "atexit.register(logging.getLogger('tornado.general').error, 'a socket is closed')"
    )
    write_job(source, monkeypatch)
    assert main(["run", "job"]) == 0
    assert capfd.readouterr().err == "" and Path("ended").exists()


def test_any_text_can_be_printed_to_any_stream(monkeypatch):
    text = "ε ≤ 1, δ = 10⁻⁹, é 好 \x1b[31mred\x1b[0m \x1b]0;title\x07\rover"
    source = f"from lib.errors import InputError\nprint({text!r})\nraise InputError('ε \\x9b█')"
    write_job(source, monkeypatch)
    out, err = (io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err):
        assert main(["run", "job"]) == 2
    assert out.buffer.getvalue().decode("cp1252").splitlines() == [
        r"epsilon <= 1, delta = 10^-9, é \u597d red \u001b]0;title\u0007",
        "over",
    ]
    assert err.buffer.getvalue().strip() == rb"dpbook: epsilon \u009b#"


def test_a_model_may_call_asyncio_run_under_the_kernel():
    Path("data.csv").write_text("text,label\ngood film,1\nbad film,0")
    Path("table.json").write_text(json.dumps({"good": ["fine"]}))
    Path("model.py").write_text(
        "import asyncio\n"
        "WORD = asyncio.run(asyncio.sleep(0.001, 'bad'))\n"
        "def f(texts): return asyncio.run(asyncio.sleep(0.001, [WORD not in t for t in texts]))"
    )
    given = {"data": "data.csv", "model": "model.py:f", "synonyms": "table.json", "out_dir": "out"}
    Path("run.yml").write_text(json.dumps(given | {"method": "exponential", "max_swaps": 1}))
    assert main(["run", "certify", "-f", "run.yml"]) == 0
    assert json.loads(Path("out/summary.json").read_bytes())["certified_accuracy"] == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "certfy"], "no notebook 'certfy'"),
        (["run", "certify", "-p", "epsilom", "1"], "Did you mean 'epsilon'"),
        (["run", "certify", "-p", "limit", "0"], "limit cannot be '0'"),
        (["run", "certify", "-f", "nope.yml"], "Cannot read nope.yml"),
        (["run", "certify", "-p", "data", "nope.csv"], "no file nope.csv"),
    ],
)
def test_a_mistake_is_one_line(arguments, cause):
    ended = subprocess.run([DPBOOK, *arguments], capture_output=True, text=True)
    assert ended.returncode == 2
    lines = ended.stderr.splitlines()
    assert len(lines) == 1, lines
    assert cause in lines[0]


def test_a_killed_run_resumes_to_the_same_rows():
    rows = [f"row {i} {'good ' * (i % 6)},{i % 2}" for i in range(20)]
    Path("data.csv").write_text("\n".join(["text,label", *rows]))
    Path("table.json").write_text(json.dumps({"good": ["fine"]}))
    Path("model.py").write_text(MODEL)
    Path("lib.py").write_text("raise RuntimeError('a module of the user')")
    Path("run.yml").write_text(
        "data: data.csv\nmodel: model.py:predict\nsynonyms: table.json\nalpha: 1e-2\n"
        "method: exponential"
    )
    command = [DPBOOK, "run", "certify", "-f", "run.yml", "-p", "epsilon", "1", "-p", "out_dir"]
    quiet = {name: value for name, value in os.environ.items() if name != "TQDM_DISABLE"}

    saved = Path("killed/rows.jsonl")
    with subprocess.Popen([*command, "killed"], env=quiet | {"STALL": "1"}) as process:
        deadline = time.monotonic() + 180
        while process.poll() is None and time.monotonic() < deadline:
            if saved.exists() and saved.read_text().count("\n") == 15:
                break
            time.sleep(0.1)
        process.kill()
    assert saved.read_text().count("\n") == 15

    def finish(out_dir, hash_seed):
        env = quiet | {"PYTHONHASHSEED": hash_seed}
        return subprocess.run(
            [*command, out_dir], env=env, capture_output=True, text=True, check=True
        )

    resumed = finish("killed", "1")
    finish("whole", "2")
    assert "15 of 20 rows are already saved" in resumed.stdout
    assert "20/20" in resumed.stderr
    for name in ("rows.csv", "rows.jsonl", "covered_synonyms.json"):
        assert Path("killed", name).read_bytes() == Path("whole", name).read_bytes()
    assert "What is not guaranteed" in Path("killed/report.html").read_text()


def test_output_that_nobody_reads_ends_the_command_in_one_line():
    unread, output = os.pipe()
    os.close(unread)
    ended = subprocess.run([DPBOOK, "list"], stdout=output, stderr=subprocess.PIPE, text=True)
    os.close(output)
    assert ended.returncode == 141
    assert ended.stderr == "dpbook: stopped, as nothing reads its output any more.\n"
