"""What is mutated, and how: mutmut's operators, and three more that suit inequalities.

mutmut's own runner passes over decorated functions and module constants, where the ledger's totals
and the rounding margins are. So its operators are applied here, to every line in scope.
"""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import libcst as cst
import libcst.matchers as m
from libcst.metadata import MetadataWrapper, PositionProvider
from mutmut.mutation.mutators import mutation_operators

STORAGE = "_FORMAT *.save *.load *.fingerprint"
TRAINING = "*.optimisers *._untrained *.epochs"
LAYERS = "*Network.__init__ *._network *Classifier.kind"

#: Each file in scope, and the names in it that are left out. Everywhere, so are types, `__all__`
#: and the messages of errors.
SCOPE = {
    "lib/dp/*.py": "",
    "lib/text/smoothing.py": "*estimate* SEARCH_DRAWS FixedDraws.*",
    "lib/text/exponential.py": STORAGE,
    "lib/text/masking.py": STORAGE,
    "lib/text/safer.py": f"{STORAGE} _directions",
    "lib/text/ibp.py": "bounded_network",
    "lib/text/models/bow.py": f"{TRAINING} {LAYERS} DROPOUT LONG_TEXT OFFSETS PAIR_* MAX_COMMON "
    "_relative_length _frequent_pairs *._least_epochs *._options *.usual_window *.batch_size",
    "lib/text/models/cnn.py": f"{TRAINING} {LAYERS} WIDTH *.max_gradient",
    "lib/text/swaps.py": "",
    "lib/text/vote.py": "",
    "lib/text/guard.py": "",
    "lib/text/filter.py": "",
    "lib/text/folding.py": "",
    "lib/text/models/thresholds.py": "",
    "lib/synth/curator.py": "",
    "lib/runs/journal.py": "read_journal HEADER",
    "lib/synth/moments.py": "",
    "lib/synth/marginals.py": "MAX_* _BATCH_ROWS Plan.*",
    "lib/synth/regions.py": "UNIT _BATCH_ROWS",
}

#: Schema discovery: every function. What is left out is a note's text, or a named tuning constant,
#: on which neither privacy nor a schema's validity rests.
DISCOVERY = {
    "allowance": "",
    "dates": "",
    "discovery": "*_SIGMAS* _RARE_SPELLING _LEAST_* _NO_IDENTIFIER _MOST* _ALL_CODES _FEW_ZEROS "
    "_FEW_UNLISTED EXCEPTIONS",
    "flags": "_LIKELY_SUM _BY_CHANCE *NEEDED NO_GROUP",
    "grids": "_[A-Z]*",
    "identifiers": "SIGMAS NOTE",
    "kinds": "*_SIGMAS *_SHARE _RARE_SPELLING",
    "outlook": "_[A-Z]* ROW_COUNT LOOKS",
    "ranges": "_[A-Z]* WINDOWS FENCE REST NEAR",
    "relations": "_[A-Z]*",
    "steps": "_FEWEST_STEPS *_FULLEST NEEDED",
    "tallies": "",
    "timing": "_[A-Z]* MOST_DATES",
    "values": "T SMALL _EXPLAINED RECOUNT* EMPHASIS _DISCRETE_SHARE _POINT_MASS *_LIKELY",
}
SCOPE |= {f"lib/synth/tables/{name}.py": left_out for name, left_out in DISCOVERY.items()}

#: This file is mostly post-processing, on which privacy does not rest. So the scope is what reads
#: a row or asks the curator. `~name` is each statement that mentions that name.
READERS = {
    "lib/synth/analysis.py": "GRID _BATCH lengths clipped clipped_sum NoisyRows.* Newton._scores "
    "Newton._whole_scores ~curator",
}

OPPOSITES = {"min": "max", "minimum": "maximum", "argmin": "argmax", "floor": "ceil", "any": "all"}
OPPOSITES |= {second: first for first, second in OPPOSITES.items()}


def opposite_function(node: cst.Call) -> Iterator[cst.CSTNode]:
    name = node.func.attr if isinstance(node.func, cst.Attribute) else node.func
    if isinstance(name, cst.Name) and name.value in OPPOSITES:
        yield node.with_deep_changes(name, value=OPPOSITES[name.value])


def other_bracket(node: cst.SimpleString) -> Iterator[cst.CSTNode]:
    """Open or close one end of an interval such as `"[0, 1)"`."""
    if re.fullmatch(r'"[\[(]\S+, \S+[])]"', text := node.value):
        flip = str.maketrans("[]()", "()[]")
        for i in (1, len(text) - 2):
            yield node.with_changes(value=text[:i] + text[i].translate(flip) + text[i + 1 :])


def no_statement(node: cst.Expr | cst.Raise) -> Iterator[cst.CSTNode]:
    """Drop a refusal, or a call that is made for its effect: a check, or a charge."""
    if m.matches(node, m.Raise() | m.Expr(m.Call())) and not m.findall(node, m.Name("super")):
        yield cst.Pass()


OPERATORS = [(kind, operator) for kind, _, operator in mutation_operators] + [
    (cst.Call, opposite_function),
    (cst.SimpleString, other_bracket),
    (cst.Expr | cst.Raise, no_statement),
]


class Mutant(NamedTuple):
    path: str
    #: The function, method or constant that is changed.
    owner: str
    #: The whole file.
    source: str
    #: The owner and the changed lines. It holds no line number, so it outlasts other edits.
    name: str
    #: The numbers of those lines.
    lines: range


def _owners(
    body: cst.Module | cst.BaseSuite, prefix: str = ""
) -> Iterator[tuple[str, cst.CSTNode]]:
    for node in body.body:
        if isinstance(node, cst.ClassDef):
            yield from _owners(node.body, f"{node.name.value}.")
        elif isinstance(node, cst.FunctionDef):
            yield prefix + node.name.value, node
        elif m.matches(node, m.SimpleStatementLine([m.Assign() | m.AnnAssign()])):
            line = node.body[0]
            target = line.targets[0].target if isinstance(line, cst.Assign) else line.target
            names = [name.value for name in m.findall(target, m.Name())]
            if line.value and (prefix or names[0].isupper()):  # not a type, nor `__all__`
                yield prefix + ",".join(names), node


def _nodes(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    yield node
    if not isinstance(node, cst.Annotation | cst.Decorator | cst.Raise):
        for child in node.children:
            yield from _nodes(child)


def _named(owner: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(owner, pattern) for pattern in patterns)


def _in_scope(
    module: cst.Module, left_out: list[str], only: list[str]
) -> Iterator[tuple[str, cst.CSTNode]]:
    for owner, top in _owners(module):
        if _named(owner, only) and not _named(owner, left_out):
            yield owner, top
        elif not _named(owner, left_out):
            for statement in m.findall(top, m.SimpleStatementLine() | m.For()):
                part = statement.iter if isinstance(statement, cst.For) else statement
                if any(f"~{name.value}" in only for name in m.findall(part, m.Name())):
                    yield owner, part


def mutants_of(path: Path, left_out: list[str], only: list[str]) -> Iterator[Mutant]:
    lines = (source := path.read_text()).splitlines(keepends=True)
    wrapper = MetadataWrapper(cst.parse_module(source))
    spans = wrapper.resolve(PositionProvider)
    for owner, top in _in_scope(wrapper.module, left_out, only):
        for node in _nodes(top):
            for new in (
                n for kind, make in OPERATORS if isinstance(node, kind) for n in make(node)
            ):
                start, end = spans[node].start, spans[node].end
                code = wrapper.module.code_for_node(new)
                if isinstance(new, cst.Pass):
                    code += f"  # {lines[start.line - 1].strip()}"
                code = lines[start.line - 1][: start.column] + code
                code += lines[end.line - 1][end.column :]
                changed = "".join([*lines[: start.line - 1], code, *lines[end.line :]])
                name = f"{path.stem}.{owner}: {' '.join(code.split())}"
                yield Mutant(path.as_posix(), owner, changed, name, range(start.line, end.line + 1))


def files_in_scope() -> dict[Path, tuple[list[str], list[str]]]:
    """Each file, with what is left out of it and what is in."""
    whole = {
        path: (left_out.split(), ["*"])
        for pattern, left_out in SCOPE.items()
        for path in sorted(Path().glob(pattern))
    }
    return whole | {Path(name): ([], only.split()) for name, only in READERS.items()}
