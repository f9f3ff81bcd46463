import numpy as np
import pandas as pd
import pytest

from lib.errors import InputError
from lib.synth import synthesize
from lib.synth.tables.people import require_one_row_each

RNG = np.random.default_rng(0)
N = 4000
WHO = RNG.integers(1500, size=N)
AGE = RNG.integers(18, 90, 1500)[WHO]
ANYONE = RNG.integers(18, 90, N)


def spelt(pattern, numbers=WHO):
    return [pattern.format(number) for number in numbers]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *(
            (name, WHO)
            for name in ("patient_id", "PatientID", "subjid", "MRN", "id", "Customer No.")
        ),
        ("patient_id", WHO % 8),
        ("participant", WHO % 40),
        ("pid", [0, *range(N - 1)]),
        ("order_id", WHO),
        ("wer", spelt("P{:05}")),
        ("wer", spelt("{}@example.org")),
        ("wer", spelt("{:032x}", WHO * 2**40 + 10**14)),
        ("wer", WHO),
        ("study_id", spelt("P{:05}", np.arange(N) // 25)),
        ("Patientennummer", WHO),
        ("wer", [4815162] * 200 + list(range(2_000_000, 9_600_000, 2000))),
        ("Name of patient", spelt("Ann {:x}")),
        ("Full name", spelt("Ann {:x}")),
    ],
    ids=range(19),
)
def test_an_identifier_that_repeats_is_refused(name, cells):
    with pytest.raises(InputError, match=f"{name!r} of t.csv .* person_column"):
        require_one_row_each(pd.DataFrame({name: cells, "age": AGE}), "t.csv")


@pytest.mark.parametrize(
    "columns",
    [
        {"patient_id": range(N)},
        {"patient_id": ["NA", "", *range(N - 4), "NA", ""]},
        {"ward_id": WHO % 30, "doctor_id": WHO % 90},
        {"zip_code": spelt("{:05}"), "town": spelt("T{}", WHO % 50)},
        {"product_id": spelt("SKU{:05}"), "price": AGE},
        {"icd10": spelt("E{:04}"), "admitted": pd.Timestamp(0) + pd.to_timedelta(WHO, "D")},
        {"telephone": ["yes", "none"] * 2000, "customer": ["new", "old"] * 2000},
        {"amount": WHO, "double": 2 * WHO, "band": WHO // 100},
        {"name": spelt("Ann {}", [0, *range(N - 1)])},
        {"name": spelt("Ann {}")},
        {"minutes_on_phone": WHO[::-1], "household": WHO % 12, "child_no": WHO % 4, "pid": WHO % 7},
        {"email": ["not given"] * 10 + spelt("{}@example.org", range(N - 10))},
        {"first_name": spelt("A{}", WHO % 40), "last_name": spelt("B{}", WHO // 40)},
    ],
    ids=range(13),
)
def test_ordinary_categories_and_two_people_of_one_name_pass(columns):
    assert require_one_row_each(pd.DataFrame(columns).assign(age=ANYONE), "t.csv") is None


def test_the_user_settles_it_and_dropping_the_column_or_indexing_by_it_does_not():
    table = pd.DataFrame({"patient_id": WHO, "ill": ["yes", "no"] * 2000})
    dropped = {"columns": {"patient_id": {"kind": "drop"}}}
    for frame, schema in ((table, None), (table, dropped), (table.set_index("patient_id"), None)):
        with pytest.raises(InputError, match="person's identifier"):
            synthesize(frame, schema=schema, seed=0)
    with pytest.raises(InputError, match="person's identifier"):
        synthesize(table.assign(visit_id=range(N)), person_column="visit_id", seed=0)
    for settled in ({"person_column": "patient_id"}, {"one_row_per_person": True}):
        assert list(synthesize(table, schema=dropped, seed=0, **settled).sample(1)) == ["ill"]
