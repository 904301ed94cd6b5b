import pytest


@pytest.mark.parametrize(
    "text",
    [
        "1\n0\n1\n1\n",
        "1 0 1 1",
        "1,0,1,1",
        "1, 0,\r\n1, 1,\r\n",
        "1;0;1;1",
        "1\xa00\t1 1",
        "# tosses\n1 0 # two more\n\n1.0 1E+00\nEND\n",
        "```\n1 0 1 1\n```\n",
        "toss\n1\n0\n1\n1",
        "[1, 0, 1, 1]",
        "c(1, 0, 1, 1)",
    ],
)
@pytest.mark.parametrize("shape", [None, (4,)])
def test_one_vector_in_any_layout(read, plain, text, shape):
    assert plain(read(text, ("toss", shape))) == {"toss": [1, 0, 1, 1]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("h, t, t", ["h", "t", "t"]),
        ("y\nn\nn", ["y", "n", "n"]),
        ("t\nh\nNA", ["t", "h", None]),
        ("light blue, red", ["light blue", "red"]),
        ('"light blue" \u201cdark red\u201d', ["light blue", "dark red"]),
        ("1,,0", [1, None, 0]),
        ("1,5; 2,5", [1.5, 2.5]),
        ("100,200,300", [100, 200, 300]),
    ],
)
def test_labels_gaps_and_commas(read, plain, text, expected):
    assert plain(read(text, "y", known="t n")) == {"y": expected}


def test_declared_size_tells_what_a_comma_is(read, plain):
    assert plain(read("1,5\n2,5", ("y", (2,)))) == {"y": [1.5, 2.5]}
    assert plain(read("1,5\n2,5", ("y", (4,)))) == {"y": [1, 5, 2, 5]}


@pytest.mark.parametrize("text", ["1 2 3\n4 5 6", "1,2,3\n4,5,6", "1 2\n3\n4 5\n6", "1 2 3 4 5 6"])
def test_a_matrix_takes_a_column_for_each_second_index(read, plain, text):
    dataset = read(text, ("x", (2,)), ("Y", (2, 2)))
    assert plain(dataset) == {"x": [1, 4], "Y": [[2, 3], [5, 6]]}
    assert dataset.dialect is None


def test_empty_cells_keep_their_columns(read, plain):
    assert plain(read("1\t\th\n\t5\tt", "x", "y", "z")) == {
        "x": [1, None],
        "y": [None, 5],
        "z": ["h", "t"],
    }


def test_scalars(read, plain):
    assert plain(read("5 0.5", ("N", ()), ("p", ()))) == {"N": 5, "p": 0.5}


@pytest.mark.parametrize(
    ("text", "note"), [("1\n\n3", "rows, the first at line 2"), ("1\t\t3", "cells")]
)
def test_what_may_be_a_gap_is_skipped_with_a_note(read, plain, text, note):
    dataset = read(text, "x")
    assert plain(dataset) == {"x": [1, 3]}
    assert f"skipped empty {note}" in dataset.notes[0]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("1 0 1", [], "f:1:1: these values have no names"),
        ("h\nt\nt", [], 'data x, y in "f"'),
        ("1 0\n1", [("x", (4,))], "f:2:1: the file has 3 values for x, but the model calls for 4"),
        ("1 0\n1 1", [("x", (3,))], "f:2:3: the file has 4 values"),
        ("1 2\n3", ["x", "y"], "calls for rows of 2"),
        ("1 2 3\n4 5 6", ["x", "y"], "f:1:5: a row of x, y has 2 values"),
        ("1 2 3\n4 5 6", [("x", (3,)), ("y", (3,))], "2 lines of 3 values"),
        ("1 2 3", [("x", (1,)), ("y", (2,))], "declared lengths differ"),
        ("1 2", [("x", (2, 0))], "are zero"),
        ('"",""', ["x", "y"], "has 0 values"),
        ("1\n0\n1.2x", ["x"], "f:3:1: x: '1.2x' is not a number"),
        ("1\n#DIV/0!\n0", ["x"], "f:2:1: x: '#DIV/0!' is a spreadsheet's error"),
        ("h t 1 h", ["x"], "f:1:5: x: '1' is a number among labels"),
        ("1,5\n2,5", ["x"], "'1,5' could be one number or several"),
        ("1,234, 2,345", ["x"], "'1,234' could be one number or several"),
        ("1\xa0234", ["x"], "could be one number or two"),
        ("# nothing\n\n", ["x"], "f holds no data"),
    ],
)
def test_refusals(refusal, text, columns, message):
    assert message in refusal(text, *columns)
