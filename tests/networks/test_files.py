"""BIF files and structures."""

import numpy as np
import pytest

from minibugs.api.networks import Network, is_network, learn, simulate_cases
from minibugs.errors import DataError

TWO = "variable A { type discrete[2] {a, b}; } variable B { type discrete[3] {x, y, z}; }\n"
ROOT = TWO + "probability (A) { table 0.5, 0.5; }\n"
ROWS = [[0.1, 0.2, 0.7], [0.3, 0.3, 0.4]]
AWKWARD = ["=1+1", "<b>", "very high", 'say "no"', "it's", "a,b;}", "#1", "table", "é", "_b_", "NA"]


@pytest.mark.parametrize(
    "block",
    [
        "probability (B | A) { (b) 0.3, 0.3, 0.4; (a) 0.1, 0.2, 0.7; }",
        "probability(B|A){(a) .1 .2 7e-1;/* a\nnote */(b) 0.3 0.3 // more\n 0.4;}",
        'probability ( "B" "A" ) { table 0.1 0.3 0.2 0.3 0.7 0.4 ; property "x = {1;2}" ; }',
        "PROBABILITY (B | A) { default 0.3, 0.3, 0.4; (a) 0.1, 0.2, 0.7; }",
    ],
)
def test_the_ways_to_write_a_table(block):
    node = Network(ROOT + block)["B"]
    assert (node.parents, node.states) == (("A",), ("x", "y", "z"))
    np.testing.assert_allclose(node.table, ROWS)


def test_labels_without_quotes():
    network = Network(
        "variable Blood gas { type discrete [4] { <5, 12+, Asy/Patch, very high }; }"
        "variable B { type discrete [2] { 0 1 }; } probability (Blood gas) { }"
        "probability (B | Blood gas) { (very high) 0.33, 0.66; default 1, 0; }"
    )
    assert network["Blood gas"].states == ("<5", "12+", "Asy/Patch", "very high")
    assert network["Blood gas"].table is None
    np.testing.assert_allclose(network["B"].table[3], [1 / 3, 2 / 3])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ROOT, "B has no probability block"),
        (ROOT + "probability (B | A) { (a) 0.1, 0.2, 0.7; }", r"3:14: B has no row \(b\)"),
        (ROOT + "probability (B | A) { (c) 0.1, 0.2, 0.7; }", "'c' is not a state of A"),
        (ROOT + "probability (B) { table 0.1, 0.2; }", "needs 3 probabilities here, not 2"),
        (ROOT + "probability (B) { table 0,1 0,2 0,7; }", "needs 3 probabilities here, not 6"),
        (ROOT + "probability (B) { table 0.1, 0.2, 0.3; }", "adds up to 0.6"),
        (ROOT + "probability (B) { table -1, 1, 1; }", "numbers of 0 or more"),
        (ROOT + "probability (B | A) { (a) 1 0 0; (a) 1 0 0; }", "given twice"),
        (ROOT + "probability (B | C) { }", "undeclared parent, C"),
        (ROOT + "probability (A) { }", "two probability blocks"),
        (ROOT + "probability (B) { table 0.1", "ends too early"),
        (TWO + "probability (A | B) { } probability (B | A) { }", "cycle"),
        ("variable A { type discrete [3] { a, b }; }", "needs 3 different states"),
        ("variable A { type continuous; }", "1:19: this cannot be read as BIF"),
        ("[A][B|A", "1:4: the structure cannot be read"),
        ("[A][A]", "declared twice"),
        ("[Rain][Wet|rain]", "did you mean Rain"),
        ("[A][B|A:A]", "same parent twice"),
        ("[A|C][B|A][C|B]", "cycle"),
    ],
)
def test_faults_are_located(text, words):
    with pytest.raises(DataError, match=words):
        Network(text)


def test_forty_parents_are_refused_before_any_table_is_made():
    names = [f"P{k}" for k in range(40)]
    bif = "".join(f"variable {name} {{ type discrete [2] {{a, b}}; }}" for name in [*names, "C"])
    bif += f"probability (C | {', '.join(names)}) {{ default 0.5, 0.5; }}"
    for text in (bif, f"[{']['.join(names)}][C|{':'.join(names)}]"):
        with pytest.raises(DataError, match="40 parents, the tables pass the limit"):
            Network(text)


def test_a_network_is_known_by_its_contents(file, burglary):
    assert is_network(f"{burglary}.bif") and is_network("[A][B|A]")
    assert is_network(file(" [A] [B|A]\n", "net.txt"))
    assert not is_network(f"{burglary}.bug") and not is_network("no such file")
    assert repr(Network(" [A] [Body  weight | A]\n")) == "Network('[A][Body weight|A]')"


@pytest.fixture
def awkward():
    cases = {"=x y": AWKWARD, "B": ["1", "2"] * 5 + ["1"]}
    return learn("[=x y][B|=x y]", cases, levels={"=x y": AWKWARD}).network


def test_any_label_survives_a_bif_file_and_a_case_file(awkward, file):
    path = file("", "net.bif")
    assert "'=x y' as _x_y" in awkward.save(path)[0]
    again = Network(path)
    assert again["=x y"].states == tuple(AWKWARD)
    np.testing.assert_allclose(again["B"].table, awkward["B"].table, rtol=1e-15)
    np.testing.assert_array_equal(again["B"].experience, awkward["B"].experience)
    cases = simulate_cases(again, 300, seed=1)
    learned = learn(again, file(cases.to_csv()))
    assert learned.tables == learn(again, cases.to_dict()["cases"]).tables
    for text in (cases.to_csv(), learned.to_csv()):
        assert "'=1+1" in text and not any(f"{mark}=" in f"\n{text}" for mark in '\n,"')


def test_names_that_other_readers_would_take_for_numbers():
    text = learn("[1][stable2|1]", {"1": [1, 2], "stable2": [1, 2]}).network.to_bif()
    assert "probability ( stable_2 | _1 ) {\n  (1) " in text


def test_pyagrum_reads_what_is_written(awkward, file):
    pyagrum = pytest.importorskip("pyagrum")
    theirs = pyagrum.loadBN(file(awkward.to_bif(), "net.bif"))
    np.testing.assert_allclose(theirs.cpt("B").toarray(), awkward["B"].table, atol=1e-6)
