import json

import pytest

from dpbook.folder import RunFolder
from lib.errors import InputError


def fill(path, computed):
    def compute(numbers):
        computed.extend(numbers)
        return [{"row": number, "value": f"={number}"} for number in numbers]

    return RunFolder(str(path), {"seed": 0}).fill([2, 5, 7], compute, label="")


def test_a_run_cut_at_any_byte_resumes_to_the_same_files(tmp_path):
    rows = fill(tmp_path, [])
    lines, table = (tmp_path / "rows.jsonl").read_bytes(), (tmp_path / "rows.csv").read_bytes()
    assert table == b"row,value\r\n2,'=2\r\n5,'=5\r\n7,'=7\r\n"
    for cut in range(len(lines) + 1):
        (tmp_path / "rows.jsonl").write_bytes(lines[:cut])
        (tmp_path / "rows.csv").write_bytes(table[:cut])
        assert fill(tmp_path, computed := []) == rows
        assert computed == [2, 5, 7][lines[:cut].count(b"\n") :]
        assert (tmp_path / "rows.jsonl").read_bytes() == lines
        assert (tmp_path / "rows.csv").read_bytes() == table


def test_format_version_1(tmp_path):
    claim = {"format": "dpbook-run", "format_version": 1, "identity": {"seed": 0}}
    (tmp_path / "run.json").write_text(json.dumps(claim))
    (tmp_path / "rows.jsonl").write_text('{"row": 2, "value": "kept"}\n')
    assert [row["value"] for row in fill(tmp_path, [])] == ["kept", "=5", "=7"]


def test_a_strangers_file_is_not_overwritten(tmp_path):
    (tmp_path / "rows.csv").write_text("mine")
    with pytest.raises(InputError, match="already has rows"):
        fill(tmp_path, [])
    assert (tmp_path / "rows.csv").read_text() == "mine"


def test_a_kill_while_failed_rows_are_retried_loses_no_row(tmp_path):
    folder = RunFolder(str(tmp_path), {})
    lines = [{"row": 0, "why": "down"}, {"row": 1, "why": "down"}, {"row": 2, "why": ""}]
    lines.append({"row": 0, "why": ""})
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    def compute(numbers):
        assert numbers == [1]
        return [{"row": 1, "why": ""}]

    folder.fill([0, 1, 2], compute, label="", failure=lambda row: row["why"])
    assert (tmp_path / "rows.csv").read_text().split() == ["row,why", "0,", "1,", "2,"]


def test_the_rows_so_far_are_reported_on_the_way_and_at_an_interrupt(tmp_path, monkeypatch):
    def compute(numbers):
        monkeypatch.setattr("dpbook.folder.REPORT_EVERY", -1)
        yield {"row": 0}
        monkeypatch.undo()
        yield from [{"row": 1}, {"row": 2}]
        raise KeyboardInterrupt

    seen = []
    with pytest.raises(KeyboardInterrupt):
        RunFolder(str(tmp_path), {}).fill(range(9), compute, label="", so_far=seen.append)
    assert [len(rows) for rows in seen] == [1, 3]
