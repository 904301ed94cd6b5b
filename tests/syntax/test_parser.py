"""What the grammar accepts, and how it groups it."""

import numpy as np
import pytest
from evaluators import computed

from minibugs import UsageError
from minibugs.syntax import parse, parse_expression
from minibugs.text import source_from_text


def parsed(text):
    return parse(source_from_text("model", text))


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2**-1", 0.5),
        ("1 - 2 - 3", -4),
        ("12 / 2 / 3 * 4", 8),
        ("+1 - -1", 2),
        ("1 + 2 < 4", 1),
        ("!1 == 2", 1),
        ("1 || 1 && 0", 1),
        ("0 | 3 & 2", 1),
        ("3 > 2 > 1", 1),
        ("2 * 7 %% 4", 6),
        ("1. + .5 + 1e1 + 1.E-1 + 5.00E+02", 511.6),
        ("-1:2", [-1, 0, 1, 2]),
        ("2 * 1:3 + 1", [3, 5, 7]),
        ("1 # one\n + 2 /* two\n */ \n * 3", 7),
        ("3 \u2212 1 \u00d7\u00a02", 1),
        (" - ".join(["1"] * 300), -298),
        (" * ".join(["2"] * 300), 2.0**300),
    ],
    ids=lambda value: str(value)[:20],
)
def test_grouping(formula, value):
    np.testing.assert_allclose(computed(f"y <- {formula}"), value)


@pytest.mark.parametrize(
    "text",
    [
        "model { y <- 1 }",
        "MODEL\n{ y = 1; }",
        "model; { y<-1 };",
        "model one { y <- 1 }",
        "model one; const N = 2, M = N - 1; var y, x[N]; { y <- M }",
        "var y model { y <- 1 }",
        "data { n <- 1 } model { y <- n }",
        "fit <- function() { x ~ dnorm(0, 1);T(0,)\n y <- 1 }",
        "model { x ~ dnorm(0, 1) %_% I(0, ) y <- 1 }",
        "model { x <- 2 z <- 3 y <- z - x }",
        "model { for (i in 1:3) { } for (i in 1:1) y <- i }",
        "model { if (0) { y <- 0 } if (2 > 1) y <- 1 }",
        "\ufeff# a title\rmodel {\r y <- 1\r}\r",
        "model { x <- 2\n model <- x\n data <- 1\n y <- model - data }",
        "model { y <- 1 } }",
        "model { y <- 1 }\nResults: y = 1 (exactly) ~ as expected, 100% $",
        "model { \u03b8_1.a <- 1\n y <- \u03b8_1.a }",
    ],
)
def test_layouts(text):
    assert computed(text if "model" in text else f"# a model\n{text}") == 1


@pytest.mark.parametrize(
    "name", ["T", "I", "C", "c", "t", "sd", "mean", "var", "phi", "for", "in", "data", "dim"]
)
def test_no_word_is_reserved(name):
    text = f"x ~ dnorm(0, 1) T(0, {name})\n{name} <- 2\ny <- mean(c({name}, 4))"
    assert computed(text) == 3


def test_a_second_model_is_passed_over_with_a_note():
    assert parsed("model { y <- 1 }\n# model { }\nmodel { y <- 2 }").notes == [
        "model:3:1: only the first model in the file is read"
    ]


def test_a_counter_hides_a_name_only_inside_its_loop():
    (relation,) = parsed("model { for (j in 1:k) { for (k in 1:j) { y[j, k] <- k } } }").relations
    assert relation.names_read() == {"k"}


@pytest.mark.parametrize("text", ["", "a b", "1 } 2", "1\nz <- 2", "x["])
def test_an_expression_must_be_all_of_the_text(text):
    with pytest.raises(UsageError, match="cannot read the monitor"):
        parse_expression(text, "monitor")
