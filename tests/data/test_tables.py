import pandas as pd
import polars as pl
import pytest

from minibugs.data import read_table
from minibugs.errors import DataError
from minibugs.text import source_from_text

CLEAN = {"dose": [1.5, None, 2000], "sick": ["yes", "no", "yes"]}


@pytest.mark.parametrize(
    "text",
    [
        "dose,sick\n1.5,yes\n,no\n2000,yes\n",
        "dose\tsick\r\n1.5\tyes\r\nNA\tno\r\n2E3\tyes",
        "dose;sick\r1,5;yes\r;no\r2.000,0;yes\r",
        "sep=;\ndose;sick\n1,5;yes\n?;no\n2\xa0000;yes\n",
        "  dose  sick\n   1.5   yes # first\n    NA    no\n  2000   yes\n",
        'dose, sick\n"1.5", yes\n#N/A, no\n"2,000", YES\n',
        "Dose , SICK,\n1.5 , yes ,\n\n,no,\n2000,yes,\n,,\n,,\n",
        "Dose trial\n\ndose sick\n1.5 yes\n* no\n2000 yes\n",
        "Trial,,\nExported,2024,\n,,\n# a, comment\ndose,sick,\n1.5,yes,\n,no,\n2000,yes,\n",
        "| dose | sick |\n|---|---|\n| 1.5 | yes |\n| | no |\n| 2000 | yes |\n",
        "\u201cdose\u201d,sick\n\uff11.5,\u201cyes\u201d\n,no\n2000,\xa0yes\n",
        '"","dose","sick"\n"1",1.5,"yes"\n"2",NA,"no"\n"3",2000,"yes"\n',
        '"dose" "sick"\n"a" 1.5 "yes"\n"b" NA "no"\n"c" 2000 "yes"\n',
        "dose\tsick\na\t1.5\tyes\nb\tNA\tno\nc\t2000\tyes\n",
        "  dose sick\n1  1.5  yes\n2 <NA>   no\n3 2000  yes\n",
    ],
)
def test_a_table_as_people_save_it(read, plain, text):
    assert plain(read(text, known="dose sick theta")) == CLEAN


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y\nh\nt", ["h", "t"]),
        ("y\n1,5\n2,5\n3,25", [1.5, 2.5, 3.25]),
        ('y\n1\n""\n\u22123', [1, None, -3]),
        ("y\nlight blue\ndark red", ["light blue", "dark red"]),
        ('"y"\n"1" 5\n"2" 7', [5, 7]),
        ('"y"\n"1",5\n"2",7', [5, 7]),
        ('A report\n""\ny\n5\n7', [5, 7]),
    ],
)
@pytest.mark.parametrize("known", ["", "y t"])
def test_one_column(read, plain, text, expected, known):
    assert plain(read(text, known=known)) == {"y": expected}


def test_an_empty_row_is_skipped_with_a_note(read, plain):
    dataset = read("y\n\n1\n\n2\n\n")
    assert plain(dataset) == {"y": [1, 2]}
    assert dataset.notes == [
        "f: skipped empty rows, the first at line 4; if they stand for missing values, write NA"
    ]


def test_labels_that_are_also_model_names_are_not_a_header(read, plain):
    assert plain(read("a,b\ny,n\nn,n", known="y n")) == {"a": ["y", "n"], "b": ["n", "n"]}


def test_headings_match_names_only_beyond_doubt(read):
    dataset = read("Body Weight,N,n,AGE\n1,2,3,4", known="body.weight n age Age")
    assert list(dataset.variables) == ["body.weight", "N", "n", "AGE"]
    assert dataset.notes == ["f: read column 'Body Weight' as body.weight"]


def test_a_messy_column_is_an_error_only_if_it_is_used(read, plain, refusal):
    text = 'y,note\n1,"ill,\nsent home"\n2,38.5\n'
    assert plain(read(text, known="y")) == {"y": [1, 2]}
    assert "f:4:3: note: '38.5'" in refusal(text + "3,well\n", known="y note")


def test_other_columns_tell_what_a_comma_is(read, plain):
    assert plain(read("x;y\n1,234;2,5")) == {"x": [1.234], "y": [2.5]}


@pytest.mark.parametrize(
    "text",
    [
        "x[] Y[,1] Y[,2]\n1 2 3\n4 NA 6\nEND\n\n",
        "Y[, 2]\tx[]\tY[, 1] # interleaved\n\t3\t1\t2\n\t6\t4\tNA\n",
        "x,Y[,1],Y[,2]\n1,2,3\n4,,6\n",
    ],
)
def test_bugs_rectangular(read, plain, text):
    dataset = read(text)
    assert plain(dataset) == {"x": [1, 4], "Y": [[2, 3], [None, 6]]}
    assert dataset.dialect == "bugs"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Y[,2,1] Y[,1,2]\n1 2", [[[None, 2], [1, None]]]),
        ("Y[1],Y[2]\n1,2", [1, 2]),
        ("Y[1],Y[2]\n1,2\n3,4", [[1, 2], [3, 4]]),
        ("Y[,1] Y[,2]\na b\nc a", [["a", "b"], ["c", "a"]]),
    ],
)
def test_subscripts_in_headings(read, plain, text, expected):
    assert plain(read(text)) == {"Y": expected}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n3,1.2x", "f:3:3: y: '1.2x' is not a number"),
        ("x,y\n1,2\n3,12 kg", "f:3:3: y: '12 kg' is not a number"),
        ("x,y\n1,2\n3,1_2", "'1_2' is not a number"),
        ("x,y\n#DIV/0!,2\n3,4", "f:2:1: x: '#DIV/0!' is a spreadsheet's error"),
        ('x,y\n"1,234",2', "f:2:2: x: '1,234' could be 1234 or 1.234"),
        ("x;y\n1.234;2,5", "'1.234' could be 1234 or 1.234"),
        ("x;y\n1.5;1\n2,5;1", "f:3:1: x: '2,5' is not one number"),
        ("x,y\n1,2\n3\n4,5", "f:3:1: the table has 2 columns, but this row has 1"),
        ("x,y\n1,5,2\n2,5,3", "this row has 3"),
        ("id,y\na,1\nb,2\nTotal,3", "f:4:1: id: 'Total' looks like a row of totals"),
        ("id,y\n#1,5\n#2,6", "f:2:1: this could be a row or a comment"),
        ("x,y\n1,2\nx,y\n3,4", "f:3:1: the header appears again"),
        ("x,x\n1,2", "two columns are named x"),
        ("x,y\n", "no rows"),
        ("y\nn\ny", "no names"),
        ("y[] y[,1]\n1 2", "do not make one array"),
        ("y[,0]\n1", "do not make one array"),
        ("y[,99999,99999]\n1", "more elements than the limit"),
    ],
)
def test_refusals(refusal, text, message):
    assert message in refusal(text, known="x y")


def cells(table):
    return {name: [c.texts[code] for code in c.codes] for name, c in table.columns.items()}


def test_read_table_gives_raw_texts_and_lines():
    text = "// ~->[CASE-1]->~\n\nNumCases alarm\n3 None\n// note\n1 *\n3 None\n"
    table = read_table(source_from_text("f", text), known=["Alarm"])
    assert cells(table) == {"NumCases": ["3", "1", "3"], "Alarm": ["None", "*", "None"]}
    assert table.columns["Alarm"].texts == ["None", "*"]
    assert [table.line(row) for row in range(len(table))] == [4, 6, 7]
    assert str(table.columns["Alarm"].error(1, "is odd")).startswith("f:6:3: Alarm: '*' is odd")


def test_read_table_keeps_order_over_many_blocks(tmp_path):
    (tmp_path / "f").write_text("a\tb\n" + "No\tYes\nYes\t\n" * 20_000 + "?\tNo\n")
    table = read_table(tmp_path / "f")
    assert cells(table)["b"] == ["Yes", ""] * 20_000 + ["No"]
    assert table.line(40_000) == 40_002


@pytest.mark.parametrize("library", [pd, pl])
def test_read_table_from_a_frame(library):
    table = read_table(library.DataFrame({"a": ["u", None], "n": [None, 2.0]}), known=["A"])
    assert cells(table) == {"A": ["u", ""], "n": ["", "2"]}
    assert table.line(0) is None
    assert str(table.columns["n"].error(1, "is odd")) == "n, row 2: '2' is odd"


def test_read_table_needs_a_header():
    with pytest.raises(DataError, match="no header"):
        read_table(source_from_text("f", "1,2\n3,4"))


def test_a_table_of_labels_is_not_bare_values_of_the_one_variable_that_it_lacks(read, plain):
    dataset = read("Sky,Lawn\nsun,dry\nrain,wet\n", "Shoes", known="Sky Lawn")
    assert plain(dataset) == {"Sky": ["sun", "rain"], "Lawn": ["dry", "wet"]}


@pytest.mark.parametrize(
    "text",
    [
        "x[]\tY[,1]\tY[,2]\n1\t2\t3  # first\n4\tNA\t6 #NICE, 1999\nEND",
        "x[]\tY[,1]\tY[,2]\t#\tStudy, year\n1\t2\t3\t#\tA, 1\n#9\t9\t9\n4\t\t6\t#\tB; 2\nEND",
        "x[] Y[,1] Y[,2]#who\n1 2 3#1\n4 #N/A 6 # O'Neil \"2\nEND # of data",
        "x[]\tY[,1]\tY[,2]\n1\t\t2 3\n4 NA\t6\nEND",
        "x[] Y[,1]\nY[, 2]\n1 2\n3\n4 NA\n6\nEND",
        "x[] # one\nY[,1] Y[,2]\n1 2 3\n4 NA 6\n",
        "x[] Y[,1] Y[,2]\n1 2 3 4 NA 6 END",
        "x[] Y[,1] Y[,2]\n1\n#\n  # so\n2\n3\n4\nNA\n6\n",
        "Data\nx[] Y[,1] Y[,2]\n1 2 3\n4 NA\n6\nEND",
    ],
)
def test_winbugs_takes_comments_anywhere_and_rows_that_wrap(read, plain, text):
    dataset = read(text)
    assert plain(dataset) == {"x": [1, 4], "Y": [[2, 3], [None, 6]]}
    assert not any("empty rows" in note for note in dataset.notes)


@pytest.mark.parametrize(
    "rows", ["1 2 3\n4 5\nEND", "1 2\n3 4\n5 6\nEND", "1 2\n3 4 5\n6 7 8 9\nEND", "1 2 3\n4 5\n6\n"]
)
def test_rows_that_lack_values_are_not_taken_to_wrap(refusal, rows):
    assert "the table has 3 columns" in refusal(f"x[] y[] z[]\n{rows}")


@pytest.mark.parametrize(
    ("text", "counts"),
    [("x;y\n1;12\n2;1.500", ""), ("x,y\n1,2.000\n2,1.500", "y"), ("y\n12\n1.500", "y")],
)
def test_a_point_that_may_separate_thousands(refusal, text, counts):
    assert "could be" in refusal(text, counts=counts)


@pytest.mark.parametrize(
    ("text", "counts", "y"),
    [
        ("x;y\n0.5;12\n2;1.500", "y", [12, 1.5]),
        ("x,y\n1,12\n2,1.500", "", [12, 1.5]),
        ("x;y\n1;2.125\n2;1.500", "", [2.125, 1.5]),
        ("x,y\n1,0.000\n2,2.000", "y", [0, 2]),
        ("x;y\n1;1.234.567\n2;1.500", "y", [1234567, 1500]),
    ],
)
def test_a_point_that_leaves_no_doubt(read, plain, text, counts, y):
    assert plain(read(text, counts=counts))["y"] == y
