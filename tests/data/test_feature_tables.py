import contextlib
import io
import random
import re
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from table_reading import featurize, fit, later, read, writer

from myna import InputError
from myna.data.dataset import ReadOptions
from myna.data.exclusion import exclude
from myna.data.formats.probabilities import read_probabilities
from myna.data.read import read_rows
from myna.data.tables import limits
from myna.data.targets import Labels, Numbers
from myna.features.schema import CategoryColumn, DateColumn, NumberColumn

CLEAN = "size,town,y\n1.5,Bern,10.5\n1200.25,Chur,20\n-3,bern,30\n"
COLUMNS = [("size", NumberColumn), ("town", CategoryColumn)]


@pytest.fixture
def write(tmp_path):
    return writer(tmp_path)


def kinds(featurizer):
    return [(column.name, type(column)) for column in featurizer.columns]


def column(cells):
    return "x\ty\n" + "".join(f"{cell}\t{i}.5\n" for i, cell in enumerate(cells))


def target(cells):
    return "x,y\n" + "".join(f"{i % 3},{cell}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffsize;town;y\r\n1,5;Bern;10,5\r\n1.200,25;Chur;20\r\n−3;bern;30\r\n",
        'Flats, Swiss, 2024\n\nsize,town,y\n$1.50,Bern,10.5\n,,\n"$1,200.25",Chur,20\n($3.00),bern,30',
        "Flats,,,\n,size,town,y\n0,1.5,Bern,10.5\n1,1 200.25,Chur,20\n2,-3, BERN ,30\nTotal,1198.75,,60.5\n",
        "size\ttown\tY\tuserId\tsame\tnone\n1.5\tBern\t10.5\t4\t1\n1200.25\tChur\t20\t9\t1\n-3\tbern\t30\t2\t1\n",
    ],
)
def test_every_way_of_saving_gives_the_clean_result(write, text):
    (clean, expected), (other, features) = featurize(write(CLEAN)), featurize(write(text))
    assert (type(other.targets), kinds(features.featurizer)) == (Numbers, COLUMNS)
    assert other.ids.tolist() == ([0, 2, 3] if "\n,,\n" in text else [0, 1, 2])
    assert features.cells[:, 0].tolist() == [1.5, 1200.25, -3]
    assert other.targets.values.tolist() == clean.targets.values.tolist()
    assert features.hashes.tolist() == expected.hashes.tolist()


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1,234", "5,5"], NumberColumn, [1.234, 5.5]),
        (["1,234", "7"], NumberColumn, [1234, 7]),  # The target shows that the decimal mark is a point.
        (["１．５", "2.5-", "007"], NumberColumn, [1.5, -2.5, 7]),
        (["12%", "NA", "?", "inf", "#N/A"], NumberColumn, [12, *[np.nan] * 4]),
        (["01/02/1970", "13/01/1970"], DateColumn, [31, 12]),
        (["1970-01-02T12:00:00Z", "Jan 5, 1970", "03.01.1970"], DateColumn, [1.5, 4, 2]),
    ],
)
def test_kinds_and_values(write, cells, kind, values):
    _, features = featurize(write(column(cells)))
    assert kinds(features.featurizer) == [("x", kind)]
    np.testing.assert_equal(features.cells[:, 0], values)


def test_a_stray_word_is_missing_and_listed(write):
    dataset, features = featurize(write(column([5, 3, "oops", 8, 1])))
    assert np.isnan(features.cells[2, 0])
    assert [repair.name for repair in dataset.repairs] == ["2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y\n7;a\n1,234;a\n", "line 3: '1,234'"),
        (column(["01/02/2024", "03/04/2024"]), "line 2: '01/02/2024'"),
        (column(["5%", "0.07"]), "mixes units"),
        (target([1.5, 2.5, "lost", 3.5, 4.5]), "line 4: 'lost'"),
        (target([3, 4, 5, 3]), 'task="classify" .* task="regress"'),
        (target([*range(30)] * 2), 'task="classify" .* task="regress"'),
        (target(['"1,500"', '"2,500"', '"1,000,000"']), r"a few whole numbers \(1500, 2500, 1000000\)"),
        (target("abcd"), "as with an ID"),
        ("id,y\n1,a\n2,a\n", "no column to learn from"),
        ("a,b\n1,2\n", "target=: a, b"),
        ("1.5,a\n2.5,b\n", "no header"),
        ("x,y\n", "no rows"),
        ("x,y\n1,\n2,\n", "'y' .* is empty"),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(InputError, match=message):
        featurize(write(text))


def test_classes(write):
    assert read(write(target(["NA", "None", "007", "007"]))).targets.classes == ["007", "NA", "None"]
    dataset = read(write(target([3, 3.0, "", 4])), targets=Labels)
    assert (dataset.targets.classes, dataset.skipped[0].name) == (["3", "4"], "2")


def test_a_table_for_each_split(write, tmp_path):
    write(CLEAN, "train.csv")
    write("y;Town;size\n1,5;Chur;1200,25\n", "test.csv")
    dataset, features = featurize(tmp_path)
    assert (len(dataset), dataset.ids[3], dataset.splits[3]) == (4, "test.csv:0", "test")
    assert features.hashes[3] == features.hashes[1]


def test_rows_for_a_model(write):
    both, size = fit(write(CLEAN)), fit(write("size,y\n1.5,10.5\n3,20\n"))
    assert later(both, write("note,Town,size\nx,Bern,2\n")).cells[0, 0] == 2
    np.testing.assert_equal(later(size, write('size\n1,5\n""\n')).cells, [[1.5], [np.nan]])
    for text, message in (("size\n1\n", "lacks 1 column.*'town'"), ("size,town\nbig,Bern\n", "line 2: 'big'")):
        with pytest.raises(InputError, match=message):
            later(both, write(text))


def test_the_wrong_kind_of_data(write, photos, tmp_path, monkeypatch):
    photos.one(tmp_path / "in/cat/a.png")
    for path, options, message in (
        (tmp_path / "in", {"unit": "row", "columns": ["size", "town"]}, "not photos"),
        (tmp_path / "in", {"targets": Numbers}, "no numbers to predict"),
        (write(CLEAN), {"unit": "photo"}, "the model reads photos"),
    ):
        with pytest.raises(InputError, match=message):
            read(path, **options)
    monkeypatch.setattr(limits, "MOST_CELLS", 5)
    with pytest.raises(InputError, match="over the limit"):
        read(write(CLEAN))


def test_photos_with_amounts(write, photos, tmp_path):
    photos.one(tmp_path / "a.png")
    dataset = read(write("file_name;price\na.png;2,5\n", "metadata.csv"))
    assert (type(dataset.targets), dataset.targets.values.tolist()) == (Numbers, [2.5])


@pytest.mark.parametrize(
    ("rows", "left"), [("", [0, 1, 2]), ("0,false\n", [0, 1, 2]), ("0,false\n1,TRUE\n2,FALSE\n", [0, 2])]
)
def test_excluding_rows(write, rows, left):
    dataset = exclude(read(write(CLEAN)), write("input,flagged\n" + rows, "suspects.csv"))
    assert dataset.ids.tolist() == left


def test_damaged_files_give_a_result_or_a_message(write):
    rng = random.Random(0)
    pieces = [*',;\t\n\r"\0.-%(é0', "", "1e999", "1e308", "1,234", "NA", "01/02/2024", "label", "split", "y"]
    featurizer = fit(write(CLEAN))
    readers = (featurize, read_probabilities, lambda path: later(featurizer, path))
    for _ in range(500):
        text = rng.choice([CLEAN, "id,label,a,b\n1,a,0.5,0.5\n2,b,0.1,0.9\n", column(["2024-01-05", "13/1/24"])])
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 1, 3, 20]) :]
        for reader in readers:
            with contextlib.suppress(InputError):
                reader(write(text))


ENGLISH, GERMAN = ["1,200.5", "2.25"], ["1.200,5", "2,25"]
DAY_FIRST, MONTH_FIRST = ["13/01/1970", "02/01/1970"], ["01/13/1970", "01/02/1970"]


def trained_on(cells):
    return fit({"x": cells, "y": np.arange(len(cells)) + 0.5})


@pytest.mark.parametrize(
    ("training", "cell", "value"),
    [
        (ENGLISH, "1.101", 1.101),
        (ENGLISH, "1,101", 1101),
        (GERMAN, "1.101", 1101),
        (GERMAN, "1,101", 1.101),
        (DAY_FIRST, "01/02/1970", 31),
        (MONTH_FIRST, "01/02/1970", 1),
    ],
)
def test_a_cell_with_two_readings_gets_trainings(write, training, cell, value):
    for data in ({"x": cell}, write(f"x;note\n{cell};a\n"), write(f'x,note\n"{cell}",a\n', "commas.csv")):
        assert later(trained_on(training), data).cells.tolist() == [[value]]


@pytest.mark.parametrize(
    ("training", "cell", "proof", "value", "words"),
    [
        (ENGLISH, "1.101", "2,5", 2.5, "a decimal point, and other cells here have a decimal comma"),
        (GERMAN, "1.101", "2.5", 2.5, "a decimal comma, and other cells here have a decimal point"),
        (DAY_FIRST, "01/02/1970", "01/13/1970", 12, "the day first, and other cells here have the month first"),
        (MONTH_FIRST, "01/02/1970", "13/01/1970", 12, "the month first, and other cells here have the day first"),
    ],
)
def test_the_other_convention_is_refused_only_where_it_matters(write, training, cell, proof, value, words):
    featurizer = trained_on(training)
    for data, place in (
        (write(f"x;z\n{proof};a\n{cell};a\n"), "line 3"),
        (write(f"x;z\n{cell};{proof}\n", "beside.csv"), "line 2"),
        ({"x": [proof, cell]}, "row 1"),
        ({"x": cell, "z": proof}, "row 0"),
    ):
        with pytest.raises(InputError, match=f"{place}: '{cell}' in 'x' has two readings: .*{words}"):
            later(featurizer, data)
    assert later(featurizer, {"x": proof}).cells.tolist() == [[value]]


def test_a_test_table_is_read_as_the_training_table(write, tmp_path):
    write("x;y\n1,5;1,5\n2,5;2,5\n", "train.csv")
    write("x,y\n1.101,3\n", "test.csv")
    assert featurize(tmp_path)[1].cells[:, 0].tolist() == [1.5, 2.5, 1101]
    write("x,y\n1.101,3.5\n", "test.csv")
    with pytest.raises(InputError, match=r"test\.csv, line 2: '1\.101' in 'x' has two readings"):
        featurize(tmp_path)


def test_where_training_showed_no_convention_other_cells_must_prove_it(write):
    featurizer = fit(write("x;when;y\n7;2024-01-05;a\n9;2024-03-01;a\n"))
    assert later(featurizer, {"x": ["1.101", "2,5"], "when": DAY_FIRST}).cells.tolist() == [[1101, 12], [2.5, 1]]
    for row, message in (
        ({"x": "1.101", "when": "1970-01-02"}, r"may be 1\.101 or 1101"),
        ({"x": "7", "when": "02/01/1970"}, "may have the day or the month first"),
    ):
        with pytest.raises(InputError, match=message):
            later(featurizer, row)


def test_a_column_from_an_older_run_leaves_the_convention_to_each_table():
    featurizer = replace(trained_on(GERMAN), columns=(NumberColumn("x", None, None),))
    assert later(featurizer, {"x": "1.101"}).cells.tolist() == [[1.101]]
    assert later(featurizer, {"x": ["1.101 €", "2,5 €"]}).cells.tolist() == [[1101], [2.5]]


@pytest.mark.parametrize("number", [1.101, np.float64(1.101), Decimal("1.101")], ids=["float", "numpy", "decimal"])
def test_a_number_in_memory_has_one_reading(number):
    np.testing.assert_equal(
        later(trained_on(GERMAN), {"x": [number, None, pd.NA]}).cells[:, 0], [1.101, np.nan, np.nan]
    )
    np.testing.assert_equal(later(trained_on(GERMAN), {"x": [number, "n/a"]}).cells[:, 0], [1.101, np.nan])


@pytest.mark.parametrize(
    ("training", "cell", "message"),
    [
        (["$5", "$7"], "5 €", r"has the unit €, and training had \$"),
        (["5%", "7%"], "$5", r"has the unit \$, and training had %"),
        (["5", "7"], "5%", "has the unit %, and training had none"),
    ],
)
def test_another_unit_than_trainings_is_refused(training, cell, message):
    featurizer = trained_on(training)
    assert later(featurizer, {"x": training[0]}).cells.tolist() == [[5]]
    with pytest.raises(InputError, match=f"row 0: .* in 'x' {message}"):
        later(featurizer, {"x": cell})


def test_a_column_keeps_its_kind():
    featurizer = trained_on(["007", "007", "12", "12", "12", "b"])
    assert later(featurizer, {"x": ["12"]}).cells.tolist() == later(featurizer, {"x": [12]}).cells.tolist() == [[0]]
    with pytest.raises(InputError, match="row 0: '12' in 'x' is not a date, as it was in training"):
        later(trained_on(DAY_FIRST), {"x": ["12"]})


@pytest.mark.parametrize("separator", ",;\t")
def test_rows_are_numbered_as_pandas_would(write, separator):
    lines = ["x,y", "1.5,10.5", "", ",", "2.5,20", "  ", "x,y", "", "4.5,30"]
    path = write("\n".join(lines).replace(",", separator))
    frame = pd.read_csv(path, sep=separator, dtype=str)
    assert frame.index[frame["x"].str.contains(".", regex=False, na=False)].tolist() == [0, 2, 4]
    training, asked = read(path), read_rows([path], ReadOptions(columns=["x"]))
    assert training.ids.tolist() == asked.ids.tolist() == [0, 2, 4]
    assert training.rows.lines().tolist() == [2, 5, 9]
    assert asked.skipped == (("1", "empty, or the header again"), ("3", "empty, or the header again"))
    assert exclude(training, write("input\n2\n", "suspects.csv")).targets.values.tolist() == [10.5, 30]


def made_up_rows(rng, count, decimal, order):
    """Rows of text in one convention, in which many cells have two readings, and their true values."""
    marks = str.maketrans(".,", ",." if decimal == "," else ".,")
    rows, truth = [], []
    for _ in range(count):
        amount = round(rng.uniform(-999, 999), rng.choice([0, 1, 3, 3]))
        whole, day = rng.choice([rng.randrange(999), rng.randrange(1000, 999_999)]), rng.randrange(20_000)
        cells = [f"{amount:,g}", f"{whole:,} €", (date(1970, 1, 1) + timedelta(day)).strftime(order)]
        values = [float(cells[0]), whole, day]
        if rng.random() < 0.2:
            place = rng.randrange(3)
            cells[place], values[place] = rng.choice(["", "NA"]), np.nan
        rows.append([cell.translate(marks) for cell in cells] + [rng.choice(["Bern", "Chur"])])
        truth.append(values)
    return rows, truth


@pytest.mark.parametrize("order", ["%d/%m/%Y", "%m/%d/%Y"], ids=["day first", "month first"])
@pytest.mark.parametrize("decimal", ".,", ids=["English", "German"])
def test_a_row_alone_gives_the_cells_that_it_gives_in_its_table(write, decimal, order):
    names, rng = ["amount", "price", "when", "town", "y"], random.Random(0)

    def as_file(rows, separator):
        lines = ([*row, "a"] for row in rows)
        return write("".join(separator.join(f'"{cell}"' for cell in line) + "\n" for line in [names, *lines]))

    def forms(rows):
        yield from (as_file(rows, separator) for separator in ",;")
        yield [dict(zip(names, row, strict=False)) for row in rows]

    def cells_or_none(featurizer, data):
        try:
            return later(featurizer, data).cells
        except InputError as error:
            assert re.search(r"(line|row) \d+: '.+' in '\w+' (may be|may have)", str(error))
            return None

    rows, truth = made_up_rows(rng, 40, decimal, order)
    shown = fit(as_file(made_up_rows(rng, 40, decimal, order)[0], ";"))
    unshown = fit(as_file([["5", "3 €", "2024-01-05", "Bern"], ["7", "9 €", "2024-03-01", "Chur"]] * 2, ";"))
    for featurizer in (shown, unshown):
        for data in forms(rows):
            np.testing.assert_equal((whole := later(featurizer, data).cells)[:, :3], truth)
        refused = 0
        for row, expected in zip(rows, whole, strict=True):
            for data in forms([row]):
                if (alone := cells_or_none(featurizer, data)) is None:
                    refused += 1
                else:
                    np.testing.assert_equal(alone, [expected], err_msg=str(row))
        assert refused == 0 if featurizer is shown else 0 < refused < 3 * len(rows)


MIXED = """size,rooms,town,zone,lift,built,y
1.101,3,Bern,1,True,2024-01-05,10.5
1200.25,,Chur,2,False,,20.25
,4,bern,,True,1999-12-31,30.5
-3,2,,x,,2024-02-01,41.5
7.5,3,Zürich,x,False,1970-01-02,52.5
0,12,Chur,2,True,2010-06-30,60.75
"""


def in_pandas(**options):
    return pd.read_csv(io.StringIO(MIXED), **options)


def in_polars(**options):
    return pl.read_csv(MIXED.encode(), **options)


IN_MEMORY = {
    "pandas": in_pandas,
    "pandas object": lambda: in_pandas().astype(object),
    "pandas str": lambda: in_pandas(dtype=str),
    "pandas nullable": lambda: in_pandas(dtype_backend="numpy_nullable"),
    "pandas arrow": lambda: in_pandas(dtype_backend="pyarrow"),
    "pandas categorical": lambda: in_pandas(dtype=dict.fromkeys(["town", "zone", "lift", "built"], "category")),
    "pandas datetime": lambda: in_pandas(parse_dates=["built"]),
    "polars": in_polars,
    "polars str": lambda: in_polars(infer_schema=False),
    "polars date": lambda: in_polars(try_parse_dates=True),
    "polars categorical": lambda: in_polars(schema_overrides={"town": pl.Categorical, "built": pl.Datetime}),
    "arrow": lambda: in_polars(try_parse_dates=True).to_arrow(),
    "arrow from pandas": lambda: pa.Table.from_pandas(in_pandas(parse_dates=["built"], dtype={"town": "category"})),
    "dicts": lambda: in_polars(try_parse_dates=True).to_dicts(),
    "dicts with NaN": lambda: in_pandas(parse_dates=["built"]).to_dict("records"),
    "dicts with NA": lambda: [row._asdict() for row in in_pandas().convert_dtypes().itertuples(index=False)],
    "dicts without the missing": lambda: [
        {name: cell for name, cell in row.items() if cell is not None} for row in in_polars().to_dicts()
    ],
}


@pytest.mark.parametrize("form", IN_MEMORY)
def test_a_table_in_memory_gives_the_features_of_its_file(write, form):
    (saved, expected), data = featurize(write(MIXED)), IN_MEMORY[form]()
    dataset, own = featurize(data)
    assert [kind for _, kind in kinds(own.featurizer)] == [NumberColumn] * 2 + [CategoryColumn] * 3 + [DateColumn]
    assert own.featurizer.columns[2:] == expected.featurizer.columns[2:]
    assert (dataset.ids.tolist(), dataset.targets.values.tolist()) == (
        saved.ids.tolist(),
        saved.targets.values.tolist(),
    )
    for features in (own, later(expected.featurizer, data), later(own.featurizer, write(MIXED))):
        np.testing.assert_equal(features.cells, expected.cells)
        np.testing.assert_equal(features.hashes, expected.hashes)
        np.testing.assert_equal(features.vectors(), expected.vectors())


def test_text_in_memory_takes_its_convention_from_other_columns_as_in_a_file(write):
    path = write("price;area;y\n1.200;55,5;1,5\n950;40;2,5\n")
    for data in (path, pd.read_csv(path, sep=";", dtype=str)):
        assert featurize(data)[1].cells.tolist() == [[1200, 55.5], [950, 40]]


def test_a_categorical_of_numbers_is_categories_however_its_missing_values_are_held(write):
    codes = pd.Series([3, 3, None, 12, 12, 3])
    for column in (codes.astype("category"), codes.astype("Int64").astype("category")):
        featurizer = trained_on(column)
        assert featurizer.columns == (CategoryColumn("x", ("3", "12")),)
        for data in ({"x": column}, {"x": codes}, write('x\n3\n3\n""\n12\n12\n3\n')):
            np.testing.assert_equal(later(featurizer, data).cells[:, 0], [0, 0, np.nan, 1, 1, 0])
