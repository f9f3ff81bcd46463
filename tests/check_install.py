"""Install dpbook from a wheel and from a git URL, and run every job outside the checkout.

`make check-install` runs this. It needs a package index, and the git URL gives the last commit.
"""

import argparse
import csv
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
START_UP_SECONDS = 1.0
MODEL = """
def predict(texts):
    return [[0.0, text.count("good") + text.count("great") - 0.5] for text in texts]
"""


def require(condition, message):
    if not condition:
        sys.exit(f"FAILED: {message}")


def call(*command, cwd, status=0):
    """Run with no sight of the checkout, its environment, its data or its cache."""
    hidden = ("PYTHON", "VIRTUAL_ENV", "DPBOOK_", "JUPYTER")
    env = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    folders = [part for part in os.get_exec_path() if not Path(part).is_relative_to(ROOT)]
    env |= {"PATH": os.pathsep.join(folders), "DPBOOK_CACHE": str(cwd / "cache")}
    env["DPBOOK_RECORD"] = str(cwd / "record")
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    output = done.stdout + done.stderr
    require(done.returncode == status, f"{' '.join(map(str, command))}\n{output[-3000:]}")
    return output


def install(source, folder):
    """A fresh environment's `bin`, with the pinned versions and no extras."""
    call(sys.executable, "-m", "venv", "env", cwd=folder)
    pip = [folder / "env/bin/python", "-m", "pip"]
    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call(*pip, "wheel", "--no-deps", ROOT, cwd=folder)
        (target,) = folder.glob("dpbook-*.whl")
    call(*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", target, cwd=folder)
    return folder / "env/bin"


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_inputs(work):
    rng = random.Random(0)
    words = {"pos": ["good", "great"], "neg": ["bad", "awful"]}
    reviews = [
        (f"A {rng.choice(words[label])} film, number {i}.", label)
        for i, label in enumerate(rng.choices(list(words), k=100))
    ]
    write_csv(work / "reviews.csv", [("text", "label"), *reviews])
    (work / "synonyms.json").write_text(json.dumps({"good": ["great"], "great": ["good"]}))
    (work / "model.py").write_text(MODEL)
    for name in ("members", "others"):
        people = [
            (rng.randint(20, 70), round(rng.gauss(170, 9), 2), rng.choice(["cook", "cook", "vet"]))
            for _ in range(1000)
        ]
        write_csv(work / f"{name}.csv", [("age", "height", "job"), *people])


def run_job(dpbook, work, job, **parameters):
    pairs = (parameters | {"out_dir": job}).items()
    start = time.perf_counter()
    call(dpbook, "run", job, *(x for k, v in pairs for x in ("-p", k, str(v))), cwd=work)
    print(f"  {job}: {time.perf_counter() - start:.0f} s", flush=True)
    require("</html>" in (work / job / "report.html").read_text("utf-8"), f"{job}'s report")
    return json.loads((work / job / "summary.json").read_bytes())


def check_jobs(dpbook, work):
    """Between them these read the embedded GloVe, WordNet and tagger, and the packaged reviews."""
    write_inputs(work)
    own = {"data": "reviews.csv", "synonyms": "synonyms.json", "max_swaps": 2}
    summary = run_job(dpbook, work, "certify", method="exponential", model="lstm", **own)
    rows = read_csv(work / "certify/rows.csv")
    right = [row["status"] == "certified" and row["prediction"] == row["label"] for row in rows]
    require(19 <= len(rows) <= 21 and summary["sound"], "certify's rows")
    require(statistics.mean(right) == summary["certified_accuracy"] >= 0.9, "certified accuracy")

    run_job(dpbook, work, "attack", attack="pwws", data="imdb", model="model.py:predict", limit=10)
    rows = read_csv(work / "attack/rows.csv")
    fooled = [row for row in rows if row["result_type"] == "Successful"]
    require(len(rows) == 10 and fooled, "attack's rows")
    for row in fooled:
        positive = "good" in row["perturbed_text"] or "great" in row["perturbed_text"]
        require(positive != (row["ground_truth_output"] == "pos"), "a success that fools nothing")

    summary = run_job(dpbook, work, "synthesize", data="members.csv", n_rows=300, epsilon=5, seed=0)
    rows = read_csv(work / "synthesize/release/synthetic.csv")
    require(summary["guarantee"] == "dp" and summary["epsilon_spent"] <= 5, "the guarantee")
    require(len(rows) == 300 and list(rows[0]) == ["age", "height", "job"], "the synthetic table")
    require(sum(row["job"] == "cook" for row in rows) > 150, "the share of cooks")

    tables = {"members": "members.csv", "non_members": "others.csv", "synthetic": "members.csv"}
    summary = run_job(dpbook, work, "audit", **tables)
    require(summary["leak_found"] and summary["auc"] > 0.9, "the audit missed a plain copy")


def check_start_up(dpbook, work):
    for command, status, expected in [
        ("list", 0, "jobs/synthesize"),
        ("help certify", 0, "max_swaps"),
        ("run certify -p max_swap 3", 2, "Did you mean 'max_swaps'"),
    ]:
        seconds = []
        for _ in range(5):
            start = time.perf_counter()
            output = call(dpbook, *command.split(), cwd=work, status=status)
            seconds.append(time.perf_counter() - start)
        median = statistics.median(seconds)
        print(f"  dpbook {command}: {median:.2f} s at load {os.getloadavg()[0]:.1f}", flush=True)
        require(expected in output and "Traceback" not in output, output)
        require(median < START_UP_SECONDS, f"the limit is {START_UP_SECONDS} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["wheel", "git"], help="check one source")
    only = parser.parse_args().only
    for source in [only] if only else ["wheel", "git"]:
        with tempfile.TemporaryDirectory() as name:
            print(f"From {source}", flush=True)
            start = time.perf_counter()
            dpbook = install(source, Path(name)) / "dpbook"
            print(f"  install: {time.perf_counter() - start:.0f} s", flush=True)
            (work := Path(name) / "work").mkdir()
            check_jobs(dpbook, work)
            check_start_up(dpbook, work)
    print("Passed.")


if __name__ == "__main__":
    main()
