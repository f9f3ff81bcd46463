"""The jobs in this process, with their notebooks' defaults. That spares the start of a kernel."""

from functools import cache

from tests.release.surface import code_cells

from dpbook.chapters.parameters import convert, declared
from dpbook.notebooks import find_notebook


@cache
def _declared(job):
    namespace = find_notebook(f"jobs/{job}")._namespace()
    return namespace, declared(namespace)


def parameters(job, **given):
    defaults, types = _declared(job)
    checked = convert(given, {name: types[name] for name in given})
    return {name: defaults[name] for name in types} | checked


def run_notebook(job, **given):
    """Execute the job's own cells, and return its report."""
    setup, steps = code_cells(f"jobs/{job}")
    namespace = {}
    exec(setup, namespace)
    namespace |= given
    exec(steps, namespace)
    return namespace["report"]
