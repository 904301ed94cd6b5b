"""Seeded random tests: what is written is read back, and no input raises a foreign error."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from minibugs.data import code_labels, merge, read_data, write_data
from minibugs.errors import DataError

seeded = settings(derandomize=True, deadline=None, max_examples=60)
names = st.sampled_from(["x", "y", "Y", "N", "t", "T", "c", "list", "tau.c", "a_1", "NA", "END"])

SAMPLES = [
    "list(x = c(1, NA), y = structure(.Data = c(1, 2, 3, 4), .Dim = c(2, 2)))",
    'x <- structure(1:2, levels = c("a", "b"), names = "u")\n`y` = as.integer(c(1e3, 2L))',
    '{"x": [[1, null]], "y": ["a", true]}',
    "x[] y[,1] y[,2]\n1 2 3\n4 NA 6\nEND\n",
    'Title\n\nx;y\n1,5;"yes"\n;no\n',
    '"x","y"\n"1",2,"a\nb"\n',
    "1, 0, h\n1.5 t #c\n",
    "",
]
PIECES = [
    *"()[]{},;:|=#\"'`\\\n\t -.019xyLNT\xa0\u201c\u00b2\u0663\x1c",
    *["<-", "c(", "list(", "structure(", "NULL", "NA", "Inf", "1e999", "END", "dim=", "//", "[,1]"],
]


@st.composite
def damaged_texts(draw):
    text = draw(st.sampled_from(SAMPLES))
    for _ in range(draw(st.integers(1, 5))):
        start = draw(st.integers(0, len(text)))
        end = start + draw(st.integers(0, 4))
        text = text[:start] + draw(st.sampled_from(PIECES) | st.text(max_size=2)) + text[end:]
    return text


def assert_round_trip(read, variables, format):
    dataset = read(write_data(variables, format), known=" ".join(variables))
    assert list(dataset.variables) == list(variables)
    for name, values in variables.items():
        np.testing.assert_array_equal(dataset.variables[name].values, values, strict=True)


@pytest.mark.parametrize("format", ["r", "list", "json"])
@seeded
@given(st.dictionaries(names, npst.arrays(float, npst.array_shapes(min_dims=0)), min_size=1))
def test_arrays_round_trip(read, format, variables):
    assert_round_trip(read, variables, format)


@seeded
@given(
    st.integers(1, 4).flatmap(lambda n: st.dictionaries(names, npst.arrays(float, n), min_size=1))
)
def test_vectors_round_trip_through_csv(read, variables):
    assert_round_trip(read, variables, "csv")


def test_written_text():
    variables = {"p": 1e-5, "Y": np.array([[1, 2], [np.nan, 4]])}
    assert write_data(variables, "r") == (
        '"p" <- 1.0E-05\n"Y" <- structure(c(1, NA, 2, 4), .Dim = c(2, 2))\n'
    )
    with pytest.raises(DataError, match="vectors of one length"):
        write_data(variables, "csv")


@settings(seeded, max_examples=600)
@given(
    damaged_texts(),
    st.sampled_from([[], ["x"], ["x", "y"], [("x", (2, 2))], [("x", ())]]),
    st.sampled_from(["", "x y"]),
)
def test_damaged_files_raise_only_data_errors(read, text, columns, known):
    try:
        dataset = read(text, *columns, known=known)
        for name, variable in merge([dataset, dataset]).variables.items():
            code_labels(name, variable, role="number", levels=None)
    except DataError as error:
        assert str(error)


@seeded
@given(st.recursive(st.none() | st.integers() | st.floats() | st.text() | st.binary(), st.lists))
def test_odd_values_raise_only_data_errors(value):
    with suppress(DataError):
        read_data({"x": value})
