"""Learning, against closed forms and against plain enumeration."""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln

from minibugs.api.networks import Network, learn, query, simulate_cases
from minibugs.errors import DataError, UsageError

PAIR = {"A": [*"aaabb"], "B": [*"xxyyy"]}
LEVELS = {"A": [*"abc"]}
GATE = (
    "variable A { type discrete [2] {a, b}; } variable B { type discrete [2] {x, y}; }"
    "probability (A) { table 0.25, 0.75; } probability (B | A) { (a) 0.5, 0.5; (b) 0, 1; }"
)


def cases_of(network, count, **options):
    return simulate_cases(network, count, seed=1, **options).to_dict()["cases"]


def column(learned, key):
    rows = (row for rows in learned.tables.values() for row in rows)
    return np.array([state[key] for row in rows for state in row.states.values()], float)


def log_likelihood(joint, network, tables, cases):
    full = list(joint(network, tables))
    total = 0.0
    for row, count in Counter(zip(*cases.values(), strict=True)).items():
        seen = {name: state for name, state in zip(cases, row, strict=True) if state}
        total += count * np.log(sum(p for case, p in full if seen.items() <= case.items()))
    return total


def test_complete_cases_are_exact():
    learned = learn("[A][B|A]", PAIR, levels=LEVELS)
    seen, _, unseen = learned["B"]
    beta = stats.beta(3, 2)
    assert (seen.given, seen.experience) == ({"A": "a"}, 5)
    expected = [beta.mean(), beta.std(), *beta.ppf([0.025, 0.975]), 2 / 3]
    assert list(seen.states["x"].values()) == pytest.approx(expected, rel=1e-10)
    assert (unseen.experience, unseen.states["x"].mean, unseen.states["x"].mle) == (2, 0.5, None)
    evidence = sum(
        gammaln(len(n)) - gammaln(len(n) + sum(n)) + gammaln(np.add(n, 1)).sum()
        for n in ([3, 2, 0], [2, 1], [0, 2])
    )
    assert learned.log_marginal_likelihood == pytest.approx(evidence, rel=1e-12)
    assert learned.run is None


def test_a_gap_with_nothing_observed_below_it_leaves_the_posterior_exact():
    learned = learn("[A][B|A]", {"A": [*"aaabb", "a", None], "B": [*"xxyyy", None, None]})
    assert learned.run is None
    assert [row.experience for name in "AB" for row in learned[name]] == [8, 5, 4]


@pytest.mark.parametrize(
    ("prior", "root", "rows"),
    [
        ({}, 4 / 7, [3 / 5, 1 / 4]),
        ({"experience": 4}, 4 / 9, [4 / 7, 0]),
        ({"bdeu": 8}, 7 / 13, [4 / 7, 2 / 6]),
    ],
)
def test_priors(prior, root, rows):
    network = learn(GATE, PAIR, **prior).network
    assert [network["A"].table[0], *network["B"].table[:, 0]] == pytest.approx([root, *rows])


def test_a_probability_of_zero_stays_zero():
    with pytest.raises(DataError, match="row 2 has A=b, B=x, which the prior rules out"):
        learn(GATE, {"A": [*"ab"], "B": [*"xx"]}, experience=1)
    learned = learn(GATE, {"A": [*"ab", None], "B": [*"xyy"]}, experience=4, seed=1)
    assert not learned.problems and learned["B"][1].states["y"].sd == 0
    assert query(learned, "A", {"B": "x"})["A"]["a"].probability == 1
    with pytest.raises(UsageError, match="must be from"):
        learn(GATE, PAIR, experience=0)


def test_zeros_that_leave_a_gap_no_state():
    chain = GATE + (
        "variable C { type discrete [2] {u, v}; } probability (C | B) { (x) 1, 0; (y) 0, 1; }"
    )
    with pytest.raises(DataError, match="row 2 is ruled out by the prior"):
        learn(chain, {"A": [*"ab"], "C": [*"uu"]}, experience=1)


def test_a_second_batch_equals_both_at_once(garden, tmp_path):
    cases = cases_of(garden, 40)
    first, second = ({k: x[part] for k, x in cases.items()} for part in (np.s_[:9], np.s_[9:]))
    before, both = learn(garden, first, experience=1), learn(garden, cases, experience=1)
    before.save(tmp_path / "first.bif")
    after = learn(tmp_path / "first.bif", second)
    for key in ("mean", "sd", "q2.5", "q97.5"):
        np.testing.assert_allclose(column(after, key), column(both, key), rtol=1e-9)
    chained = before.log_marginal_likelihood + after.log_marginal_likelihood
    assert chained == pytest.approx(both.log_marginal_likelihood, rel=1e-12)


@pytest.mark.parametrize(
    ("counts", "plan"),
    [
        ([3, 1, 1, 2, 9, 7], "conjugate"),
        ([3, 1, 1, 2, 9, 7], "auto"),
        ([3, 1, 1, 2, 4.5, 0.7], "auto"),
    ],
)
def test_the_posterior_with_gaps_matches_quadrature(counts, plan):
    cases = {"A": [*"aabb", None, None], "B": [*"xyxyxy"], "count": counts}
    learned = learn("[A][B|A]", cases, plan=plan, seed=1)
    grid = (np.arange(80) + 0.5) / 80
    a, x, y = np.meshgrid(grid, grid, grid, indexing="ij")
    full = [a * x, a * (1 - x), (1 - a) * y, (1 - a) * (1 - y)]
    chances = [*full, full[0] + full[2], full[1] + full[3]]
    weights = np.prod([chance**n for chance, n in zip(chances, counts, strict=True)], axis=0)
    for name, values in {"p.A[1]": a, "p.B[1,1]": x, "p.B[2,1]": y}.items():
        found, mean = learned.run.summary[name], np.average(values, weights=weights)
        assert abs(found.mean - mean) < 4 * found.mcse
        assert found.sd == pytest.approx(
            np.average((values - mean) ** 2, None, weights) ** 0.5, 0.1
        )
    assert learned["A"][0].experience == pytest.approx(sum(counts) + 2)
    assert learned["A"][0].effective_experience < sum(counts)
    answer = query(learned, "A", {"B": "x"})["A"]["a"]
    expected = (weights * full[0]).sum() / (weights * chances[4]).sum()
    assert abs(answer.probability - expected) < 4 * answer.sd / 1000**0.5


def test_em_finds_a_maximum_of_the_likelihood(garden, joint):
    cases = cases_of(garden, 400, missing=0.3)
    learned = learn(garden, cases, seed=1)
    assert (learned.cases, learned.problems) == (400, [])
    mle = {
        name: np.reshape([[x.mle for x in row.states.values()] for row in learned[name]], shape)
        for name, shape in ((name, node.table.shape) for name, node in garden.nodes.items())
    }
    assert log_likelihood(joint, garden, mle, cases) == pytest.approx(learned.log_likelihood)
    rng = np.random.default_rng(0)
    near = {name: x * np.exp(rng.normal(0, 1e-3, (200, *x.shape))) for name, x in mle.items()}
    near = {name: x / x.sum(axis=-1, keepdims=True) for name, x in near.items()}
    assert (log_likelihood(joint, garden, near, cases) < learned.log_likelihood).all()


def test_counts_too_large_to_write_out():
    cases = {"A": [*"aabb", None], "B": [*"xyxyx"], "count": [1e9, 1e9, 1e9, 3e9, 2e9]}
    learned = learn("[A][B|A]", cases, seed=1)
    assert not learned.problems
    assert learned["A"][0].states["a"].mle == pytest.approx(3 / 8)
    assert learned["A"][0].states["a"].mean == pytest.approx(3 / 8, abs=1e-5)


def test_a_hidden_variable_is_not_trusted_unless_the_prior_names_its_states(
    burglary, file, command
):
    cases = cases_of(f"{burglary}.bif", 3000)
    del cases["Alarm"]
    path = file("\n".join(map(",".join, [cases, *zip(*cases.values(), strict=True)])))
    words = ("learn", f"{burglary}.bif", "--data", path, "--seed", 1, "--format", "json")
    status, _, messages = command(*words, "--draws", 200)
    assert status == 3 and "which state of Alarm is which" in messages
    status, output, _ = command(*words, "--experience", 50)
    found = json.loads(output)["tables"]["Call"][1]["states"]["Yes"]
    assert status == 0 and abs(found["mean"] - 0.8) < 4 * found["sd"] < 0.2


def test_the_divergence_from_the_truth(garden, joint):
    cases = cases_of(garden, 50)
    learned = learn("[Shoes][Sky|Shoes][Lawn][Hose|Lawn:Shoes]", cases, truth=garden)
    ours = {frozenset(case.items()): p for case, p in joint(learned.network)}
    expected = sum(p * np.log(p / ours[frozenset(case.items())]) for case, p in joint(garden))
    assert learned.kl_divergence == pytest.approx(expected, rel=1e-10)
    # Twice the divergence, times the cases, is about chi-squared with a degree for each parameter.
    large = learn(garden, cases_of(garden, 50_000), truth=garden)
    assert 2 * 50_000 * large.kl_divergence < stats.chi2(13).isf(1e-4)
    with pytest.raises(DataError, match="only one of the truth and the network has Hose"):
        learn("[Sky]", cases, truth=garden)


def test_the_command(burglary, command, tmp_path):
    words = ("learn", f"{burglary}.bif", "--data", f"{burglary}.tsv")
    status, output, _ = command(*words, "--output", tmp_path / "learned.bif")
    assert status == 0 and max(map(len, output.splitlines())) <= 80
    assert Network(tmp_path / "learned.bif")["Burglary"].experience == 202
    found = json.loads(command(*words, "--format", "json")[1])
    row = found["tables"]["Alarm"][1]
    assert row["given"] == {"Earthquake": "No", "Burglary": "Yes"}
    assert list(row["states"]["Yes"]) == ["mean", "sd", "q2.5", "q97.5", "mle"]
    by_hand = json.loads(command("run", f"{burglary}.bug", "--format", "json")[1])
    assert by_hand["summary"]["p.alarm[1,2]"]["mean"] == pytest.approx(row["states"]["Yes"]["mean"])
    assert by_hand["log_marginal_likelihood"] == pytest.approx(found["log_marginal_likelihood"])


def test_an_input_is_never_replaced(garden_text, file, command):
    network, cases = file(garden_text, "net.bif"), file("Sky\nsun\n")
    assert command("learn", network, "--data", cases, "--output", network)[0] == 2
    assert command("learn", network, "--data", cases, "--emit-bug", cases)[0] == 2


def test_complete_cases_need_no_compiler(burglary):
    code = (
        "import sys, minibugs; minibugs.learn(*sys.argv[1:]); assert 'llvmlite' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, f"{burglary}.bif", f"{burglary}.tsv"], check=True)
