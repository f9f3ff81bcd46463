"""The site's own Sphinx extensions, each on a small book."""

import re
from html import unescape

import nbformat
import pytest
from nbformat import v4
from sphinx.cmd.build import build_main


@pytest.fixture
def build(tmp_path, capsys):
    """Render these files strictly into `tmp_path / "html"`, and return the warnings."""

    def run(extension, files, conf=""):
        conf = f"extensions = ['myst_nb', {extension!r}]\nnb_execution_mode = 'off'\n{conf}"
        index = "# Book\n```{toctree}\n:glob:\n**\n```"
        for name, text in {"conf.py": conf, "index.md": index, **files}.items():
            (path := tmp_path / "src" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        build_main(["-q", "-n", str(tmp_path / "src"), str(tmp_path / "html")])
        return capsys.readouterr().err

    return run


def test_a_guide_shows_the_report_that_its_job_wrote(build, tmp_path):
    files = {
        "notebooks/jobs/audit.md": "# The audit job",
        "notebooks/jobs/out/audit/report.html": "<p>No leak found.</p>",
        "book/audit.md": "# Audit\n```{report} audit\n```",
        "book/attack.md": "# Attack\n```{report} attack\n```",
    }
    warnings = build("book.reports", files)
    assert warnings.count("ERROR") == 1 and "out/attack/report.html" in warnings
    guide = (tmp_path / "html/book/audit.html").read_text()
    assert '<iframe src="../_reports/audit.html"' in guide
    assert 'href="../_reports/audit.html">Open the whole report' in guide
    assert (tmp_path / "html/_reports/audit.html").read_text() == "<p>No leak found.</p>"


WHEEL = "dpbook-9-py3-none-any.whl"
WORKFLOW = {
    "DPBOOK_SITE": "https://pages.invalid/book/",
    "GITHUB_SERVER_URL": "https://github.com",
    "GITHUB_REPOSITORY": "OWNER/NAME",
    "GITHUB_SHA": "abc123",
}


@pytest.fixture
def publish(build, tmp_path, monkeypatch):
    """From an environment to the install page's text, a chapter's page, and its download."""

    def run(environment):
        for name in WORKFLOW:
            monkeypatch.delenv(name, raising=False)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        metadata = {
            "kernelspec": {"name": "python3", "display_name": "Python"},
            "language_info": {"name": "python"},
        }
        chapter = v4.new_notebook(cells=[v4.new_markdown_cell("# One")], metadata=metadata)
        files = {
            WHEEL: "the code",
            "book/install.md": "# Install\n```{install}\n```",
            "one.ipynb": nbformat.writes(chapter),
        }
        assert build("book.install", files, "html_theme = 'sphinx_book_theme'") == ""
        site = tmp_path / "html"
        assert (site / WHEEL).read_text() == "the code"
        note, title = nbformat.read(site / "_sources/one.ipynb", as_version=4).cells
        assert title.source == "# One"
        page = unescape(re.sub(r"<[^>]+>", "", (site / "book/install.html").read_text()))
        return page, (site / "one.html").read_text(), note.source

    return run


def test_a_published_site_takes_its_addresses_from_the_workflow(publish):
    page, chapter, note = publish(WORKFLOW)
    line = f'pip install "dpbook[lab] @ https://pages.invalid/book/{WHEEL}"'
    assert line in page and line in note
    assert "https://github.com/OWNER/NAME/blob/abc123/one.ipynb" in chapter
    assert "https://mybinder.org/v2/gh/OWNER/NAME/abc123?urlpath=lab/tree/one.ipynb" in chapter


def test_any_other_site_names_no_address(publish):
    page, chapter, note = publish({})
    line = f'pip install "./{WHEEL}[lab]"'
    assert line in page and line in note
    assert "://" not in note and "github.com" not in chapter and "mybinder" not in chapter


GLOSSARY = ["certificate", "class", "synonym class", "lead", "DP", "mechanism"]


@pytest.mark.parametrize(
    ("page", "text", "links"),
    [
        ("one", "Certificates, and a certificate.", ["Certificates"]),
        ("one", "## DP\n`DP` in DP-SGD, [DP](https://book.invalid), and *DP*.", ["DP"]),
        ("one", "A {term}`proof <certificate>` is a certificate.", ["proof"]),
        ("one", "A class, synonym classes, a mechanism.", ["synonym classes", "mechanism"]),
        ("one", "*On Certificates*, and its certificate.", ["certificate"]),
        ("one", "A lead.", []),
        ("notebooks/robustness/one", "It leads us to a lead.", ["lead"]),
    ],
)
def test_the_first_use_of_a_term_is_linked(build, tmp_path, page, text, links):
    entries = "\n\n".join(f"{term}\n  Not a certificate." for term in GLOSSARY)
    files = {
        "glossary.md": f"# Terms\n```{{glossary}}\n{entries}\n```",
        f"{page}.md": f"# A\n{text}",
    }
    assert build("book.terms", files) == ""
    written = (tmp_path / f"html/{page}.html").read_text()
    found = re.findall(r'href="[./]*glossary.html#term-[^>]*><span[^>]*>([^<]*)', written)
    assert found == links
    assert "std-term" not in (tmp_path / "html/glossary.html").read_text()
