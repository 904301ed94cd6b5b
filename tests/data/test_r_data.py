import math

import pytest

BY_ROW = [[1, 2, 3], [4, 5, 6]]
BY_COLUMN = [[1, 3, 5], [2, 4, 6]]
SIX = "c(1, 2, 3, 4, 5, 6)"


@pytest.mark.parametrize(
    ("text", "expected", "dialect"),
    [
        (f"list(Y = structure(.Data = {SIX}, .Dim = c(2, 3)))", BY_ROW, "bugs"),
        (f"list(Y=structure(.Data={SIX}, .\n Dim =\n c(2.00000E+00, 3.)))", BY_ROW, "bugs"),
        (f"list(Y = structure(.Dim = c(2, 3), .Data = {SIX}))", BY_ROW, "bugs"),
        (f"Data\nlist(Y = structure(.Data = {SIX}, .Dim = c(2, 3)))", BY_ROW, "bugs"),
        (f"DATA: list(Y = structure(.Data = {SIX}, .Dim = c(2, 3)))", BY_ROW, "bugs"),
        (f'"Y" <-\nstructure({SIX}, .Dim = as.integer(c(2, 3)))', BY_COLUMN, "jags"),
        (f"`Y` = structure({SIX}, .Dim = c(2, 3));", BY_COLUMN, "jags"),
        ('Y <- structure(1:6, dim = 2:3, dimnames = list(c("a", "b"), NULL))', BY_COLUMN, "jags"),
        (f"list(Y = structure({SIX}, .Dim = c(2L, 3L)))", BY_COLUMN, "jags"),
        (f"list(Y = structure({SIX}, dim = c(2, 3)))", BY_COLUMN, "jags"),
        (f'structure(list(structure({SIX}, .Dim = c(2, 3))), .Names = "Y")', BY_COLUMN, "jags"),
        (f"data <- list(Y = structure({SIX}, .Dim = c(2, 3)))", BY_COLUMN, None),
    ],
)
def test_array_order(read, plain, text, expected, dialect):
    dataset = read(text)
    assert (plain(dataset), dataset.dialect) == ({"Y": expected}, dialect)
    assert plain(read(text, array_order="row")) == {"Y": BY_ROW}
    assert plain(read(text, array_order="column")) == {"Y": BY_COLUMN}


@pytest.mark.parametrize(
    "text",
    [
        f"list(Y = structure({SIX}, .Dim = c(2, 3)))",
        f"data <- list(Y = structure(.Data = {SIX}, .Dim = c(2, 3)))",
        f"Y = structure(.Data = {SIX}, .Dim = c(2, 3))",
        f"Y <- structure(.Data = {SIX}, .Dim = c(2, 3))",
        f"list(Y = structure(.Data = {SIX}, dim = c(2, 3)))",
        f"list(Y = structure(.Data = {SIX}, .Dim = c(2L, 3L)))",
        f"list(Y = structure(.Data = {SIX}, .Dim = 2:3))",
        f"list(Y = structure(.Data = {SIX}, .Dim = c(2, 3), .Dimnames = list(NULL, NULL)))",
    ],
)
def test_ambiguous_order_is_refused(refusal, text):
    message = refusal(text)
    assert all(words in message for words in ("by row", "by column", "--array-order"))


def test_jags_reads_a_dump_by_column_despite_the_tag(read, plain):
    text = f"Y <- structure(.Data = {SIX}, .Dim = c(2, 3))"
    assert plain(read(text, dialect="jags")) == {"Y": BY_COLUMN}


FRAME = """structure(list(a = 1:2, b = structure(2:1, levels = c("u", "v"), class = "factor")),
    class = "data.frame", row.names = c(NA, -2L))"""


@pytest.mark.parametrize("text", [f"S <- {FRAME}", f"list(S = {FRAME})"])
def test_a_data_frame_that_the_model_names_is_a_matrix(read, plain, text):
    assert plain(read(text, known="S")) == {"S": [[1, 2], [2, 1]]}


def test_levels_without_the_class_of_a_factor_mean_nothing(read, plain):
    assert plain(read('y <- structure(c(0, 1), levels = c("0", "1"))')) == {"y": [0, 1]}
    assert plain(read('y <- structure(c(1, 1), levels = c("0", "1"))')) == {"y": [1, 1]}


def test_order_is_no_question_for_a_symmetric_matrix(read, plain):
    text = "list(R = structure(c(1, NA, NA, 2), .Dim = c(2, 2)))"
    assert plain(read(text)) == {"R": [[1, None], [None, 2]]}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("5L", 5),
        ("c(5)", [5]),
        ("-2:1", [-2, -1, 0, 1]),
        ("3:1", [3, 2, 1]),
        ("c(1:2, c(7), 1e+05)", [1, 2, 7, 1e5]),
        ("c(NA, NA_real_, NA_integer_, NaN, -Inf)", [None] * 4 + [-math.inf]),
        ("c(TRUE, FALSE, T, NA)", [1, 0, 1, None]),
        ("c(a = 1, `b c` = .5)", [1, 0.5]),
        ("c(1, # one )\n 2 ,)", [1, 2]),
        ("c(1,\xa0\u22122)", [1, -2]),
        ("0x1.8p+1", 3),
        ("numeric(0)", []),
        ("NULL", []),
        ('c("h", NA, "t")', ["h", None, "t"]),
        ("c('b\\'c', \u201cd\u201d)", ["b'c", "d"]),
        ('"base::Wichmann-Hill"', "base::Wichmann-Hill"),
        ('"4.3.1"', "4.3.1"),
        ('structure(1:2, tsp = c(1, 2, 1), class = "ts")', [1, 2]),
    ],
)
def test_spellings(read, plain, value, expected):
    assert plain(read(f".RNG.x <-\n{value}\nn <- 1")) == {".RNG.x": expected, "n": 1}


@pytest.mark.parametrize("attribute", ["levels", ".Label"])
def test_a_data_frame_with_a_factor(read, plain, attribute):
    dataset = read(
        f'structure(list(x = 1:3, g = structure(c(1L, 2L, NA), {attribute} = c("lo", \n"hi"), '
        'class = "factor")), class = "data.frame", row.names = c(NA, \n-3L))'
    )
    assert plain(dataset) == {"x": [1, 2, 3], "g": ["lo", "hi", None]}
    assert dataset.variables["g"].labels == ("lo", "hi")


def test_a_long_vector_over_many_blocks(read, plain):
    text = "x <- c(" + "1L, NA,\n2.5, " * 20_000 + "7)"
    assert plain(read(text)) == {"x": [1, None, 2.5] * 20_000 + [7]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("list(a = c(1, 2)\n b = 3)", "f:2:2: expected a comma or a closing bracket"),
        ("list(a = c(1 2))", "f:1:14: expected a comma"),
        ("list(a = c(1,, 2))", "f:1:14: expected a value"),
        ("list(a = c(1, 1.2x))", "f:1:15: expected a value, but found '1.2x'"),
        ("list(a = c(1, 2)\n\n", "the end of the file"),
        ("list(a = c(L))", "found 'L'"),
        ("list(a = 1/3)", "found '/'"),
        ("list(a = 1, a = 2)", "a is given twice"),
        ("list(a = 1)\nlist(b = 2)", "f:2:1: a second list"),
        ("list(1)", "no name"),
        ("list(a = list(1))", "a list within a list"),
        ('a <- system("ls")', "never run as a program"),
        ("a <- structure(1:5, .Dim = 2:3)", "5 values, but its dimensions 2 x 3 call for 6"),
        ("a <- structure(1:4, .Dim = c(-2, -2))", "whole numbers"),
        ("a <- structure(1:4, .dim = c(2, 2))", "write .Dim"),
        ("a <- structure(1:4, c(2, 2))", "write .Dim"),
        ('a <- structure(1:3, levels = c("u", "v"), class = "factor")', "do not match its levels"),
        ("a <- 1:1e12", "more elements than the limit"),
        ("a <- structure(1, .Dim = c(1e9, 1e9))", "more elements than the limit"),
        pytest.param("a <- " + "c(" * 100_000, "deeper than the limit of 200", id="nesting"),
    ],
)
def test_refusals(refusal, text, message):
    assert message in refusal(text)


@pytest.mark.parametrize("escape", [r"\u00e9", r"\u{e9}", r"\U000000E9", r"\xc3\xa9", r"\303\251"])
def test_characters_written_by_their_numbers(read, plain, escape):
    assert plain(read(f'g <- c("caf{escape}s", "a\\\\u00e9")')) == {"g": ["cafés", r"a\u00e9"]}
