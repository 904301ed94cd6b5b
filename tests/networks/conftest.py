from itertools import product

import numpy as np
import pytest

from minibugs.api.networks import Network
from minibugs.bundled_files import bundled
from minibugs.cli import main

# The states are not in alphabetical order, and the tables have three sizes.
GARDEN = """
network garden { }
variable Sky { type discrete [ 3 ] { sun, cloud, None }; }
variable Hose { type discrete [ 2 ] { on, off }; }
variable Lawn { type discrete [ 2 ] { wet, dry }; }
variable Shoes { type discrete [ 2 ] { muddy, clean }; }
probability ( Sky ) { table 0.5, 0.3, 0.2; }
probability ( Hose | Sky ) { (sun) 0.6, 0.4; (cloud) 0.2, 0.8; (None) 0.1, 0.9; }
probability ( Lawn | Sky, Hose ) {
  (sun, on) 0.8, 0.2; (sun, off) 0.1, 0.9; (cloud, on) 0.9, 0.1;
  (cloud, off) 0.5, 0.5; (None, on) 0.7, 0.3; (None, off) 0.25, 0.75;
}
probability ( Shoes | Lawn ) { (wet) 0.85, 0.15; (dry) 0.05, 0.95; }
"""


@pytest.fixture(scope="session")
def garden_text():
    return GARDEN


@pytest.fixture(scope="session")
def garden():
    return Network(GARDEN)


@pytest.fixture(scope="session")
def burglary():
    """The example's path, with no ending."""
    return str(bundled("models") / "burglary")


@pytest.fixture
def file(tmp_path):
    def write(text, name="cases.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return str(tmp_path / name)

    return write


@pytest.fixture
def command(capsys):
    """Gives the exit status, the output and the messages."""
    return lambda *words: (main([str(word) for word in words]), *capsys.readouterr())


@pytest.fixture(scope="session")
def joint():
    """The oracle: every full case with its probability, for tables that may have leading axes."""

    def enumerate_cases(network, tables=None):
        nodes = network.nodes
        tables = tables or {name: node.table for name, node in nodes.items()}
        for states in product(*(range(len(node.states)) for node in nodes.values())):
            at = dict(zip(nodes, states, strict=True))
            entries = [tables[k][..., *(at[p] for p in nodes[k].parents), at[k]] for k in nodes]
            yield {k: nodes[k].states[at[k]] for k in nodes}, np.prod(entries, axis=0)

    return enumerate_cases
