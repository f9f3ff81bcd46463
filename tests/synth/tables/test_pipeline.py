import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest

from lib.dp import zcdp_to_epsilon
from lib.errors import InputError
from lib.synth import Generator, synthesize
from lib.synth.marginals import MAX_CATEGORIES, MAX_COLUMNS
from lib.synth.tables.cells import Cells
from lib.synth.tables.pipeline import capped

METHODS = ("marginals", "vae_dpsgd", "vae_gp", "vae")
N = 4000
SEX = {"kind": "category", "values": ["F", "M"]}
AGE = {"kind": "integer", "min": 17, "max": 90}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def copy(columns, **options):
    generator = synthesize(pd.DataFrame(columns), **{"seed": 0} | options)
    return generator.sample(N, rng=np.random.default_rng(1), text=True)


def test_identifiers_are_dropped(rng):
    table = {"email": [f"p{i}@example.org" for i in range(500)], "patient_id": range(500)}
    generator = synthesize(pd.DataFrame(table | {"sex": rng.choice(["F", "M"], 500)}), seed=0)
    assert list(generator.sample()) == ["sex"]
    assert list(generator.facts["notes"]) == ["email", "patient_id"]


@pytest.mark.parametrize("epsilon", [1, 100])
def test_odd_rows_neither_show_nor_stop_the_run(rng, epsilon):
    salaries = [9e9, float("inf"), "ninety", *rng.integers(20_000, 90_000, N).tolist()]
    jobs = ["astronaut", None, 7, *rng.choice(["cook", "clerk"], N)]
    rows = copy({"salary": salaries, "job": jobs}, epsilon=epsilon)
    assert rows["salary"].astype(int).between(10_000, 200_000).all()
    assert set(rows["job"]) == {"cook", "clerk"}


def test_kinds_spellings_and_empty_cells_survive(rng):
    rows = copy(
        {
            "visits": np.where(rng.random(N) < 0.2, np.nan, rng.integers(0, 60, N)),
            "price": [f"{x:.2f}" for x in rng.lognormal(3, 1, N)],
            "postcode": [f"{x:05d}" for x in rng.integers(500, 30_000, N)],
        }
    )
    assert rows["visits"].str.fullmatch(r"\d*").all()
    assert (rows["visits"] == "").mean() == pytest.approx(0.2, abs=0.03)
    assert rows["price"].str.fullmatch(r"\d+\.\d\d").all()
    assert rows["postcode"].str.fullmatch(r"\d{5}").all()


def test_other_spellings_and_a_common_word_among_numbers(rng):
    prices = [f"{x:.2f} €".replace(".", ",") for x in rng.uniform(5, 50, N)]
    rows = copy({"price": np.where(rng.random(N) < 0.3, "NA", prices)})["price"]
    assert rows.str.fullmatch(r"\d+,\d\d €|NA").all() and 0.25 < (rows == "NA").mean() < 0.35


@pytest.mark.parametrize("given", [{}, {"kind": "float", "min": 0, "max": 1e6}])
def test_zeros_stay_zero(rng, given):
    gain = np.where(rng.random(N) < 0.9, 0, rng.lognormal(7, 1.5, N).round(2))
    numbers = copy({"gain": gain}, schema={"columns": {"gain": given}})["gain"].astype(float)
    assert (numbers == 0).mean() == pytest.approx(0.9, abs=0.03) and numbers.max() > 2000


def test_dates_come_back_as_dates(rng):
    times = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 5e7, N), "s")
    zoned = times.strftime("%Y-%m-%dT%H:%M:%S") + rng.choice(["Z", "+02:00", "-05:00"], N)
    table = pd.DataFrame({"day": times.strftime("%d/%m/%Y"), "at": zoned})
    generator = synthesize(table, seed=0)
    rows, typed = generator.sample(text=True), generator.sample()
    assert pd.to_datetime(rows["day"], format="%d/%m/%Y").between("2020-10", "2022-11").all()
    assert rows["at"].str.fullmatch(r"202\d-\d\d-\d\dT\d\d:\d\d:\d\d\+00:00").all()
    assert all(dtype.kind == "M" for dtype in typed.dtypes)


@pytest.mark.parametrize(
    "columns",
    [{"a": ["x"], "b": [""], "c": ["3.10"]}, {"a": ["x", "y"]}, {"a": ["7"]}, {"a": [""]}],
)
def test_constant_empty_and_lone_columns(columns):
    rows = copy({name: values * 600 for name, values in columns.items()})
    assert {name: sorted(set(rows[name])) for name in rows} == columns


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("n", [0, 4])
def test_very_few_rows_give_only_schema_values(method, n):
    # With no rows, every Poisson batch is empty.
    table = pd.DataFrame({"age": [5, 30, 44, 200], "sex": list("FMXF"), "name": list("abcd")})[:n]
    rows = copy(table, schema={"columns": {"age": AGE, "sex": SEX}}, method=method, steps=3)
    assert list(rows) == ["age", "sex"] and set(rows["sex"]) <= {"F", "M"}
    assert rows["age"].astype(int).between(17, 90).all()


def test_dependence_and_independence_are_kept(rng):
    level = rng.integers(0, 5, N)
    rows = copy(
        {"level": level, "name": np.array(list("abcde"))[level], "coin": rng.random(N) < 0.5}
    )
    assert (
        rows["level"].map(dict(zip("01234", "abcde", strict=True))) == rows["name"]
    ).mean() > 0.95
    joint = pd.crosstab(rows["level"], rows["coin"], normalize=True).to_numpy()
    assert np.abs(joint - np.outer(joint.sum(1), joint.sum(0))).sum() / 2 < 0.04


@pytest.mark.parametrize(
    "options",
    [
        *({"epsilon": e} for e in (0, -1, float("nan"), float("inf"))),
        *({"delta": d} for d in (0, 1, 2)),
        {"method": "aim"},
        {"max_rows_per_person": 2},
        {"person_column": "nobody"},
        {"steps": 0},
        {"schema": {"columns": {"sexx": SEX}}},
    ],
)
def test_wrong_settings_are_refused(options):
    with pytest.raises(InputError, match=r"epsilon|delta|method|person|no column|steps"):
        synthesize(pd.DataFrame({"sex": ["F"]}), **options)


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("epsilon", [0.01, 1, 100])
def test_no_more_is_spent_than_asked(rng, method, epsilon):
    table = pd.DataFrame({"sex": rng.choice(["F", "M"], 3), "other": 1})
    options = {"schema": {"columns": {"sex": SEX}}, "method": method, "steps": 20}
    facts = synthesize(table, epsilon=epsilon, seed=2, **options).facts
    rho, delta = np.sum([entry[1:] for entry in facts["ledger"]], axis=0)
    assert 0.99 * epsilon < zcdp_to_epsilon(rho, delta=1e-6 - delta) <= epsilon
    assert (facts["epsilon_spent"], facts["delta_spent"]) == (epsilon, 1e-6)


def test_many_distinct_strings_take_memory_in_proportion():
    table = pd.DataFrame({"note": [f"note {i}" for i in range(300_000)], "constant": "x"})
    tracemalloc.start()
    generator = synthesize(table, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6 and list(generator.sample(1)) == ["constant"]


def test_too_many_columns_are_refused_and_too_many_categories_are_cut():
    with pytest.raises(InputError, match="limit"):
        synthesize(pd.DataFrame(columns=range(MAX_COLUMNS + 1)))
    rows = copy({"word": [f"w{i}" for i in range(400)] * 40}, epsilon=30)
    assert rows["word"].nunique() == MAX_CATEGORIES - 1  # one code is kept for the empty cell
    assert (rows["word"] == "(other)").mean() == pytest.approx(1 - 254 / 400, abs=0.03)


def test_a_complete_schema_costs_nothing(rng):
    table = pd.DataFrame({"age": rng.integers(17, 90, N), "sex": rng.choice(["F", "M"], N)})
    first = synthesize(table, seed=0)
    again = synthesize(table, schema=first.schema, seed=0)
    steps = [{what for what, _, _ in g.facts["ledger"]} for g in (first, again)]
    discovery = {
        "row count",
        "kinds",
        "spellings",
        "common values",
        "ranges, look 1",
        "leftovers",
    }
    assert discovery <= steps[0] and not discovery & steps[1] and again.schema == first.schema


def test_capping_is_stable_and_favours_no_part_of_the_file(rng):
    people = pd.Series(rng.choice([*map(str, range(300)), ""], N))
    keep = capped(Cells.of(people), 3)
    assert people[keep].value_counts().eq(3).all() and "" not in set(people[keep])
    assert np.flatnonzero(keep).mean() == pytest.approx(N / 2, rel=0.1)
    for gone in ("0", "7", people[0]):
        others = people != gone
        assert (capped(Cells.of(people[others]), 3) == keep[others]).all()


@pytest.mark.parametrize("method", METHODS[:2])
def test_one_person_with_many_rows_does_not_show(method):
    table = pd.DataFrame(
        {"who": [0] * N + [*range(1, N + 1)], "illness": ["rare"] * N + ["flu"] * N}
    )
    options = {"method": method, "steps": 3, "seed": 0}
    generator = synthesize(table, person_column="who", max_rows_per_person=2, **options)
    assert generator.schema["columns"]["illness"]["values"] == ["flu"]
    assert list(generator.sample()) == ["illness"] and abs(generator.n_rows - N) < 500


@pytest.mark.parametrize("method", METHODS)
def test_each_method_learns_and_is_saved(tmp_path, rng, method):
    table = pd.DataFrame(
        {"sex": rng.choice(["F", "M"], N, p=[0.85, 0.15]), "n": rng.integers(3, size=N)}
    )
    generator = synthesize(table, method=method, steps=60, seed=0)
    generator.save(tmp_path)
    rows = [
        g.sample(N, rng=np.random.default_rng(0)) for g in (generator, Generator.load(tmp_path))
    ]
    pd.testing.assert_frame_equal(*rows)
    assert (rows[0]["sex"] == "F").mean() == pytest.approx(0.85, abs=0.07)
    assert rows[0]["n"].dtype == np.int64
    assert generator.facts["guarantee"] == ("dp" if method in METHODS[:2] else "none")
    (tmp_path / "weights.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        Generator.load(tmp_path)


def test_with_no_seed_every_count_gets_opendps_noise(monkeypatch):
    from lib.synth import curator

    monkeypatch.setattr(curator, "discrete_gaussian", None)
    table = pd.DataFrame({"sex": ["F", "M"] * 500})
    counts = {synthesize(table).n_rows for _ in range(6)}
    assert len(counts) > 1 and all(abs(count - 1000) < 150 for count in counts)


def test_a_path_is_read_so_that_no_row_shifts_the_columns(tmp_path):
    lines = ["illness,sex", "flu,F,", *["flu,F", "gout,M"] * 500]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    fitted = synthesize(tmp_path / "t.csv", schema={"columns": {"sex": {"kind": "drop"}}}, seed=0)
    assert set(fitted.sample()["illness"]) == {"flu", "gout"}
    (tmp_path / "t.csv").write_text("\n".join([*lines, "flu,F,stray"]))
    with pytest.raises(InputError, match=r"Line 1003 of t\.csv has 3 cells"):
        synthesize(str(tmp_path / "t.csv"), seed=0)


def test_integer_names_come_back_as_integers(tmp_path):
    table = pd.DataFrame({0: ["a", "b"] * 600, "1": "c", 2: "d"})
    synthesize(table, target_column=0, seed=0).save(tmp_path)
    generator = Generator.load(tmp_path)
    assert list(generator.sample(3)) == [0, "1", 2] and generator.facts["target_column"] == "0"


def test_a_lost_target_and_an_empty_copy_are_not_silent():
    table = pd.DataFrame({"name": [f"p{i}" for i in range(900)], "a": "x", "b": "y"})
    with pytest.warns(UserWarning, match="target_column 'name'|'name' was dropped") as said:
        synthesize(table, target_column="name", seed=0)
    assert len(said) == 2
    with pytest.warns(UserWarning, match="No column is left|'name' was dropped") as said:
        synthesize(table[["name"]], seed=0)
    assert len(said) == 2


def test_a_table_of_many_columns_and_few_rows_keeps_its_target_and_says_what_it_lost(rng):
    table = pd.DataFrame(rng.normal(size=(176, 79)).round(3)).assign(y=["sick", "well"] * 88)
    with pytest.warns(UserWarning, match="were dropped"):
        generator = synthesize(table, target_column="y", seed=0)
    assert set(generator.sample()["y"]) == {"sick", "well"}


def test_a_rare_category_that_the_schema_lists_is_kept(rng):
    table = {f"x{j}": rng.integers(80, size=N) for j in range(4)}
    table["kind"] = ["rare"] * 12 + ["a", "b"] * (N // 2 - 6)
    rows = copy(table, schema={"columns": {"kind": {"values": ["a", "b", "rare"]}}})
    assert 0 < (rows["kind"] == "rare").sum() < 60


def test_a_generator_of_an_unknown_method_is_not_called_damaged(tmp_path):
    synthesize(pd.DataFrame({"sex": ["F", "M"] * 500}), seed=0).save(tmp_path)
    path = tmp_path / "generator.json"
    path.write_text(path.read_text().replace('"marginals"', '"copula"'))
    with pytest.raises(InputError, match="needs the method 'copula'"):
        Generator.load(tmp_path)


def test_a_lax_delta_does_not_reach_the_search_for_categories():
    with warnings.catch_warnings(action="error"):
        facts = synthesize(pd.DataFrame({"sex": ["F", "M"] * 1000}), delta=1e-3, seed=0).facts
    assert 0 < sum(delta for _, _, delta in facts["ledger"]) < 1e-9
