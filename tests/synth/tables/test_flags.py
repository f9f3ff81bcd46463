import numpy as np
import pytest

from lib.synth.tables import flags
from lib.synth.tables.column import Column
from tests.synth.tables.helpers import cells, floats

FLAG = Column(values=["no", "yes"])


@pytest.mark.parametrize(
    ("facts", "may_be", "is_one"),
    [
        ({"values": ["0", "1", "FALSE", "True", "no", "Yes", "N", "y"]}, True, True),
        ({"values": ["no"]}, True, True),
        ({"values": ["yes"]}, True, False),  # it can never be off
        ({"values": ["no", "maybe"]}, False, False),
        ({"kind": "integer", "min": 0, "max": 1}, True, True),
        ({"kind": "integer", "values": ["0"], "bins": [1, 2]}, True, True),
        ({"kind": "integer", "values": ["0"], "bins": [1, 3]}, False, False),
        ({"kind": "integer", "min": 0, "max": 2}, False, False),
        ({"kind": "float", "values": ["0"], "bins": [1, 3], "decimals": 1}, True, False),
        ({"kind": "integer", "min": 0, "max": 1, "relative_to": ["b"]}, False, False),
        ({"kind": "date", "bins": []}, False, False),
        ({"kind": "drop"}, False, False),
    ],
)
def test_what_can_be_a_flag(facts, may_be, is_one):
    assert flags.may_be_flag(Column(**facts)) == may_be
    assert flags.is_group(["a", "b"], {"a": Column(**facts), "b": FLAG}) == is_one


def test_an_open_column_may_be_a_flag_and_a_group_needs_one_that_can_be_on():
    assert flags.may_be_flag(Column()) and flags.may_be_flag(Column(kind="integer"))
    assert not flags.is_group(["a", "b"], dict.fromkeys("ab", Column(values=["no"])))


def groups_of(on, **others):
    schema = dict.fromkeys(on, FLAG) | others
    return flags.candidates(schema, {k: {"no": 1 - on[k], "yes": on[k]} for k in on})


def test_flags_are_grouped_by_the_start_of_their_names_and_by_their_places():
    on = {"a_x": 0.3, "b y": 0.5, "a_y": 0.7, "b x": 0.5, "bz": 0.1, "A_z": 0.1, "gap": 0}
    on |= {"left": 0.4, "right": 0.6}
    groups = [("a_x", "a_y"), ("b y", "b x"), ("left", "right")]
    assert groups_of(on, gap=Column(values=["red"])) == groups


@pytest.mark.parametrize("facts", [{"nullable": True}, {"exactly_one": ["a", "b"]}])
def test_a_flag_that_can_be_empty_or_has_a_group_joins_none(facts):
    assert groups_of({"a": 0.5, "b": 0.5}, a=FLAG.model_copy(update=facts)) == []


@pytest.mark.parametrize(
    ("shares", "likely"),
    [
        ([0.35, 0.35], True),
        ([0.7, 0.7], True),
        ([0.88, 0.12], True),
        ([0.25, 0.25], False),
        ([0.8, 0.8], False),
        ([0.95, 0.05], False),  # independent flags would keep the rule nine times in ten
        ([0.665, 0.035], False),
    ],
)
def test_a_group_is_tested_if_its_shares_add_up_and_chance_would_break_it(shares, likely):
    assert bool(groups_of(dict(zip("ab", shares, strict=True)))) == likely


def test_a_row_keeps_the_rule_of_a_group_if_exactly_one_flag_is_on():
    tally = flags.tally([cells("1", "0", "Yes", "x"), cells("0", "0", "true", "y")])
    assert (tally.labels[tally.rows].tolist(), tally.size) == ([1, 0, 0, 1], 2)


def test_a_rule_may_hold_if_many_rows_keep_it_and_none_is_seen_to_break_it():
    answers = floats([20, 250], [40, 250], [20, 150])
    assert [flags.may_hold(noisy, 10) for noisy in answers] == [True, False, False]


def mended(rows):
    """The codes of four columns: a flag, any other, a flag with `yes` first, and one never on."""
    first = Column(values=["no", "yes"], nullable=True)
    group = {0: first, 2: Column(values=["yes", "no"]), 3: Column(values=["no"])}
    codes = np.array(rows)
    result = flags.mended(codes, group, np.random.default_rng(0))
    assert codes.tolist() == rows
    assert set(map(tuple, result.tolist())) <= {tuple(FIRST), tuple(SECOND)}
    return result[:, 0]


FIRST, SECOND, BOTH, NEITHER = [1, 7, 1, 0], [0, 7, 0, 0], [1, 7, 0, 0], [2, 7, 1, 0]


def test_a_row_keeps_its_flag_or_one_of_several_or_gets_one_as_often_as_others_have_it():
    first_on = mended([FIRST] * 900 + [SECOND] * 100 + [NEITHER] * 1000)
    assert first_on[:900].all() and not first_on[900:1000].any()
    assert first_on[1000:].mean() == pytest.approx(0.9, abs=0.03)
    assert mended([FIRST] * 9000 + [BOTH] * 1000)[9000:].mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("seen", "share"), [([], 1 / 2), ([FIRST], 4 / 5)])
def test_the_flags_that_can_be_on_share_one_more_row_so_that_each_has_a_chance(seen, share):
    assert mended([NEITHER] * 2000 + seen).mean() == pytest.approx(share, abs=0.03)
