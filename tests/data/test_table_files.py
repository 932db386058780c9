"""Every type of file, and every tool's way of writing one, gives the same table."""

import csv
import gzip
import subprocess
import sys
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
from table_reading import featurize, fit, later, read, writer

from myna import InputError
from myna.data.dataset import ReadOptions
from myna.data.read import read_rows
from myna.data.tables import limits
from myna.data.tables.files import has_column, is_surely_table, is_table, read_table
from myna.data.targets import Labels

FRAME = pd.DataFrame(
    {
        "size": [1.101, 1e-12, None, 1200.25, 1 / 3],
        "zone": ["1", "x", "1", None, "x"],
        "lift": [True, False, True, False, True],
        "built": pd.to_datetime(["2024-01-05", None, "1999-12-31", "2010-06-30", "2024-02-01"]),
        "label": ["crème", "pâté", "crème", "£5", "pâté"],
    }
)


def as_json_lines(path):
    milliseconds = (FRAME.built - pd.Timestamp(0)) // pd.Timedelta(milliseconds=1)  # As pandas writes dates.
    FRAME.assign(built=milliseconds.astype("Int64")).to_json(path, orient="records", lines=True, double_precision=15)


SAVERS = {
    "t.csv": FRAME.to_csv,
    "windows.csv": lambda path: FRAME.to_csv(path, encoding="cp1252", index=False),
    "unicode.txt": lambda path: FRAME.to_csv(path, encoding="utf-16", sep="\t", index=False),
    "t.csv.gz": FRAME.to_csv,
    "t.csv.bz2": FRAME.to_csv,
    "T.TSV.XZ": lambda path: FRAME.to_csv(path, sep="\t"),
    "t.jsonl": as_json_lines,
    "t.jsonl.gz": as_json_lines,
    "t.xlsx": FRAME.to_excel,
    "t [1].parquet": lambda path: FRAME.set_axis([9, 2, 7, 4, 1]).to_parquet(path),
    "t.feather": FRAME.to_feather,
}


@pytest.fixture
def write(tmp_path):
    return writer(tmp_path)


@pytest.fixture
def workbook(tmp_path):
    def workbook(hidden=(), **sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hidden else "visible"
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return workbook


def cells(path):
    table = read_table(path)
    return {name: table.cells(place).to_list() for place, name in enumerate(table.names) if name}


@pytest.mark.parametrize("name", SAVERS)
def test_each_type_trains_and_predicts_as_csv_does(name, tmp_path):
    FRAME.to_csv(plain := tmp_path / "plain.csv", index=False)
    SAVERS[name](path := tmp_path / name)
    (_, expected), (dataset, own) = featurize(plain), featurize(path)
    assert (dataset.ids.tolist(), dataset.targets.names.tolist()) == ([0, 1, 2, 3, 4], FRAME.label.tolist())
    assert [type(column) for column in own.featurizer.columns] == [type(c) for c in expected.featurizer.columns]
    for features in (own, later(expected.featurizer, path), later(own.featurizer, plain)):
        np.testing.assert_allclose(features.cells, expected.cells, rtol=1e-14)
    assert has_column(path, "Label")
    assert not has_column(path, "file_name")


@pytest.mark.parametrize("word", ["é", "España", "£5", "5 °C", "Århus", "it’s €"])
@pytest.mark.parametrize("above", [0, 40_000])
def test_one_word_of_windows_1252_anywhere(write, word, above):
    assert cells(write("a,b\n" + "1.5,abc\n" * above + f"2,{word}\n", encoding="cp1252"))["b"][-1] == word


def test_another_code_page_is_not_taken_for_windows_1252(write):
    with pytest.raises(InputError, match=r"t\.csv is not text in UTF-8, UTF-16 or Windows-1252"):
        read_table(write("a,b\n1,Москва\n", encoding="cp1251"))


def test_a_long_cell_leaves_the_processs_limit_as_it_was(write):
    usual = csv.field_size_limit()
    assert list(map(len, cells(write(f'a,b\n1,{"x" * 150_000}\n2,"{"y" * 150_000}"\n'))["b"])) == [150_000] * 2
    assert csv.field_size_limit() == usual


BARS = "|  a  |   town   | y |\n{0}\n| 1.5 | La Chaux | 7 |\n| {1} | {1} | 8 |\n|  -3 | Bern     | 9 |\n"
BORDER = "+-----+----------+---+"
ALIGNED = "a     town      y\n----- --------- -\n1.5   La Chaux  7\n{0:<6}{0:<10}8\n-3    Bern      9\n"
TOOLS = {
    "write.csv": '"","a","town","y"\n"1",1.5,"La Chaux",7\n"2",NA,NA,8\n"3",-3,"Bern",9\n',
    "write.table": '"a" "town" "y"\n"1" 1.5 "La Chaux" 7\n"2" NA NA 8\n"3" -3 "Bern" 9\n',
    "write.table, no row names": '"a" "town" "y"\n1.5 "La Chaux" 7\nNA NA 8\n-3 "Bern" 9\n',
    "write.table, commas": '"a","town","y"\n"x",1.5,"La Chaux",7\n"w",NA,NA,8\n"z",-3,"Bern",9\n',
    "write.table, no quotes": "a\ttown\ty\nx\t1.5\tLa Chaux\t7\nw\t\t\t8\nz\t-3\tBern\t9\n",
    "pandas, no index label": "a,town,y\n0,1.5,La Chaux,7\n1,,,8\n2,-3,Bern,9\n",
    "Excel": "sep=;\r\na;town;y\r\n1.5;La Chaux;7\r\n#N/A;#N/A;8\r\n-3;Bern;9\r\n",
    "Excel, any separator": "sep=^\na^town^y\n1.5^La Chaux^7\n^^8\n-3^Bern^9\n",
    "psql": "  a  |   town   | y \n-----+----------+---\n 1.5 | La Chaux | 7\n     |          | 8\n"
    "  -3 | Bern     | 9\n(3 rows)\n\n",
    "psql -A": "a|town|y\n1.5|La Chaux|7\n||8\n-3|Bern|9\n(3 rows)\n",
    "COPY": "a\ttown\ty\n1.5\tLa Chaux\t7\n\\N\t\\N\t8\n-3\tBern\t9\n",
    "mysql": f"mysql> select a, town, y from t;\n{BORDER}\n{BARS.format(BORDER, 'NULL')}{BORDER}\n"
    "3 rows in set (0.00 sec)\n",
    "mysql --batch": "a\ttown\ty\n1.5\tLa Chaux\t7\nNULL\tNULL\t8\n-3\tBern\t9\n",
    "sqlite3 -column": ALIGNED.format(""),
    "sqlite3 -box": "┌─┬─┬─┐\n" + BARS.format("├─┼─┼─┤", "").replace("|", "│") + "└─┴─┴─┘\n",
    "DBeaver": "a  |town    |y|\n---+--------+-+\n1.5|La Chaux|7|\n[NULL]|[NULL]|8|\n -3|Bern    |9|\n",
    "SSMS": "\ufeff" + ALIGNED.format("NULL") + "\n(3 rows affected)\n\n\nCompletion time: 2024-01-05T10:00:00\n",
    "sqlcmd": "a,town,y\n-,----,-\n1.5,La Chaux,7\nNULL,NULL,8\n-3,Bern,9\n\n(3 rows affected)\n",
    "Markdown": "```\n" + BARS.format("|----:|:---------|--:|", "") + "```\n",
}


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("tool", TOOLS)
def test_each_tools_defaults(write, tool, end):
    path = write(TOOLS[tool].replace("\r", "").replace("\n", end), "t.txt")
    assert cells(path) == {"a": ["1.5", "", "-3"], "town": ["La Chaux", "", "Bern"], "y": ["7", "8", "9"]}
    asked = read_rows([path], ReadOptions(columns=["a", "town"]))
    assert asked.ids.tolist() == [0, 1, 2]
    assert "Bern" in TOOLS[tool].split("\n")[asked.rows.lines()[2] - 1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"a","b"\n1,"NA"\n2,NA\n3,"x,NA,y"\n', {"a": ["1", "2", "3"], "b": ["NA", "", "x,NA,y"]}),
        ('"a","b"\n1,NA\n2,EU\n', {"a": ["1", "2"], "b": ["NA", "EU"]}),
        (
            '"a" "b"\n"1" "5\\" pipe" "C:\\"\n"2" "x" 1\n"3" "y" 2\n',
            {"a": ['5" pipe', "x", "y"], "b": ["C:\\", "1", "2"]},
        ),
        ('"a"\n"1" 0.5\n', {"a": ["0.5"]}),
        ("     a  b\n0  1.5  x\n1  2.5  y\n2  NaN  z\n", {"a": ["1.5", "2.5", ""], "b": ["x", "y", "z"]}),
        (" a \n---\n 1\n(1 row)\n", {"a": ["1"]}),
        ("town\nNew York\nSan Jose\n", {"town": ["New York", "San Jose"]}),
        ("a,tags\n1,x|y|z\n2,y|z|w\n", {"a": ["1", "2"], "tags": ["x|y|z", "y|z|w"]}),
        ("a,b\n1,2\n---,---\n", {"a": ["1", "---"], "b": ["2", "---"]}),
        ("Report\n------\na\tb\n1\t2\n3\t4\n", {"a": ["1", "3"], "b": ["2", "4"]}),
    ],
)
def test_text_that_looks_like_another_tools(write, text, expected):
    assert cells(write(text)) == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.txt", "a     b\n----- -\nlonger 1\n", "line 3: the cells do not line up"),
        ("t.txt", "1.5|a\n2.5|b\n", "no header"),
        ("t.csv", 'x,y\n1,a\n2,"b\n3,c\n', "line 3: broken quoting"),
        ("t.jsonl", '{"y": 1}\n\n[1]\n', "line 3 is not a JSON object"),
        ("t.jsonl", '{"y": "\\ud800"}\n', "half of a character"),
        *((name, "", "") for name in ("t.csv", "t.jsonl", "t.xlsx", "t.parquet")),
        *((name, "x,y\n1,2\n", "Save it again") for name in ("t.csv.gz", "t.csv.xz", "t.xls", "t.ods", "t.feather")),
    ],
)
def test_refusals_name_the_file(write, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(write(text, name), target="y")


@pytest.mark.parametrize(
    ("labels", "classes"),
    [("0 1 NA 1.0 nan", ["0", "1"]), ("TRUE NA FALSE True", ["FALSE", "TRUE"]), ("EU NA NULL", ["EU", "NA"])],
)
def test_missing_labels(write, labels, classes):
    dataset = read(write("x,y\n" + "".join(f"1,{label}\n" for label in labels.split())), targets=Labels)
    assert dataset.targets.classes == classes
    assert {remark.reason for remark in dataset.skipped} == {"no label"}


def test_unquoted_decimal_commas_are_no_row_names(write):
    with pytest.raises(InputError, match="line 2: 3 cells under 2 columns"):
        read_table(write("x,y\n1,5,a\n7,2,b\n4,1,a\n"), ["x"])


ROWS = [["x", "y"], [1.5, 10.5], [2.5, 20.5], [3.5, 40.5]]
NOTES = [["column", "meaning"], ["x", "a length"], ["z", "unused"]]


def test_a_sheet_with_a_title_an_empty_row_and_totals(workbook):
    rows = [[], [None, "Flats"], [], [None, "id", "x", "y"], [None, 7, 1.101, 2.5], [], [None, 8, 2, 3.5]]
    dataset, features = featurize(workbook(flats=[*rows, [None, "Total", 3.101, 6]]))
    assert (dataset.ids.tolist(), dataset.rows.lines().tolist()) == ([0, 2], [5, 7])
    assert (features.cells[:, 0].tolist(), dataset.skipped) == ([1.101, 2], (("3", "a row of totals"),))


def test_a_row_of_units_is_skipped(write, workbook):
    for path in (write("x,y\nm²,$\n1.5,10.5\n2.5,20.5\n3.5,40.5\n"), workbook(data=[ROWS[0], ["m²", "$"], *ROWS[1:]])):
        for dataset in (read(path), read_rows([path], ReadOptions(columns=["x"]))):
            assert (dataset.ids.tolist(), dataset.skipped) == ([1, 2, 3], (("0", "a row of units"),))
    assert len(read(write("x,y\noops,a\n1,a\n2,b\n"))) == 3


def test_the_sheet_with_the_wanted_columns_is_read(workbook):
    path = workbook(notes=NOTES, old=ROWS[:2], data=ROWS, hidden=["old"])
    assert read(path).notes == (f"Reading {path}, sheet 'data'.",)
    assert read(workbook(notes=NOTES[:1], data=ROWS), target="y").targets.values.tolist() == [10.5, 20.5, 40.5]
    path = workbook(notes=[["Made by hand"], ["In 2024"]], data=ROWS)
    assert later(fit(path), path).cells[:, 0].tolist() == [1.5, 2.5, 3.5]


def test_sheets_are_splits_as_files_are(workbook):
    dataset = read(workbook(Test=ROWS[:2], Train=ROWS))
    assert (dataset.ids[3], dataset.splits.tolist()) == ("Test:0", ["train"] * 3 + ["test"])
    path = workbook(north=ROWS, south=ROWS[:2])
    assert read_rows([path], ReadOptions(columns=["x"])).ids.tolist() == ["north:0", "north:1", "north:2", "south:0"]
    for reader in (read, read_table):
        with pytest.raises(InputError, match=r"t\.xlsx holds several tables \(north, south\)"):
            reader(path)


def test_a_folder_with_splits_of_two_types(tmp_path):
    FRAME.to_csv(tmp_path / "train.csv")
    FRAME.to_parquet(tmp_path / "test.parquet")
    dataset, features = featurize(tmp_path)
    assert (dataset.split_sizes, dataset.rows.lines()) == ({"train": 5, "test": 5}, None)
    np.testing.assert_equal(features.cells[:5], features.cells[5:])


def test_a_model_of_typed_numbers_takes_each_files_decimal_mark(write, workbook):
    featurizer = fit(workbook(data=ROWS))
    for text, value in (("x;z\n1,101;2,5\n", 1.101), ("x;z\n1.101;2,5\n", 1101), ("x,z\n1.101,a\n", 1.101)):
        assert later(featurizer, write(text)).cells.tolist() == [[value]]
    with pytest.raises(InputError, match=r"may be 1\.101 or 1101"):
        later(featurizer, write("x;z\n1,101;a\n"))


def test_typed_cells_keep_their_value_under_trainings_formats(write, workbook):
    featurizer = fit(write("x;when;y\n1.200,5;13/01/1970;1,5\n2,5;02/01/1970;2,5\n"))
    path = workbook(new=[["x", "when"], [1.101, date(1970, 2, 1)], ["n/a", "02/01/1970"]])
    np.testing.assert_equal(later(featurizer, path).cells, [[1.101, 31], [np.nan, 1]])
    assert later(featurizer, write('{"x": 1.101, "when": 864043200000}', "t.jsonl")).cells.tolist() == [
        [1.101, 10_000.5]
    ]


def test_a_workbooks_percentage_is_not_taken_for_a_hundredth_of_it(write, workbook):
    featurizer = fit(write("x,y\n12%,1.5\n30%,2.5\n"))
    assert later(featurizer, workbook(new=[["x"], [12], [0]])).cells.tolist() == [[12], [0]]
    with pytest.raises(InputError, match=r"row 2 of the sheet: '0\.12' in 'x' may be a fraction"):
        later(featurizer, workbook(new=[["x"], [0.12]]))


@pytest.mark.parametrize("name", SAVERS)
def test_the_limit_of_cells_holds_for_each_type(name, tmp_path, monkeypatch):
    SAVERS[name](tmp_path / name)
    monkeypatch.setattr(limits, "MOST_CELLS", 20)
    with pytest.raises(InputError, match="over the limit"):
        read_table(tmp_path / name)


def test_the_limit_of_bytes_holds_for_what_a_file_expands_to(tmp_path, monkeypatch):
    frame = pd.DataFrame({"a": [f"{i}" + "x" * 30_000 for i in range(9)]})
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(frame.to_csv().encode()))
    frame.to_excel(tmp_path / "t.xlsx")
    frame.to_parquet(tmp_path / "t.parquet", compression="zstd")
    monkeypatch.setattr(limits, "MOST_BYTES", 100_000)
    for path in tmp_path.iterdir():
        assert path.stat().st_size < limits.MOST_BYTES
        with pytest.raises(InputError, match="over the limit"):
            read_table(path)


def test_a_stray_cell_in_a_sheets_far_corner(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="limit"):
        read_table(tmp_path / "t.xlsx")


def test_a_name_alone_does_not_make_plain_text_a_table(tmp_path):
    names = ["t.csv.gz", "t.parquet", "0.txt", "~$t.xlsx", "t.tar.gz", "t.json"]
    assert [is_table(tmp_path / name) for name in names] == [True, True, True, False, False, False]
    assert [is_surely_table(tmp_path / name) for name in names] == [True, True, False, False, False, False]


def test_a_csv_file_needs_no_other_types_library(write):
    code = "import sys, pathlib, myna.data.tables.files as f; f.read_table(pathlib.Path(sys.argv[1]))\n"
    code += "print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, write("a,b\n1,2\n")], capture_output=True, text=True, check=True)
    assert not {"pandas", "pyarrow", "python_calamine", "torch"} & set(done.stdout.split())
