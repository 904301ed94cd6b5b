import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

import minibugs

GROWTH = """model {
    for (i in 1:N) {
        for (j in 1:length(age)) { y[i,j] ~ dnorm(a[i] * age[j], tau) }
        a[i] ~ dnorm(0, 1)
    }
    tau ~ dgamma(1, 1)
    sd <- 1 / sqrt(tau)
}"""
HEADING = r'i in 1:N /* "<b>" \ &lt; */ + 1'
ODD = f"model {{ for ({HEADING}) {{ end[i] ~ dnorm(0, 1) }} }}"


def test_plates_and_arrows_need_no_data():
    found = minibugs.diagram(GROWTH)
    assert found.nodes["y"] == ("y[i,j]", "unknown", "dnorm", ("i in 1:N", "j in 1:length(age)"))
    assert found.nodes["age"] == ("age[j]", "constant", None, ("j in 1:length(age)",))
    assert found.nodes["sd"].kind == "deterministic" and "N" not in found.nodes
    assert set(found.edges) == {("a", "y"), ("age", "y"), ("tau", "y"), ("tau", "sd")}
    assert found.to_dot().count("subgraph") == found.to_mermaid().count("subgraph") == 3


@pytest.mark.parametrize(("y", "kind"), [([[1, 2]], "observed"), ([[1, None]], "partly_observed")])
def test_data_shade_their_nodes(y, kind):
    found = minibugs.diagram(GROWTH, {"y": y})
    assert found.nodes["y"].kind == kind and found.to_dot().count("filled") == 1


def test_an_array_with_several_statements_is_one_node():
    found = minibugs.diagram("model { x[1] <- 0  for (t in 2:9) { x[t] ~ dnorm(x[t-1], 1) } }")
    assert found.nodes == {"x": ("x[t]", "unknown", "dnorm", ("t in 2:9",))}
    assert found.edges == [("x", "x")]


def test_text_stays_text_in_mermaid():
    assert "#34;#60;b#62;#34; #92; #38;lt#59;" in minibugs.diagram(ODD).to_mermaid()


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_text_stays_text_through_graphviz():
    texts = ElementTree.fromstring(minibugs.diagram(ODD).to_svg()).itertext()
    assert HEADING in texts


def test_the_command_without_graphviz(command, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert command("graph pin.bug")[1].startswith("digraph")
    assert command("graph pin.bug --output pin.mmd")[0] == 0
    assert Path("pin.mmd").read_text().startswith("flowchart")
    status, _, message = command("graph pin.bug --output pin.svg")
    assert status == 2 and "Graphviz" in message and not Path("pin.svg").exists()
