import numpy as np
import pytest

from minibugs.data import DataVariable, code_labels
from minibugs.errors import DataError


@pytest.fixture
def code(read):
    def code(text, role, levels=None):
        variable = read(text, "g").variables["g"]
        values, coding = code_labels("g", variable, role=role, levels=levels and levels.split())
        return values.tolist(), coding

    return code


@pytest.mark.parametrize("role", ["bernoulli", "number"])
@pytest.mark.parametrize("pair", ["no yes", "N Y", "FALSE TRUE", "f t", "Tails Heads", "t h"])
def test_pairs_are_zero_and_one(code, role, pair):
    zero, one = pair.split()
    assert code(f"{one} {zero} {one}", role) == ([1, 0, 1], {zero: 0, one: 1})


@pytest.mark.parametrize(
    ("text", "role", "levels", "values", "coding"),
    [
        ("1 2", "category", None, [1, 2], {}),
        ("Yes yes YES Yes no", "bernoulli", None, [1, 1, 1, 1, 0], {"no": 0, "Yes": 1}),
        ("h H t", "bernoulli", None, [1, 1, 0], {"t": 0, "h": 1}),
        ("yes yes", "category", None, [2, 2], {"yes": 2}),
        ("t h", "category", None, [2, 1], {"h": 1, "t": 2}),
        ("t", "category", None, [2], {"t": 2}),
        ("t", "number", "f t", [1], {"f": 0, "t": 1}),
        ("t", "bernoulli", "t h", [0], {"t": 0, "h": 1}),
        ("Red blue red Red", "number", None, [2, 1, 2, 2], {"blue": 1, "Red": 2}),
        ("hi LO", "category", "lo mid hi", [3, 1], {"lo": 1, "mid": 2, "hi": 3}),
        ("up down", "bernoulli", "down up", [1, 0], {"down": 0, "up": 1}),
        ("AA aa Aa", "category", "aa Aa AA", [3, 1, 2], {"aa": 1, "Aa": 2, "AA": 3}),
        ("M m f", "category", "f m", [2, 2, 1], {"f": 1, "m": 2}),
        ("20mg 10mg", "category", None, [2, 1], {"10mg": 1, "20mg": 2}),
    ],
)
def test_codings(code, text, role, levels, values, coding):
    assert code(text, role, levels) == (values, coding)


@pytest.mark.parametrize(
    ("text", "role", "levels", "message"),
    [
        ("t t", "bernoulli", None, r"true \(1\) or tails \(0\)\n.*--levels g=f,t"),
        ("T", "number", None, "--levels g="),
        ("up down", "bernoulli", None, "--levels g="),
        ("a b", "bernoulli", "a b c", "needs two levels"),
        ("a b", "category", "a b a", "twice"),
        ("lo lo hgih", "category", "lo high", r"f: g\[3\], in row 3, is 'hgih'.*\n.*mean high"),
        ("AA Aa aa", "category", None, "differ only in letter case"),
        ("12kg 15kg", "number", None, "holds text such as '12kg'"),
        ("$5 $7", "number", None, "without units"),
    ],
)
def test_refusals(code, text, role, levels, message):
    with pytest.raises(DataError, match=message):
        code(text, role, levels)


@pytest.mark.parametrize(
    ("labels", "role", "expected"),
    [
        (("lo", "hi"), "category", [2, np.nan, 1]),
        (("yes", "no"), "bernoulli", [0, np.nan, 1]),
        (("10", "20"), "number", [20, np.nan, 10]),
        (("10", "20"), "category", [2, np.nan, 1]),
    ],
)
def test_factors_and_gaps(labels, role, expected):
    variable = DataVariable(np.array([2, np.nan, 1]), labels)
    np.testing.assert_equal(code_labels("g", variable, role=role, levels=None)[0], expected)
