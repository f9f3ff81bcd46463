import pytest

from dpbook.chapters.parameters import check_parameters, job_settings
from dpbook.jobs.audit.settings import Settings
from lib.errors import InputError
from lib.settings import Count, Many, Maybe, Name, NonNegative, Probability, Profile


def test_parameters_are_read_from_the_cells_as_they_were_last_run():
    cells = ["a: Cont = 1", "no Python", "a: Count = '2'\nb: bool = 'no'", "lost: Count = 1 / 0"]
    namespace = {"In": cells, "Count": Count, "a": "2", "b": "no"}
    assert check_parameters(namespace) == {"a": 2, "b": False}


def test_a_job_is_given_what_papermill_passed_and_what_was_edited():
    namespace = dict(Settings()) | {"In": ["# Parameters\nalpha = 0.01"], "seed": "3"}
    settings = job_settings(Settings, namespace)
    assert settings.model_fields_set == {"alpha", "seed"} and settings.seed == 3
    with pytest.raises(InputError, match="Did you mean 'alpha'"):
        job_settings(Settings, namespace | {"In": ["# Parameters\nalfa = 1"], "alfa": 1})


def check(kind, value):
    namespace = {"In": ["x: kind = 0"], "kind": kind, "x": value}
    assert check_parameters(namespace) == {"x": namespace["x"]}
    return namespace["x"]


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        (Probability, "1e-6", 1e-6),
        (bool, "false", False),
        (Name, 2020, "2020"),
        (Maybe[Count], None, None),
        (Many[NonNegative], "[0, 0.5]", [0.0, 0.5]),
        (Many[NonNegative], 1, [1.0]),
        (Maybe[Many[Name]], '["neg", "pos"]', ["neg", "pos"]),
        (Maybe[Many[Name]], [0, 1], ["0", "1"]),
    ],
)
def test_what_papermill_passes_is_converted(kind, given, expected):
    assert check(kind, given) == expected


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        (Count, 0),
        (Count, 2.5),
        (Count, True),
        (Count, "many"),
        (Maybe[Count], -1),
        (NonNegative, float("nan")),
        (Probability, 1),
        (Profile, "full"),
        (Many[Count], []),
        (Name, None),
    ],
)
def test_a_misfit_is_refused(kind, given):
    with pytest.raises(InputError, match="Parameter x cannot be"):
        check(kind, given)
