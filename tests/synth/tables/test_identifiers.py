from itertools import product

import numpy as np
import pytest

from lib.synth.tables import identifiers
from tests.synth.tables.helpers import floats


@pytest.mark.parametrize(
    "name",
    [
        *["ID", "PatientID", "student_no.", "no_cliente", "患者ID", "member key"],
        "householdNumber",
        *["e-mail", "seqn", "OrderID", "row names", "Unnamed: 0", "patient_hash", "id patient"],
        *["borrower_ref", "applicant ref", "personal code", "kunde nr", "uuid", "bsn", "acct no"],
    ],
)
def test_the_name_of_an_identifier(name):
    assert identifiers.is_named(name)


@pytest.mark.parametrize("name", ["paid", "number", "patients", "hospital_code", "phone calls"])
def test_the_name_of_a_quantity(name):
    assert not identifiers.is_named(name)


def test_only_an_id_is_surely_a_persons():
    names = map(identifiers.name_words, ["PatientID", "old_custid", "patient no", "OrderID"])
    assert list(filter(identifiers.SURELY.fullmatch, names)) == ["patient id", "old custid"]


def test_a_name_is_cut_into_words():
    assert identifiers.name_words("_ownerNHS__no. 2") == "owner nhs no 2"


def test_a_row_is_new_or_a_repeat_if_its_bin_is_chosen():
    numbers = floats(-1, 0, 0, 0, 4, 5, 9, 10, 14, 15, np.nan)
    edges, chosen = floats(0, 5, 10, 15), np.array([True, False, True])
    assert identifiers.distinct_and_repeated(numbers, edges, chosen) == [4, 2]


@pytest.mark.parametrize(("rows", "width"), [(0, 3), (1, 3), (4, 2), (4, 5)])
def test_the_least_repeats_are_those_of_uniform_draws(rows, width):
    repeats = [rows - len(set(draw)) for draw in product(range(width), repeat=rows)]
    assert identifiers.least_repeats(rows, width) == pytest.approx(np.mean(repeats))
    assert identifiers.least_repeats(-rows, width) == 0


def test_the_crowded_bins_are_the_densest_that_add_to_the_repeats():
    chosen, least = identifiers.crowded(floats(0, 1e6, 1e6 + 50, 1e6 + 150), floats(200, 40, 90))
    assert chosen.tolist() == [False, True, True]
    assert least == pytest.approx(130 - 150 * (1 - (149 / 150) ** 130))


# 1,000 draws from 1,000 numbers have 368 repeats, give or take 19 before the noise.
@pytest.mark.parametrize(
    ("repeated", "sigma", "serial"),
    [(180, 1, True), (190, 1, False), (110, 60, True), (120, 60, False)],
)
def test_serial_numbers_have_clearly_fewer_repeats_and_under_half(repeated, sigma, serial):
    assert identifiers.is_serial(1000 - repeated, repeated, width=1000, sigma=sigma) == serial
