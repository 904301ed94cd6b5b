"""Seeded random tests: no input raises a foreign error, and any label is written and read back."""

from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from minibugs.api.networks import Network
from minibugs.errors import MinibugsError, Source
from minibugs.networks.bif_reader import read_bif
from minibugs.networks.cases import read_cases
from minibugs.networks.nodes import NetNode
from minibugs.networks.notation import read_structure

seeded = settings(derandomize=True, deadline=None, max_examples=200)

BIF = (
    'network "n" { property a = 1; } variable A { type discrete [ 2 ] { a, b }; '
    'property experience = "2"; property spelling = "%3CA x y"; } '
    "variable B { type discrete [ 2 ] { x, y }; } probability ( A ) { table 0.5, 0.5; } "
    "probability ( B | A ) { (a) 1, 0; default 0.1, 0.9; }"
)
CASES = "IDnum,A,B,NumCases\n1,a,x,2\n2,*,y,1.5\n3,b,,0\n"
PIECES = [
    *"[]{}()|:;,\"'#=%*/\\\n\t -.019ABabxye\u00b2\u0663",
    *["table ", "default ", "property ", "//", "/*", "NA", "1e999", "nan", "count", "(b) 0 1;"],
]


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        pieces = "".join(draw(st.lists(st.sampled_from(PIECES), max_size=3)))
        text = text[:start] + pieces + text[start + draw(st.integers(0, 6)) :]
    return Source("f", text)


@seeded
@given(damaged(BIF))
def test_bif_reader(source):
    with suppress(MinibugsError):
        for node in read_bif(source).values():
            assert node.table is None or np.allclose(node.table.sum(axis=-1), 1)


@seeded
@given(damaged("[A][B|A][C|A:B]"))
def test_structure_reader(source):
    with suppress(MinibugsError):
        assert all(read_structure(source))


@seeded
@given(damaged(CASES), st.sampled_from([(), ("a", "b")]))
def test_case_reader(source, states):
    with suppress(MinibugsError):
        cases = read_cases({"A": NetNode((), states), "B": NetNode(("A",))}, [source])
        assert 0 < cases.counts.sum() < np.inf


@seeded
@given(st.lists(st.text(min_size=1, max_size=4), min_size=2, max_size=4, unique=True))
def test_labels_survive_bif(texts):
    row = np.full(len(texts), 1 / len(texts))
    nodes = {
        texts[0]: NetNode((), tuple(texts), row),
        texts[1]: NetNode((texts[0],), tuple(texts), np.eye(len(texts))),
    }
    for name, node in Network(Network(nodes).to_bif()).nodes.items():
        assert (node.parents, node.states) == (nodes[name].parents, nodes[name].states)
        np.testing.assert_allclose(node.table, nodes[name].table)
