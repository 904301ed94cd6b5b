"""Whatever the text, only a result or one of our own errors comes out."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mutations import SEEDS, built, mutated, outcome

from minibugs.graph.model import Graph
from minibugs.syntax import parse
from minibugs.syntax.tree import Program
from minibugs.text import source_from_text

WORDS = """model data var const inits in for if else T C I x y i dnorm log c 0 1 2.5 1e9 "f" '
    # /* */ { } ( ) [ ] , ; : ~ <- = + - * / ^ %*% ! < == && \\ $ \u2212 \u00e9"""
TOKENS = st.sampled_from([*WORDS.split(), "\n", " "])
repeatable = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def assert_handled(action, argument, kind):
    found = outcome(action, argument)
    assert isinstance(found, kind) or (found.strip() and "None" not in found.split("\n")[0])


@repeatable
@given(st.sampled_from(["", "model {", "model { y <- ", "model { }"]), st.lists(TOKENS) | st.text())
def test_any_tokens(start, tokens):
    assert_handled(parse, source_from_text("model", " ".join([start, *tokens])), Program)


@repeatable
@given(st.sampled_from(SEEDS), st.randoms(use_true_random=True), TOKENS)
def test_slips_of_the_hand(text, random, token):
    start = random.randrange(len(text))
    changed = text[:start] + token * random.randrange(2) + text[start + random.randrange(3) :]
    assert_handled(built, changed, Graph)


@pytest.mark.parametrize("changes", [1, 3])
@repeatable
@given(st.sampled_from(SEEDS), st.randoms(use_true_random=True))
def test_grammatical_changes(changes, text, random):
    for _ in range(changes):
        text = mutated(text, random.choice)
    assert_handled(built, text, Graph)
