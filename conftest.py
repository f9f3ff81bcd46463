"""No test or doctest adds to the user's own record of runs, or sees another test's."""

import pytest
from pytest import MonkeyPatch, TempPathFactory


@pytest.fixture(autouse=True, scope="session")
def _record_of_shared_fixtures(tmp_path_factory: TempPathFactory) -> None:
    MonkeyPatch().setenv("DPBOOK_RECORD", str(tmp_path_factory.mktemp("record")))


@pytest.fixture(autouse=True)
def _empty_record(tmp_path_factory: TempPathFactory, monkeypatch: MonkeyPatch) -> None:
    monkeypatch.setenv("DPBOOK_RECORD", str(tmp_path_factory.mktemp("record")))
