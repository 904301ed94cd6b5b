import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from minibugs.data import read_data
from minibugs.errors import DataError


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (3, 3),
        (None, None),
        (True, 1),
        ("heads", "heads"),
        (range(2), [0, 1]),
        ([[1, None], [True, 2.5]], [[1, None], [1, 2.5]]),
        ([1, "NA", "2.5"], [1, None, 2.5]),
        ([["a", None], ["b", np.nan]], [["a", None], ["b", None]]),
        (np.arange(4).reshape(2, 2).T, [[0, 2], [1, 3]]),
        (np.ma.array([1, 2], mask=[False, True]), [1, None]),
        (np.ma.array(["a", "b"], mask=[False, True]), ["a", None]),
        (pd.Series([1, None], dtype="Int64"), [1, None]),
        (pd.Series([True, None], dtype="boolean"), [1, None]),
        (pd.Series(["a", None], dtype="string"), ["a", None]),
        (pd.DataFrame([[1, 2]]), [[1, 2]]),
        (pl.Series([1, None]), [1, None]),
        (pl.Series([True, None]), [1, None]),
        (pl.Series(["b", None, "a"], dtype=pl.Categorical), ["b", None, "a"]),
    ],
)
def test_python_values(plain, value, expected):
    assert plain(read_data({"x": value})) == {"x": expected}


def test_the_callers_array_is_not_shared():
    array = np.zeros(2)
    assert not np.shares_memory(read_data({"x": array}).variables["x"].values, array)


@pytest.mark.parametrize(
    "value",
    [
        pd.Categorical(["hi", None, "lo"], ["lo", "hi"]),
        pd.Series(pd.Categorical(["hi", None, "lo"], ["lo", "hi"])),
        pl.Series(["hi", None, "lo"], dtype=pl.Enum(["lo", "hi"])),
    ],
)
def test_categories_keep_their_declared_order(value):
    variable = read_data({"g": value}).variables["g"]
    assert variable.labels == ("lo", "hi")
    np.testing.assert_equal(variable.values, [2, np.nan, 1])


@pytest.mark.parametrize("library", [pd, pl])
def test_frames(plain, library):
    frame = library.DataFrame({"Y": [0.1, None], "day": [datetime.date(2024, 1, 2)] * 2})
    dataset = read_data(frame, known=["y"])
    assert plain(dataset) == {"y": [0.1, None]}
    assert (dataset.variables["y"].origin, dataset.dialect) == ("data", None)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"x": [[1, 2], [3]]}, "x is not a rectangular array"),
        ({"x": [1, 2, "n.d."]}, "x, row 3: 'n.d.' is not a number"),
        ({"x": {"a": 1}}, "x holds a dict"),
        ({"x": [1j]}, "x holds a complex"),
        ({"x": [10**5000, None]}, "x cannot be read"),
        ({"x": np.broadcast_to(0.0, (10**6, 10**6))}, "more elements than the limit"),
        ([1, 2], "a value of type list"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(DataError, match=message):
        read_data(source)


@pytest.mark.parametrize(
    "text",
    [
        '{"x": [1, null], "g": ["a", "b"]}',
        '[{"x": 1, "g": "a"},\n {"g": "b"}]',
        '```json\n{\u201cx\u201d:\xa0[true, "NA"], "g": ["a", "b"]}\n```\n',
    ],
)
def test_json(read, plain, text):
    assert plain(read(text)) == {"x": [1, None], "g": ["a", "b"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"x": 1,\n "y": [1 2]}', "f:2:10: this is not valid JSON"),
        ('{"x": 1,\n "y": [[1], 2]}', "f:2:2: y is not a rectangular array"),
        ('{"x": 1, "x": 2}', "x is given twice"),
        ("[1, 2]", "no names"),
        pytest.param('{"x": ' + "[" * 100_000, "deeper than the limit", id="nesting"),
    ],
)
def test_json_refusals(refusal, text, message):
    assert message in refusal(text)
