import numpy as np
import pytest

from minibugs.data import read_data
from minibugs.errors import DataError
from minibugs.text import source_from_text


@pytest.fixture(scope="session")
def read():
    """Read a text as the file "f". `known` is a string of names; a column may be a bare name."""

    def read(text, *columns, known="", **options):
        columns = [(column, None) if isinstance(column, str) else column for column in columns]
        source = source_from_text("f", text)
        return read_data(source, columns=columns, known=known.split(), **options)

    return read


@pytest.fixture(scope="session")
def plain():
    """A dataset as nested lists, with None for a gap and labels in the place of their codes."""

    def unpack(variable):
        def cell(value):
            if np.isnan(value):
                return None
            return variable.labels[int(value) - 1] if variable.labels else value

        assert variable.values.dtype == np.float64
        return np.vectorize(cell, otypes=[object])(variable.values).tolist()

    return lambda dataset: {name: unpack(v) for name, v in dataset.variables.items()}


@pytest.fixture(scope="session")
def refusal(read):
    """The whole message with which a text is refused."""

    def refusal(*arguments, **options):
        with pytest.raises(DataError) as caught:
            read(*arguments, **options)
        return str(caught.value)

    return refusal
