"""A model file works as it does when its author runs it."""

import asyncio
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import lib.errors
from lib.errors import InputError
from lib.text.classifiers import scores
from lib.text.models.imported import Imported

ASYNC = """
import asyncio, signal

async def weight():
    await asyncio.wait_for(asyncio.sleep(0.001), 5)
    return 0.75

signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))
WEIGHT = asyncio.run(weight())

async def coroutine(texts):
    return [[1 - WEIGHT, await weight()] for text in texts]

def run(texts):
    return asyncio.run(coroutine(texts))

def older(texts):
    return asyncio.get_event_loop().run_until_complete(coroutine(texts))
"""
CLEAN = "def clean(text):\n    return text.replace('splendid', 'good')\n"
TRAIN = """
import joblib
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

if __name__ == "__main__":
    pipeline = make_pipeline(CountVectorizer(preprocessor=clean), LogisticRegression())
    joblib.dump(pipeline.fit(["good", "bad"], ["pos", "neg"]), "pipeline.joblib")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def write(files):
    for name, source in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(source)


@pytest.mark.parametrize("name", ["run", "older", "coroutine"])
def test_a_model_may_use_asyncio_inside_a_running_loop(name):
    write({"model.py": ASYNC})

    async def kernel():
        before = asyncio.current_task(), signal.getsignal(signal.SIGINT)
        model = Imported(f"model.py:{name}")
        for _ in range(2):
            assert scores(model, ["a"]).tolist() == [[0.25, 0.75]]
            await asyncio.sleep(0.001)
        assert (asyncio.current_task(), signal.getsignal(signal.SIGINT)) == before

    asyncio.run(kernel())


def test_a_pipeline_whose_function_was_pickled_from_main():
    write({"training.py": CLEAN + TRAIN})
    subprocess.run([sys.executable, "training.py"], check=True)
    load = "import joblib\nf = joblib.load('pipeline.joblib')\n"
    lazy = "import joblib\ndef f(texts): return joblib.load('pipeline.joblib').predict_proba(texts)"
    main = sys.modules["__main__"]
    for source in (CLEAN + load, "from training import clean\n" + load, CLEAN + lazy):
        write({"model.py": source})
        assert scores(Imported("model.py:f"), ["splendid", "bad"]).argmax(axis=1).tolist() == [1, 0]
    write({"model.py": load})
    with pytest.raises(InputError, match=r"'clean'.* Define or import that one in model\.py"):
        Imported("model.py:f")
    assert sys.modules["__main__"] is main


@pytest.mark.parametrize("model", ["model.py", "models/model.py"])
@pytest.mark.parametrize(
    ("files", "module"),
    [
        ({"lib.py": "ROW = [0.25, 0.75]"}, "lib"),
        (
            {"lib/__init__.py": "from .errors import ROW", "lib/errors.py": "ROW = [0.25, 0.75]"},
            "lib",
        ),
        ({"lib/errors.py": "ROW = [0.25, 0.75]"}, "lib.errors"),
    ],
)
def test_a_model_may_import_its_own_lib(model, files, module):
    write(files | {model: f"from {module} import ROW\ndef f(texts): return [ROW] * len(texts)"})
    assert scores(Imported(f"{model}:f"), ["a"]).tolist() == [[0.25, 0.75]]
    assert sys.modules["lib"] is lib and sys.modules["lib.errors"] is lib.errors


@pytest.mark.parametrize(
    "line", ["from lib.mine import ROW", "from lib import ROW", "import lib; lib.ROW"]
)
def test_a_late_import_of_its_own_lib_names_the_clash(line):
    write({"lib/mine.py": "ROW = [0, 1]", "model.py": f"def f(texts):\n    {line}"})
    with pytest.raises(InputError, match="dpbook's own package is also named lib"):
        scores(Imported("model.py:f"), ["a"])


def test_a_model_with_no_lib_of_its_own_may_import_ours():
    Path("lib/python3").mkdir(parents=True)
    write({"model.py": "from lib.errors import InputError\ndef f(texts): return InputError"})
    assert Imported("model.py:f")([]) is InputError


def test_a_neighbour_comes_before_an_installed_module_only_while_the_file_runs():
    write({"installed/twice_over.py": "ROW = [1, 0]", "twice_over.py": "ROW = [0, 1]"})
    write({"model.py": "from twice_over import ROW\ndef f(texts): return [ROW]"})
    sys.path.append(str(Path("installed").resolve()))
    assert scores(Imported("model.py:f"), ["a"]).tolist() == [[0, 1]]
    assert sys.path[-1] == str(Path.cwd()) != sys.path[0]
