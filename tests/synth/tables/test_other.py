"""The stand-in for categories that are too rare to be listed."""

import numpy as np
import pandas as pd
import pytest

from lib.errors import InputError
from lib.synth import Generator, synthesize
from lib.synth.analysis import Unanswerable
from lib.synth.curator import Curator
from lib.synth.tables.cells import Cells
from lib.synth.tables.column import MAX_VALUES, Column
from lib.synth.tables.design import Design
from lib.synth.tables.discovery import Discovery
from lib.synth.tables.formula import parse
from lib.synth.tables.given import rows_with
from lib.synth.tables.outlook import new_ledger
from lib.synth.tables.schema import plain_schema, read_schema


def causes(rare=600, blank=3000, common=("heart", "cancer")):
    """Each of the `rare` rows has a cause of its own."""
    return [*common] * 1200 + [f"rare {i}" for i in range(rare)] + [""] * blank


def found(cells, **facts):
    schema = read_schema({"columns": {"x": facts}})
    curator = Curator(new_ledger(schema, epsilon=1, delta=1e-6), seed=0)
    return Discovery({"x": Cells.of(pd.Series(cells))}, schema, curator).run(len(cells))["x"]


def becomes(column, *cells):
    codes = column.encode(Cells.of(pd.Series(cells)))
    return column.decode(codes, np.random.default_rng(0)).tolist()


@pytest.mark.parametrize("given", [{}, {"kind": "category"}, {"nullable": True}, {"other": True}])
def test_rare_categories_become_the_stand_in_and_only_empty_cells_are_empty(given):
    column = found(causes(), **given)
    assert becomes(column, "HEART", "rare 1", "", " ") == ["heart", "(other)", "", ""]


@pytest.mark.parametrize("given", [{}, {"nullable": False}])
def test_rare_categories_make_no_column_nullable(given):
    column = found(causes(blank=0), **given)
    assert not column.nullable and becomes(column, "rare 1") == ["(other)"]


@pytest.mark.parametrize(("rare", "given"), [(0, {}), (20, {}), (600, {"other": False})])
def test_with_no_stand_in_a_rare_category_is_the_first_value_and_not_empty(rare, given):
    column = found(causes(rare), **given)
    assert sorted(column.texts) == ["cancer", "heart"]
    assert becomes(column, "rare 1", "") == [column.texts[0], ""]


def test_a_real_category_that_is_spelt_as_the_stand_in_takes_the_rare_ones():
    column = found(causes(common=("heart", "(Other)")))
    assert sorted(column.texts) == ["(Other)", "heart"]
    assert becomes(column, "rare 1", "(Other)") == ["(Other)"] * 2


def test_words_among_numbers_and_words_that_a_schema_leaves_out_are_empty():
    numbers = found(causes(blank=0, common=("1", "2")))
    listed = found(causes(blank=0), values=["heart", "cancer"])
    assert numbers.kind == "integer"
    assert becomes(numbers, "rare 1") == becomes(listed, "rare 1") == [""]


def test_a_schema_without_other_keeps_its_meaning_and_its_version():
    facts = {"values": ["a", "(other)"], "nullable": True}
    old, new = (read_schema({"columns": {"x": facts | more}}) for more in ({}, {"other": "true"}))
    assert (becomes(old["x"], "b"), plain_schema(old)["format_version"]) == ([""], 1)
    assert (becomes(new["x"], "b"), plain_schema(new)["format_version"]) == (["(other)"], 3)
    assert read_schema(plain_schema(new)) == new


def test_a_full_list_makes_room_for_the_stand_in():
    column = Column(values=[f"v{i}" for i in range(MAX_VALUES)])
    column.list_other()
    assert column.size == MAX_VALUES and becomes(column, "v0", "v254") == ["v0", "(other)"]


def test_only_a_category_has_other():
    with pytest.raises(InputError, match="only a category has other"):
        read_schema({"columns": {"x": {"kind": "integer", "other": True}}})


def test_a_formula_leaves_out_the_stand_in_and_the_real_rows_that_it_stands_for():
    schema = {"x": Column(values=["a", "b"], other=True), "y": Column(kind="float")}
    y = Cells.of(pd.Series(np.arange(300)))
    copy, real = ({"x": Cells.of(pd.Series(["a", "b", c] * 100)), "y": y} for c in ("(other)", "c"))
    design = Design(parse("y ~ x", ["x", "y"])[0], schema, copy)
    assert list(design.terms) == ["Intercept", "x[b vs a]"]
    assert design.usable(copy).tolist() == design.usable(real).tolist() == [True, True, False] * 100
    with pytest.raises(Unanswerable, match="stands for many values"):
        Design(parse("y ~ (x == '(other)')", ["x", "y"])[0], schema, copy)


def test_no_death_lacks_a_cause_in_the_rows_of_a_saved_generator(tmp_path):
    table = pd.DataFrame({"cause": causes()})
    table["died"] = np.where(table["cause"] == "", "no", "yes")
    synthesize(table, seed=0).save(tmp_path)
    generator = Generator.load(tmp_path)
    rng = np.random.default_rng(0)
    rows = generator.sample(rng=rng)
    assert (rows["cause"].isna() & (rows["died"] == "yes")).mean() < 0.01
    assert (rows["cause"] == "(other)").mean() == pytest.approx(0.1, abs=0.02)
    given = {"cause": "(other)"}
    assert (generator.sample(200, given=given, rng=rng)["died"] == "yes").mean() > 0.9
    assert rows_with(read_schema(generator.schema), table, given).sum() == 600
