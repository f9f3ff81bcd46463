"""What every notebook promises about its parameters."""

import json
import re
from pathlib import Path

import papermill
import pytest

from dpbook.jobs import JOBS, settings_of
from dpbook.notebooks import all_notebooks, find_notebook, parameters_of
from lib.errors import InputError

ROOT = Path(__file__).parents[2]
every_notebook = pytest.mark.parametrize("notebook", all_notebooks(), ids=lambda n: n.name)


@every_notebook
def test_the_check_follows_the_parameters(notebook):
    cells = json.loads(notebook.path.read_bytes())["cells"]
    (index,) = (i for i, c in enumerate(cells) if "parameters" in c["metadata"].get("tags", []))
    assert re.match(
        r"(\w+ = )?(check_parameters\(|job_settings\(Settings, )globals",
        cells[index + 1]["source"][0],
    )


@every_notebook
def test_papermill_sees_each_parameter_with_its_help(notebook):
    seen = papermill.inspect_notebook(notebook.path)
    assert list(seen) == [name for name, _, _ in notebook.parameters()] != []
    assert all(about["help"] for about in seen.values())


@every_notebook
def test_an_unknown_parameter_is_refused_before_a_kernel_starts(notebook):
    with pytest.raises(InputError, match="Unknown parameter 'nonsense'"):
        notebook.execute({"nonsense": 1}, None)


@pytest.mark.parametrize("job", JOBS)
def test_a_jobs_parameters_cell_is_its_settings(job):
    wanted = parameters_of(settings_of(job))
    cell = "\n".join(f"{name} = {default!r}  # {about}" for name, default, about in wanted)
    assert find_notebook(job).parameters() == wanted, f"The cell should read:\n{cell}"


@pytest.mark.parametrize("job", JOBS)
def test_an_ill_typed_setting_is_refused(job):
    for name in settings_of(job).model_fields:
        with pytest.raises(InputError, match=name):
            settings_of(job)(**{name: {"not": "this"}})


@pytest.mark.parametrize("job", JOBS)
def test_a_guides_commands_use_its_jobs_settings(job):
    pages = [ROOT / "README.md", *ROOT.glob("book/*.md")]
    text = "".join(page.read_text(encoding="utf-8") for page in pages).replace("\\\n", " ")
    commands = re.findall(rf"dpbook run {job} [^`\n]*", text)
    used = {name for command in commands for name in re.findall(r"-p (\w+)", command)}
    assert used and used <= set(settings_of(job).model_fields)


@pytest.mark.parametrize(
    ("given", "cause"),
    [({"max_swap": 3}, "Did you mean 'max_swaps'"), ({"alpha": "tiny"}, "alpha cannot be 'tiny'")],
)
def test_plain_papermill_refuses_too(given, cause):
    with pytest.raises(papermill.PapermillExecutionError, match=cause):
        papermill.execute_notebook(find_notebook("certify").path, None, given, progress_bar=False)
