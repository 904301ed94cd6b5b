"""What must hold for every valid model."""

import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import machine
import numpy as np
from random_models.generator import NOT_IN_JAGS, random_model

import minibugs
from minibugs.data import write_data
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.planner import make_plan
from minibugs.results import agreement

LIMIT = 6.0
"""In standard errors. Over 2,000 models and some 2 million tests, one false alarm has chance 0.004."""
DRAWS = 4000


@dataclass
class Outcome:
    faults: list = field(default_factory=list)
    excused: list = field(default_factory=list)
    """The faults that involve a run which diverged or did not mix, and so claims nothing."""
    checks: list = field(default_factory=list)
    ranks: dict = field(default_factory=dict)
    """For each kind of update, the place of one true value among its draws."""

    def expect(self, name, holds, detail="", is_settled=True):
        self.checks.append(name)
        if not holds:
            self.faults.append(f"{name}: {detail}")
            if not is_settled:
                self.excused.append(self.faults[-1])

    def expect_close(self, name, a, b, tolerance):
        self.expect(name, a == b or abs(a - b) <= tolerance * (1 + abs(b)), f"{a} against {b}")


def simulated(model, rng):
    """Data from the model, with gaps, and the true values behind them."""
    drawn = minibugs.simulate(
        model.text, model.data, monitor=model.observed, seed=int(rng.integers(2**31))
    )
    data = dict(drawn)
    for name in model.observed:
        gaps = rng.random(len(data[name])) < rng.choice([0, 0.2])
        data[name] = np.where(gaps.reshape(-1, *[1] * (data[name].ndim - 1)), np.nan, data[name])
    return data, drawn.truth


def check_model(seed, with_jags=False):
    outcome, rng, model = Outcome(), np.random.default_rng([seed, 1]), random_model(seed)
    data, truth = simulated(model, rng)
    loaded = minibugs.Model(model.text, data)
    graph = loaded.problem().graph
    if len(loaded.problem().compiler.target.unknowns()):
        _check_densities(outcome, graph, seed)
    options = {
        "monitor": list(truth),
        "chains": 2,
        "burnin": 500,
        "draws": DRAWS,
        "seed": seed,
        "log_likelihood": False,
    }
    reference = loaded.run(method="slice", **options)
    runs = {
        plan: loaded.run(method="gibbs", plan=plan, **options) for plan in ("conjugate", "gradient")
    }
    other, renamed = model.disguised(rng)
    disguised = minibugs.run(
        other.text,
        {renamed(k): x for k, x in data.items()},
        **options | {"monitor": list(map(renamed, truth)), "seed": seed + 1},
    )
    draws = {name: reference[name] for name in reference.summary}
    for plan, result in runs.items():
        _check_agreement(outcome, f"{plan} agrees with slice", draws, result.__getitem__, result)
        _rank_truth(outcome, result, truth, rng)
    _rank_truth(outcome, reference, truth, rng)
    _check_agreement(
        outcome,
        "order and names do not matter",
        draws,
        lambda name: disguised[renamed(name)],
        disguised,
    )
    _check_exact(outcome, disguised, {renamed(name): x for name, x in draws.items()})
    with_jags = with_jags and shutil.which("jags") and not NOT_IN_JAGS.search(model.text)
    if with_jags and (theirs := _jags_draws(model.text, data, truth, seed)):
        _check_agreement(
            outcome,
            "JAGS agrees",
            {name: runs["gradient"][name] for name in theirs},
            theirs.__getitem__,
            runs["gradient"],
        )
    return outcome


def _check_densities(outcome, graph, seed):
    for strategy in (Strategy.SLICE, Strategy.CONJUGATE, Strategy.GRADIENT):
        bench = machine.Bench(graph, strategy, seed)
        if strategy is Strategy.SLICE:
            outcome.expect_close(
                "machine code equals NumPy", *machine.machine_and_numpy_density(bench), 1e-9
            )
        if bench.plan.densities:
            outcome.expect_close(
                "gradient equals differences", *machine.gradient_and_differences(bench), 1e-4
            )
        with np.errstate(invalid="ignore"):
            for title, own, joint in machine.conditional_changes(bench):
                outcome.expect_close(f"conditional changes as the joint: {title}", own, joint, 1e-7)


def _has_mixed(draws):
    found = minibugs.diagnostics.diagnose(draws[:, :, None])
    return found.ess_bulk[0] > 200 and found.rhat[0] < 1.02


def _check_agreement(outcome, title, draws, others, result):
    pairs = {name: (x, others(name)) for name, x in draws.items()}
    scores = {
        name: max(map(abs, agreement.with_draws(*pair).scores), default=0)
        for name, pair in pairs.items()
        if all(map(_has_mixed, pair))
    }
    if scores:
        worst = max(scores, key=scores.get)
        is_settled = all(
            name in scores or np.ptp(np.append(*pair)) == 0 for name, pair in pairs.items()
        )
        is_settled &= not any("diverged" in problem for problem in result.problems)
        detail = f"{worst} is {scores[worst]:.1f} errors off"
        outcome.expect(title, scores[worst] < LIMIT, detail, is_settled)


def _check_exact(outcome, result, draws):
    for name, row in result.summary.items():
        if row.method == "exact" and row.sd and _has_mixed(draws[name]):
            error = row.sd / minibugs.diagnostics.effective_size(draws[name][None])[0] ** 0.5
            outcome.expect(
                "exact agrees with slice", abs(draws[name].mean() - row.mean) < LIMIT * error, name
            )


def _rank_truth(outcome, result, truth, rng):
    graph, plan = result.graph, make_plan(result.graph, Strategy(result.with_draws().draws.plan))
    true = np.full(graph.store.size, np.nan)
    for name, values in truth.items():
        true[graph.names.cells[name]] = values
    for update in (*(each for each in plan.updates() if not each.parts), *plan.removed):
        cells = np.intersect1d(update.cells, result.cells)
        if len(cells) and update.title not in outcome.ranks:
            cell = rng.choice(cells)
            x = result.draws_of(np.array([cell]))
            outcome.ranks[update.title] = (
                (x < true[cell]).sum() + rng.random() * ((x == true[cell]).sum() + 1)
            ) / (x.size + 1)


def _jags_draws(text, data, truth, seed):
    """Nothing, if JAGS refuses the model. It starts from the truth, which is always possible."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model").write_text(text)
        (folder / "data").write_text(write_data(data, "r"))
        generator = f'.RNG.name <- "base::Mersenne-Twister"\n.RNG.seed <- {seed + 1}\n'
        (folder / "inits").write_text(write_data(truth, "r") + generator)
        lines = [
            "load mix",
            "load glm",
            'model in "model"',
            'data in "data"',
            "compile",
            'inits in "inits"',
        ]
        lines[2:2] = [f'set factory "{factory}" off, type(sampler)' for factory in _UNTRUSTED]
        lines += [
            "initialize",
            "update 1000",
            *(f"monitor {n}" for n in truth),
            f"update {2 * DRAWS}",
            "coda *",
        ]
        (folder / "script").write_text("\n".join(lines) + "\n")
        try:
            subprocess.run(
                ["jags", "script"], cwd=folder, capture_output=True, timeout=20, check=True
            )
            values = np.loadtxt(folder / "CODAchain1.txt", usecols=1)
        except (subprocess.SubprocessError, OSError, ValueError):
            return None
        rows = map(str.split, (folder / "CODAindex.txt").read_text().splitlines())
        return {
            name: values[int(first) - 1 : int(last)].reshape(2, -1) for name, first, last in rows
        }


# Those modules are loaded only for their distributions.
_UNTRUSTED = [
    "mix::TemperedMix",
    "glm::Generic",
    "glm::Holmes-Held",
    "glm::REGamma",
    "glm::REGamma2",
    "glm::REScaledGamma",
    "glm::REScaledGamma2",
]
