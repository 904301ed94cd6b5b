"""Times `minibugs learn` beside pyAgrum, each as a whole process, and compares their tables.

python tests/benchmarks/networks.py [--repeats 3] [--patience 60] [--large NETWORK.bif]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from minibugs import Network, simulate_cases
from minibugs.bundled_files import bundled
from minibugs.networks.nodes import NetNode

PYAGRUM = """
import sys, pyagrum
template = pyagrum.loadBN(sys.argv[1])
learner = pyagrum.BNLearner(sys.argv[2], template, ["NA"])
learner.useSmoothingPrior(1)
if learner.hasMissingValues():
    learner.useEM(1e-6)
pyagrum.saveBN(learner.learnParameters(template.dag()), sys.argv[3])
"""


def monitoring_network(size=37):
    """Like the medical networks in use: two to four states, up to three parents, skewed rows."""
    rng, nodes = np.random.default_rng(1), {}
    for k in range(size):
        recent = list(nodes)[-8:]
        parents = tuple(rng.permutation(recent)[: rng.integers(4)].tolist())
        states = ("low", "normal", "high", "extreme")[: rng.integers(2, 5)]
        rows = [len(nodes[parent].states) for parent in parents]
        nodes[f"V{k}"] = NetNode(parents, states, rng.dirichlet([0.4] * len(states), rows))
    return Network(nodes)


def timed(command, repeats, patience):
    """The least seconds and the output, or None if it takes too long."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        try:
            done = subprocess.run(command, check=True, capture_output=True, timeout=patience)
        except subprocess.TimeoutExpired:
            return None
        seconds.append(time.perf_counter() - start)
    return min(seconds), done.stdout


def largest_difference(tables, network):
    differences = [0.0]
    for name, rows in tables.items():
        node = network[name]
        for row in rows:
            index = tuple(network[p].states.index(row["given"][p]) for p in node.parents)
            means = [row["states"][state]["mean"] for state in node.states]
            differences.append(abs(node.table[index] - means).max())
    return max(differences)


def race(network, count, missing, folder, options):
    cases, theirs = folder / "cases.csv", folder / "theirs.bif"
    cases.write_text(simulate_cases(network, count, missing=missing, seed=1).to_csv())
    words = ["-m", "minibugs", "learn", network, "--data", cases, "--format", "json", "--seed", "1"]
    seconds, output = timed([sys.executable, *words], options.repeats, None)
    line = f"{network.stem:<12}{count:>12,}{missing:>6.0%}{seconds:>10.2f} s"
    if not find_spec("pyagrum"):
        return f"{line}  (pyagrum is not installed)"
    command = [sys.executable, "-c", PYAGRUM, network, cases, theirs]
    if (peer := timed(command, options.repeats, options.patience)) is None:
        return f"{line}{f'> {options.patience:g}':>10} s"
    difference = largest_difference(json.loads(output)["tables"], Network(theirs))
    return f"{line}{peer[0]:>10.2f} s{difference:>12.1e}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--patience", type=float, default=60, help="seconds to wait for pyAgrum")
    parser.add_argument("--large", type=Path, help="default: a generated one of 37 variables")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, small = Path(name), bundled("models") / "burglary.bif"
        monitoring_network().save(folder / "generated.bif")
        large = options.large or folder / "generated.bif"
        jobs = [(small, 10**6, 0), (small, 10**7, 0), (small, 10**5, 0.2), (large, 10**4, 0.1)]
        print(f"{'network':<12}{'cases':>12}{'gaps':>6}{'minibugs':>12}{'pyAgrum':>12}  difference")
        for job in jobs:
            print(race(*job, folder, options), flush=True)


if __name__ == "__main__":
    main()
