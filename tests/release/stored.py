"""Small files of every stored format, and the runs that made them. All the data is made up.

Each archive holds what its release was the first to write, and all are unpacked into one folder. To
pin a release, add its new runs here, and run `python -m tests.release.stored COMMIT` with that
release installed.
"""

import contextlib
import json
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from dpbook import jobs
from lib.synth import Generator, ImageGenerator, synthesize_images
from lib.text import load_classifier, load_defended

TEXTS = ["A good film.", "a bad, dull movie", "fine and good", "Poor film", "bad bad good", "film"]
MODEL = """import numpy as np

def predict(texts):
    lead = np.array([text.count("good") - text.count("bad") for text in texts])
    return np.stack([lead <= 0, lead > 0], axis=1).astype(float)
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
    "vote": ("certify", {"data": "texts.csv", "method": "vote", "train_data": "train.csv"}),
    "guard": ("certify", OWN | {"data": "many.csv", "method": "vote", "limit": 6}),
    "edits": ("attack", {"data": "texts.csv", "model": "own.py:predict", "attack": "edits"}),
    "ruled": ("synthesize", TABLE | {"schema": "rules.yml"}),
    "typed": (
        "audit",
        {"members": "in.parquet", "non_members": "out.csv", "synthetic": "copy.csv"},
    ),
}
MODELS = ["lstm_model", "cnn_model", "bow_model", "ibp", "vote"]
SERVED = ["exponential", "wordnet", "mask", "safer", "ibp", "vote", "guard"]
GENERATORS = [name for name, (job, _) in RUNS.items() if job == "synthesize"]


def run(name, **changes):
    job, parameters = RUNS[name]
    jobs.run(job, **parameters | {"out_dir": name} | changes)


def scores(name):
    return load_classifier(name)(TEXTS).tolist()


def certificates(name):
    namespace = {}
    exec(MODEL, namespace)
    defended = load_defended(name, None if name in ("ibp", "vote") else namespace["predict"])
    options = {} if name in ("ibp", "vote", "guard") else {"rng": 0}
    found = [defended.certify(text, max_swaps=2, **options) for text in TEXTS]
    return [[certificate.prediction, certificate.radius] for certificate in found]


def sample(name):
    return Generator.load(name).sample(30, rng=np.random.default_rng(0), text=True).to_csv()


def images():
    return ImageGenerator.load("images").sample(3, rng=np.random.default_rng(0))[0].tolist()


def unpack(folder):
    for path in Path(__file__).parent.glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")


def write_inputs():
    """Those that the earlier archives lack."""
    texts = pd.read_csv("texts.csv")
    many = [texts.assign(text=texts["text"] + f" number {i}") for i in range(100)]
    pd.concat(many).to_csv("many.csv", index=False)
    rules = "never: [{team: red, age: {max: 30}}]\n"
    Path("rules.yml").write_text(Path("schema.yml").read_text() + rules)
    pd.read_csv("in.csv").to_parquet("in.parquet")
    pixels = np.random.default_rng(0).integers(256, size=(900, 4, 4), dtype=np.uint8)
    labels = np.arange(900) % 2
    synthesize_images(pixels, labels, n_classes=2, epsilon=8, delta=1e-5).save("images")


def pin(commit):
    unpack(".")
    earlier = set(Path().iterdir())
    write_inputs()
    new = [name for name in RUNS if not Path(name).exists()]
    for name in new:
        run(name)
    answers = {
        "scores": {name: scores(name) for name in MODELS if name in new},
        "certificates": {name: certificates(name) for name in SERVED if name in new},
        "samples": {name: sample(name) for name in GENERATORS if name in new},
        "images": {"images": images()},
    }
    Path(f"answers-{commit}.json").write_text(json.dumps(answers))
    for unread in [*Path().rglob("report.html"), *Path().rglob("*.pyc")]:
        unread.unlink()
    with tarfile.open(Path(__file__).resolve().with_name(f"{commit}.tar.xz"), "w:xz") as archive:
        for path in sorted(set(Path().iterdir()) - earlier):
            archive.add(path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        pin(sys.argv[1])
