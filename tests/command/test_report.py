import json

import jinja2
import pytest

from dpbook import report as module
from dpbook.report import Report, Verdict

PAGE = """{% extends "report.html.jinja" %}
{% block body %}{% block cells %}<table>{{ row([cell]) }}</table>{% endblock %}{% endblock %}"""


@pytest.fixture(autouse=True)
def template(monkeypatch):
    loaders = [jinja2.DictLoader({"page": PAGE}), module._TEMPLATES.loader]
    monkeypatch.setattr(module._TEMPLATES, "loader", jinja2.ChoiceLoader(loaders))


def test_control_characters_are_spelt_out(tmp_path, capsys):
    text, spelt = "a\x00\x1b[2J\x9b\u202e", r"a\u0000\u001b[2J\u009b\u202e"
    verdict = Verdict("bad", text, text, [text], [text])
    report = Report("page", verdict, {"warnings": [text]}, {"cell": text})
    report.write(tmp_path)
    report.announce()
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count(spelt) == 6
    assert capsys.readouterr().out.count(spelt) == 5


def test_a_report_opens_with_its_verdict_and_keeps_text_as_text(tmp_path):
    summary = {"warnings": ["<warning>"]}
    verdict = Verdict("bad", "<answer>", "<headline>", ["<advice>"], ["<reason>"])
    report = Report("page", verdict, summary, {"cell": "<cell>{{ 1 + 1 }}"})
    report.write(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    parts = ["answer", "headline", "reason", "advice", "warning", "cell"]
    places = [page.index(f"&lt;{part}&gt;") for part in parts]
    assert places == sorted(places)
    assert not any(f"<{part}>" in page for part in parts)
    assert json.loads((tmp_path / "summary.json").read_text()) == summary
    assert report.html("cells") == "<table><tr><td>&lt;cell&gt;{{ 1 + 1 }}</td></tr></table>"

    report.write(tmp_path, finished=False)
    assert not (tmp_path / "summary.json").exists()
