"""Small files of every stored format, and the runs that made them. All the data is made up.

To pin a release, go to its checkout, put that and then this one on PYTHONPATH, and run
`python -m tests.release.stored COMMIT`.
"""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from lib.runs import results
from lib.synth import Generator
from lib.text import CNNClassifier, LSTMClassifier, load_classifier, load_defended, train_classifier
from tests.release.surface import code_cells

SYNONYMS = {"good": ["fine"], "fine": ["good"], "bad": ["poor"], "film": ["movie", "not a play"]}
TEXTS = ["A good film.", "a bad, dull movie", "fine and good", "Poor film", "bad bad good", "film"]
MODEL = """import numpy as np

def predict(texts):
    lead = np.array([text.count("good") - text.count("bad") for text in texts])
    return np.stack([lead <= 0, lead > 0], axis=1).astype(float)
"""
SCHEMA = """columns:
  age: {kind: integer, min: 18, max: 90}
  team: {kind: category, values: [red, blue], nullable: false}
  pay: {kind: float, values: [0], bins: [0, 10, 50, 100], decimals: 2}
  joined: {kind: date, min: 2020-01-01, max: 2021-12-31, format: "%d/%m/%Y"}
  name: {kind: drop}
"""

TEXT = {"data": "texts.csv", "synonyms": "table.json", "max_swaps": 2, "n_samples": 100}
OWN = TEXT | {"model": "own.py:predict"}
TABLE = {"data": "people.csv", "schema": "schema.yml", "n_rows": 20}
#: Each out_dir, with the job and the parameters that made it.
RUNS = {
    "exponential": ("certify", OWN | {"method": "exponential"}),
    "wordnet": (
        "certify",
        OWN | {"method": "exponential", "synonyms": "wordnet", "early_stop": False},
    ),
    "mask": ("certify", OWN | {"method": "mask"}),
    "safer": ("certify", OWN | {"method": "safer"}),
    "worddp": ("certify", OWN | {"method": "worddp"}),
    "ibp": ("certify", TEXT | {"method": "ibp", "train_data": "train.csv"}),
    "ibp_given": ("certify", TEXT | {"method": "ibp", "model": "cnn_model"}),
    "pwws": ("attack", OWN | {"attack": "pwws"}),
    "genetic": ("attack", OWN | {"attack": "genetic", "population": 4, "generations": 2}),
    "defended": ("attack", OWN | {"attack": "textfooler", "defence": "exponential"}),
    "marginals": ("synthesize", TABLE | {"target_column": "team"}),
    "discovered": ("synthesize", TABLE | {"schema": None, "epsilon": 4, "seed": 5}),
    "vae_dpsgd": ("synthesize", TABLE | {"method": "vae_dpsgd", "steps": 5}),
    "vae": ("synthesize", TABLE | {"method": "vae", "steps": 5, "seed": 5}),
    "redrawn": ("synthesize", {"generator": "marginals", "n_rows": 10}),
    "audit": ("audit", {"members": "in.csv", "non_members": "out.csv", "synthetic": "copy.csv"}),
}
MODELS = ["lstm_model", "cnn_model", "bow_model", "ibp"]
SERVED = ["exponential", "wordnet", "mask", "safer", "ibp"]
GENERATORS = [name for name, (job, _) in RUNS.items() if job == "synthesize"]


def run(name, **changes):
    """Execute a job's notebook in this process, which spares the start of a kernel."""
    job, parameters = RUNS[name]
    setup, steps = code_cells(f"jobs/{job}")
    namespace = {}
    exec(setup, namespace)
    namespace |= parameters | {"out_dir": name} | changes
    with plt.rc_context():
        exec(steps, namespace)


def scores(name):
    return load_classifier(name)(TEXTS).tolist()


def certificates(name):
    namespace = {}
    exec(MODEL, namespace)
    defended = load_defended(name, None if name == "ibp" else namespace["predict"])
    options = {} if name == "ibp" else {"rng": 0}
    found = [defended.certify(text, max_swaps=2, **options) for text in TEXTS]
    return [[certificate.prediction, certificate.radius] for certificate in found]


def sample(name):
    return Generator.load(name).sample(30, rng=np.random.default_rng(0), text=True).to_csv()


def write_inputs():
    texts = pd.DataFrame({"text": TEXTS, "label": ["pos", "neg", "pos", "neg", "neg", "neg"]})
    texts.to_csv("texts.csv", index=False)
    train = pd.concat([texts.assign(text=texts["text"] + end) for end in (" indeed", " today")])
    train.to_csv("train.csv", index=False)
    Path("table.json").write_text(json.dumps(SYNONYMS))
    Path("own.py").write_text(MODEL)
    Path("schema.yml").write_text(SCHEMA)

    rng, n = np.random.default_rng(0), 1200
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(700, size=n), "D")
    people = pd.DataFrame({"age": rng.integers(18, 70, n), "team": rng.choice(["red", "blue"], n)})
    people["pay"] = (rng.random(n) * people["age"] * (rng.random(n) < 0.7)).round(2)
    people["joined"] = days.strftime("%d/%m/%Y")
    people["name"] = [f"person {i}" for i in range(n)]
    people.to_csv("people.csv", index=False)
    for name, start in {"in.csv": 0, "out.csv": 200, "copy.csv": 100}.items():
        people[start : start + 200].to_csv(name, index=False)

    train_classifier(train["text"], train["label"], kind="bow").save("bow_model")
    torch.manual_seed(0)
    for kind in (LSTMClassifier, CNNClassifier):
        model = kind(["good", "bad", "fine", "poor", "film"], ["neg", "pos"], window=10)
        for weights in model.network.parameters():
            # Few values, so that the archive is small.
            weights.data = torch.randint_like(weights, -1, 2) / 8
        model.save(f"{kind.kind}_model")


def write_all():
    write_inputs()
    for name in RUNS:
        run(name)
    results.RESULTS = Path()
    table = pd.DataFrame({"accuracy": [0.5]})
    results.write_result("result", table, parameters={"profile": "paper"}, data={"test": table})
    answers = {
        "scores": {name: scores(name) for name in MODELS},
        "certificates": {name: certificates(name) for name in SERVED},
        "samples": {name: sample(name) for name in GENERATORS},
    }
    Path("answers.json").write_text(json.dumps(answers))
    for unread in [*Path().rglob("report.html"), *Path().rglob("*.pyc")]:
        unread.unlink()


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_all()
        shutil.make_archive(str(archive), "xztar")
