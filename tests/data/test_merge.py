import pytest

from minibugs.data import merge


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Y[,1]\n1\n2", "Y[,2]\n3\n4", [[1, 3], [2, 4]]),
        ("list(Y = c(1, NA))", "list(Y = c(NA, -2, 3))", [1, -2, 3]),
        ("list(Y = 3)", "list(Y = NA)", 3),
        ("Y <- 3", "Y <- 3", 3),
        ("Y[,1]\nb\nc", "Y[,2]\na\nb", [["b", "a"], ["c", "b"]]),
    ],
)
def test_pieces_combine(read, plain, first, second, expected):
    merged = merge([read(first), read(second)])
    assert (plain(merged), merged.notes) == ({"Y": expected}, [])


@pytest.mark.parametrize(
    ("later", "expected"), [("c(1, 2)", [1, 2]), ("c(1, NA, 3)", [1, None, 3]), ("5", 5)]
)
def test_a_later_file_replaces_what_it_overlaps(read, plain, later, expected):
    merged = merge([read("N <- 3; y <- 1:3"), read(f"y <- {later}")])
    assert plain(merged) == {"N": 3, "y": expected}
    assert merged.notes == ["y from f replaces y from f"]


def test_dialect_needs_agreement(read):
    bugs, jags, neither = read("a[]\n1"), read("b <- 1"), read("c\n1")
    assert merge([neither, bugs]).dialect == "bugs"
    assert merge([bugs, jags]).dialect is None
    assert merge([]).variables == {}


def test_pieces_never_combine_for_jags(read, plain):
    dumps = [read("y <- c(0, NA)"), read("y <- c(NA, 10)")]
    lists = [read("list(y = c(0, NA))"), read("list(y = c(NA, 10))")]
    assert plain(merge(dumps)) == plain(merge(lists, "jags")) == {"y": [None, 10]}
    assert merge(dumps).notes == ["y from f replaces y from f"]
    assert plain(merge(dumps, "bugs")) == {"y": [0, 10]}
