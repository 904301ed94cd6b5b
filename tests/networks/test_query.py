"""Queries and simulation, against plain enumeration."""

import json
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from minibugs.api.networks import Network, learn, query, simulate_cases
from minibugs.errors import DataError, ModelError, UsageError
from minibugs.networks.nodes import NetNode

COPY = np.array([[0.99, 0.01], [0.01, 0.99]])


def binary(parents, table):
    return NetNode(tuple(parents), ("0", "1"), np.asarray(table))


@pytest.mark.parametrize(
    "given", [{}, {"Shoes": "muddy"}, {"Sky": "None", "Shoes": "clean"}, {"Lawn": "wet"}]
)
def test_every_variable_matches_enumeration(garden, joint, given):
    answer = query(garden, given=given)
    possible = [(case, p) for case, p in joint(garden) if given.items() <= case.items()]
    assert answer.probability_of_given == pytest.approx(sum(p for _, p in possible))
    assert answer.targets.keys() == garden.nodes.keys() - given.keys()
    for name, states in answer.targets.items():
        for state, found in states.items():
            chance = sum(p for case, p in possible if case[name] == state)
            assert found.probability == pytest.approx(chance / answer.probability_of_given)
            assert found.sd is None


def test_the_interval_of_a_learned_row_is_its_beta():
    network = Network(learn("[A][B|A]", {"A": [*"aaabb"], "B": [*"xxyyy"]}).network.to_bif())
    found, beta = query(network, "B", {"A": "a"}, seed=1)["B"]["x"], stats.beta(3, 2)
    assert found.probability == pytest.approx(0.6)
    error = np.sqrt(0.025 * 0.975 / 4000)
    assert beta.cdf([found.q2_5, found.q97_5]) == pytest.approx([0.025, 0.975], abs=4 * error)


def test_much_evidence_does_not_underflow():
    nodes = {"H": binary([], [0.3, 0.7])} | {f"X{k}": binary("H", COPY) for k in range(1000)}
    answer = query(Network(nodes), "H", {f"X{k}": k % 2 for k in range(1000)})
    assert answer["H"]["1"].probability == pytest.approx(0.7)


def test_a_table_past_the_limit_is_refused():
    roots = [f"R{k}" for k in range(30)]
    pairs = {a + b: binary([a, b], [COPY, COPY]) for a, b in combinations(roots, 2)}
    network = Network({name: binary([], [0.5, 0.5]) for name in roots} | pairs)
    with pytest.raises(ModelError, match="past the limit"):
        query(network, "R0", dict.fromkeys(pairs, 0))


def test_faulty_queries(garden):
    with pytest.raises(UsageError, match="did you mean Lawn"):
        query(garden, "lawn")
    with pytest.raises(UsageError, match="'damp' is not a state of Lawn"):
        query(garden, "Sky", {"Lawn": "damp"})
    with pytest.raises(UsageError, match="cannot also be given"):
        query(garden, "Lawn", {"Lawn": "wet"})
    with pytest.raises(DataError, match="no probabilities for A"):
        query("[A][B|A]", "A")
    with pytest.raises(DataError, match="A=1 a probability of 0"):
        query(Network({"A": binary([], [1.0, 0.0]), "B": binary("A", COPY)}), "B", {"A": 1})


def test_the_command(burglary, command):
    words = ("query", f"{burglary}.bif", "--target", "Alarm", "--given", "Burglary=yes")
    status, output, _ = command(*words, "--format", "json")
    assert status == 0 and json.loads(output)["given"] == {"Burglary": "Yes"}
    assert json.loads(output)["targets"]["Alarm"]["Yes"]["probability"] == pytest.approx(0.905)
    assert "0.9050" in command(*words)[1]
    assert command(*words, "--given", "Burglary=No")[0] == 2


def test_simulated_cases_follow_the_network(garden, joint):
    cases = simulate_cases(garden, 20_000, seed=1).to_dict()["cases"]
    seen = Counter(zip(*cases.values(), strict=True))
    pairs = [(seen[tuple(case.values())], 20_000 * p) for case, p in joint(garden)]
    assert stats.chisquare(*zip(*pairs, strict=True)).pvalue > 1e-4
    gapped = simulate_cases(garden, 5000, missing=0.2, seed=1).to_csv()
    assert stats.binomtest(gapped.count("NA"), 20_000, 0.2).pvalue > 1e-4
