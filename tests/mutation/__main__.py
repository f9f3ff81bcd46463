"""Mutation testing of the accounting, the certificates and schema discovery: `make mutate`.

It works on a copy in build/mutation. It fails if under 90% of the mutants die, or if those that
survive are not exactly those that survivors.txt explains.
"""

import argparse
import json
import os
import re
import shutil
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from mutants import DISCOVERY, Mutant, files_in_scope, mutants_of
from runner import SCRATCH, Runner

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
COPY, VERDICTS = ROOT / "build/mutation", ROOT / "build/mutation.json"
LEAST_RATE = 0.9

TEXT = ["smoothing", "polls", "early_stop", "exponential", "masking", "safer", "ibp", "bounds"]
EDGES = "tests/text/test_certificate_edges.py"
PARTS = [name for name in DISCOVERY if name != "discovery"]
TESTS = {
    "lib/dp": ["tests/dp"],
    "lib/text/vote.py": ["tests/text/test_vote.py", "tests/text/test_guard.py", EDGES],
    "lib/text/guard.py": ["tests/text/test_guard.py"],
    "lib/text/filter.py": ["tests/text/test_filter.py", EDGES],
    "lib/text/folding.py": ["tests/text/test_folding.py", EDGES],
    "lib/text/models/thresholds.py": ["tests/text/models/test_thresholds.py"],
    "lib/text": [f"tests/text/test_{name}.py" for name in TEXT],
    "lib/synth/moments.py": ["tests/synth/test_moments.py"],
    "lib/synth/tables/discovery.py": [
        "tests/synth/tables/test_questions.py",
        "tests/synth/tables/test_decisions.py",
    ],
    **{f"lib/synth/tables/{name}.py": [f"tests/synth/tables/test_{name}.py"] for name in PARTS},
    "lib/synth/analysis.py": ["tests/synth/test_noisy_rows.py"],
    "lib/synth/marginals.py": ["tests/synth/test_marginals.py"],
    "lib/synth/regions.py": ["tests/synth/test_marginals.py"],
    "lib/runs/journal.py": ["tests/synth/test_curator.py"],
    "lib/synth": ["tests/synth/test_curator.py"],
}
#: Every survivor would pay for these slow tests. Leaving a test out can only lower the rate.
SLOW = "test_training_moves or (test_both_paths and None)"


def explained() -> set[str]:
    """The mutants in survivors.txt. Each is indented under its reason."""
    names, reason = set(), None
    for line in (HERE / "survivors.txt").read_text().splitlines():
        if line.startswith(" ") and reason:
            names.add(line.strip())
        elif re.match(r"(equivalent|conservative|harmless|wording): .", line):
            reason = line
        elif line and not line.startswith("#"):
            sys.exit(f"survivors.txt: this is not a reason: {line}")
    return names


def enter_copy() -> None:
    shutil.rmtree(COPY, ignore_errors=True)
    for folder in ("lib", "dpbook", "tests"):
        shutil.copytree(ROOT / folder, COPY / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", COPY)
    os.chdir(COPY)
    sys.path.insert(0, str(COPY))
    # The cache is emptied for each mutant. CUDA does not work after a fork.
    os.environ.update(DPBOOK_CACHE=str(COPY / SCRATCH / "cache"), CUDA_VISIBLE_DEVICES="")
    SCRATCH.mkdir()


def save(verdicts: dict[Mutant, str]) -> None:
    """Keep them for `--again`. If two mutants have one name, it is dead only if both are."""
    survivors = {m.name: verdict for m, verdict in verdicts.items() if verdict == "survived"}
    new = {mutant.name: verdict for mutant, verdict in verdicts.items()} | survivors
    VERDICTS.write_text(json.dumps(saved() | new, indent=0))


def saved() -> dict[str, str]:
    return json.loads(VERDICTS.read_text()) if VERDICTS.exists() else {}


def run(mutants: list[Mutant]) -> dict[Mutant, str]:
    """Each part faces its own tests alone. lib/dp goes first, while forking is cheap."""
    options = ["-qq", "-s", "--assert=plain", "--disable-warnings", f"--basetemp={SCRATCH}"]
    options += ["-k", f"not ({SLOW})"]
    verdicts = {}
    for package, tests in TESTS.items():
        runner = Runner([m for m in mutants if m.path.startswith(package) and m not in verdicts])
        failed = runner.mutants and pytest.main([*options, *tests], [runner])
        verdicts |= runner.verdicts
        save(dict.fromkeys(mutants, "survived") | verdicts)  # one that was not tried is not dead
        if failed:
            sys.exit("The tests must pass on the unchanged code, and the run must finish.")
    return verdicts


def print_rates(verdicts: dict[Mutant, str]) -> float:
    counts = defaultdict(Counter)
    for mutant, verdict in verdicts.items():
        counts[mutant.path][verdict] += 1
    counts["all"] = Counter(verdicts.values())
    print(f"\n{'':32} mutants  killed  timed out  survived    rate")
    for path, n in counts.items():
        rate = 1 - n["survived"] / n.total()
        numbers = f"{n.total():8}{n['killed']:8}{n['timed out']:11}{n['survived']:10}"
        print(f"{path:32}{numbers}{rate:8.1%}")
    return rate


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=["lib"], help="files or folders, such as lib/dp")
    parser.add_argument("--again", action="store_true", help="skip mutants that died last time")
    arguments, known, last = parser.parse_args(), explained(), saved()
    enter_copy()
    scope = files_in_scope()
    files = [path for path in scope if path.as_posix().startswith(tuple(arguments.only))]
    if not (mutants := [mutant for path in files for mutant in mutants_of(path, *scope[path])]):
        parser.error("nothing there is in scope")
    dead = {m: last[m.name] for m in mutants if last.get(m.name, "survived") != "survived"}
    verdicts = dead if arguments.again else {}
    verdicts |= run([mutant for mutant in mutants if mutant not in verdicts])
    rate = print_rates({mutant: verdicts[mutant] for mutant in mutants})
    survivors = {mutant.name for mutant in mutants if verdicts[mutant] == "survived"}
    shutil.rmtree(COPY)

    other_files = {path.stem for path in scope if path not in files}
    untried = {name for name in known if name.partition(".")[0] in other_files}
    problems = {
        "These survive. Kill each with a test, or explain it in survivors.txt": survivors - known,
        "These no longer survive. Take them out of survivors.txt": known - survivors - untried,
    }
    for heading, names in problems.items():
        if names:
            print(f"\n{heading}:", *sorted(names), sep="\n    ")
    # One file may have many survivors that change only its tuning, so this is for the whole.
    too_few = rate < LEAST_RATE and not other_files
    if too_few:
        print(f"\nAt least {LEAST_RATE:.0%} of the mutants must die.")
    return int(too_few or any(problems.values()))


if __name__ == "__main__":
    sys.exit(main())
