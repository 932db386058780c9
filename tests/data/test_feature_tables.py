import contextlib
import random

import numpy as np
import pytest

from myna import InputError
from myna.data.dataset import Column
from myna.data.exclusion import exclude
from myna.data.formats.probabilities import read_probabilities
from myna.data.read import read_dataset, read_rows
from myna.data.tables import table as tables

CLEAN = "size,town,y\n1.5,Bern,10.5\n1200.25,Chur,20\n-3,bern,30\n"
COLUMNS = (Column("size", "number"), Column("town", "text"))


@pytest.fixture
def write(tmp_path):
    def write(text, name="t.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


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
    clean, other = read_dataset(write(CLEAN)), read_dataset(write(text))
    assert (other.task, other.columns, other.examples[2].key) == ("regress", COLUMNS, 2)
    assert other.cells[:3, 0].tolist() == [1.5, 1200.25, -3]
    assert [(e.value, e.digest) for e in other.examples] == [(e.value, e.digest) for e in clean.examples]


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1,234", "5,5"], "number", [1.234, 5.5]),
        (["1,234", "7"], "number", [1234, 7]),  # The target shows that the decimal mark is a point.
        (["１．５", "2.5-", "007"], "number", [1.5, -2.5, 7]),
        (["12%", "NA", "?", "inf", "#N/A"], "number", [12, *[np.nan] * 4]),
        (["01/02/1970", "13/01/1970"], "date", [31, 12]),
        (["1970-01-02T12:00:00Z", "Jan 5, 1970", "03.01.1970"], "date", [1.5, 4, 2]),
    ],
)
def test_kinds_and_values(write, cells, kind, values):
    dataset = read_dataset(write(column(cells)))
    assert dataset.columns[0].kind == kind
    np.testing.assert_equal(dataset.cells[:, 0], values)


def test_a_stray_word_is_a_listed_gap(write):
    dataset = read_dataset(write(column([5, 3, "oops", 8, 1])))
    assert np.isnan(dataset.cells[2, 0])
    assert [repair.name for repair in dataset.repairs] == ["2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y\n7;a\n1,234;a\n", "line 3: '1,234'"),
        (column(["01/02/2024", "03/04/2024"]), "line 2: '01/02/2024'"),
        (column(["5%", "0.07"]), "mixes units"),
        (target([1.5, 2.5, "lost", 3.5, 4.5]), "line 4: 'lost'"),
        (target([3, 4, 5, 3]), "--task classify .* --task regress"),
        (target([*range(30)] * 2), "--task classify .* --task regress"),
        (target("abcd"), "as with an ID"),
        ("id,y\n1,a\n2,a\n", "no column to learn from"),
        ("a,b\n1,2\n", "--target: a, b"),
        ("1.5,a\n2.5,b\n", "no header"),
        ("x,y\n", "no rows"),
        ("x,y\n1,\n2,\n", "'y' .* is empty"),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(InputError, match=message):
        read_dataset(write(text))


def test_classes(write):
    assert read_dataset(write(target(["NA", "None", "007", "007"]))).classes == ["007", "NA", "None"]
    dataset = read_dataset(write(target([3, 3.0, "", 4])), task="classify")
    assert (dataset.classes, dataset.skipped[0].name) == (["3", "4"], "2")


def test_a_table_for_each_split(write, tmp_path):
    write(CLEAN, "train.csv")
    write("y;Town;size\n1,5;Chur;1200,25\n", "test.csv")
    dataset = read_dataset(tmp_path)
    last = dataset.examples[-1]
    assert (last.name, last.split, last.row, last.digest) == ("test.csv:0", "test", 3, dataset.examples[1].digest)


def test_rows_for_a_model(write):
    assert read_rows([write("note,Town,size\nx,Bern,2\n")], COLUMNS).cells[0, 0] == 2
    np.testing.assert_equal(read_rows([write('size\n1,5\n""\n')], COLUMNS[:1]).cells, [[1.5], [np.nan]])
    for text, message in (("size\n1\n", "lacks 1 column.*'town'"), ("size,town\nbig,Bern\n", "line 2: 'big'")):
        with pytest.raises(InputError, match=message):
            read_rows([write(text)], COLUMNS)


def test_the_wrong_kind_of_data(write, photos, tmp_path, monkeypatch):
    photos.one(tmp_path / "in/cat/a.png")
    for path, options, message in (
        (tmp_path / "in", {"columns": COLUMNS}, "not photos"),
        (tmp_path / "in", {"task": "regress"}, "no numbers to predict"),
        (write(CLEAN), {"photos": True}, "the model reads photos"),
        (write("", "t.xlsx"), {}, "as CSV"),
    ):
        with pytest.raises(InputError, match=message):
            read_dataset(path, **options)
    monkeypatch.setattr(tables, "MOST_CELLS", 5)
    with pytest.raises(InputError, match="over the limit"):
        read_dataset(write(CLEAN))


def test_photos_with_amounts(write, photos, tmp_path):
    photos.one(tmp_path / "a.png")
    dataset = read_dataset(write("file_name;price\na.png;2,5\n", "metadata.csv"))
    assert (dataset.task, dataset.examples[0].value) == ("regress", 2.5)


@pytest.mark.parametrize(
    ("rows", "left"), [("", ["0", "1", "2"]), ("0,false\n", ["1", "2"]), ("0,false\n1,TRUE\n2,FALSE\n", ["0", "2"])]
)
def test_excluding_rows(write, rows, left):
    dataset = exclude(read_dataset(write(CLEAN)), write("input,flagged\n" + rows, "suspects.csv"))
    assert [example.name for example in dataset.examples] == left


@pytest.mark.parametrize(
    "text",
    ["id,label,a,A\n0,a,0.25,0.75\n1,A,0.5,0.5\n", "label;p(a);p(A);bits\na;25 %;75 %;3\nA;49,9 %;49,9 %;1\n"],
)
def test_probabilities(write, text):
    dataset, probabilities = read_probabilities(write(text))
    assert (dataset.names, [(e.key, e.label) for e in dataset.examples]) == (("a", "A"), [(0, "a"), (1, "A")])
    np.testing.assert_allclose(probabilities, [[0.25, 0.75], [0.5, 0.5]])


@pytest.mark.parametrize("row", ["a,-1,2", "a,,1", "a,0.2,0.3", "c,0.5,0.5", "a,3,4"])
def test_bad_probabilities_name_their_line(write, row):
    with pytest.raises(InputError, match="line 3"):
        read_probabilities(write(f"label,a,b\nb,0.1,0.9\n{row}\n"))


@pytest.mark.parametrize("text", [CLEAN, "label,a,b\ncat,0.5,0.5\n"])
def test_other_tables_are_not_probabilities(write, text):
    assert read_probabilities(write(text)) is None


def test_damaged_files_give_a_result_or_a_message(write):
    rng = random.Random(0)
    pieces = [*',;\t\n\r"\0.-%(é0', "", "1e999", "1e308", "1,234", "NA", "01/02/2024", "label", "split", "y"]
    readers = (read_dataset, read_probabilities, lambda path: read_rows([path], COLUMNS))
    for _ in range(500):
        text = rng.choice([CLEAN, "id,label,a,b\n1,a,0.5,0.5\n2,b,0.1,0.9\n", column(["2024-01-05", "13/1/24"])])
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 1, 3, 20]) :]
        for read in readers:
            with contextlib.suppress(InputError):
                read(write(text))
