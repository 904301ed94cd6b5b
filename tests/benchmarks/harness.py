"""Runs and times minibugs and JAGS on a case."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

import minibugs
from minibugs.data import write_data

MINIBUGS = [sys.executable, "-m", "minibugs"]


class Process(NamedTuple):
    seconds: float
    megabytes: float
    output: str
    cpu: float


class Run(NamedTuple):
    draws: dict
    sampling: float
    whole: float

    @property
    def ess(self):
        return min(map(ess, self.draws.values()))


def ess(chain):
    """Bulk ESS by arviz-stats, capped so that antithetic draws gain nothing."""
    return min(float(array_stats.ess(np.atleast_2d(chain))), chain.size) if chain.std() else 1.0


def timed(command, folder=None):
    # A forked child inherits its parent's peak memory, so a small process stands between.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "status = subprocess.call(sys.argv[1:], stderr=subprocess.STDOUT if {quiet} else None);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss);"
        "sys.exit(status)"
    ).format(quiet=command[0] == "jags")
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    call = [sys.executable, "-S", "-c", measure, *map(str, command)]
    done = subprocess.run(call, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} gave status {done.returncode}: {done.stderr[-500:]}")
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    seconds, cpu, peak = map(float, figures.split()[-3:])
    return Process(seconds, peak / (1e6 if sys.platform == "darwin" else 1e3), output, cpu)


def write_case(case, folder):
    (folder / "model.bug").write_text(case.model)
    for name, values in (("data.R", case.data), ("inits.R", case.inits)):
        arrays = {key: np.asarray(x, float) for key, x in values.items()}
        (folder / name).write_text(write_data(arrays, "r"))


def _read_coda(folder):
    values = np.loadtxt(folder / "CODAchain1.txt", usecols=1)
    rows = map(str.split, (folder / "CODAindex.txt").read_text().splitlines())
    return {name: values[int(first) - 1 : int(last)] for name, first, last in rows}


def jags_script(case, glm=False, stamp="", inits=False, stem="CODA", data="data.R"):
    lines = [
        "load glm" if glm else "",
        f'model in "model.bug"\ndata in "{data}"\ncompile, nchains(1)',
        'inits in "inits.R"' if inits else "",
        f"initialize\n{stamp}\nupdate {case.burnin}",
        *(f"monitor {name}" for name in case.monitor),
        f'update {case.draws}\n{stamp}\ncoda *, stem("{stem}")\n',
    ]
    return "\n".join(lines)


def run_jags(case, glm, seed=1):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_case(case, folder)
        with (folder / "inits.R").open("a") as inits:
            inits.write(f'.RNG.name <- "base::Mersenne-Twister"\n.RNG.seed <- {seed}\n')
        (folder / "script").write_text(
            jags_script(case, glm, stamp="system date +%s.%N >> stamps", inits=True)
        )
        whole = timed(["jags", "script"], folder).seconds
        begin, end = np.loadtxt(folder / "stamps")
        return Run(_read_coda(folder), end - begin, whole)


def run_minibugs(case, seed):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_case(case, folder)
        call = f"run model.bug --data data.R --method gibbs --chains 1 --seed {seed} --coda CODA"
        call += f" --burnin {case.burnin} --draws {case.draws} --format json"
        call += " --inits inits.R" if case.inits else ""
        call += "".join(f" --monitor {name}" for name in case.monitor)
        done = timed([*MINIBUGS, *call.split()], folder)
        return Run(_read_coda(folder), json.loads(done.output)["seconds"]["sample"], done.seconds)


def cpu_timed(function, *arguments, **options):
    """The result, and the CPU seconds of all this process's threads."""
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def by_element(arrays):
    """From each name's draws, of a number or a vector, to each element's."""
    draws = {}
    for name, x in arrays.items():
        draws |= {f"{name}[{k}]": own for k, own in enumerate(x.T, 1)} if x.ndim > 1 else {name: x}
    return draws


def call_minibugs(case, seed=1):
    """In CPU seconds: `whole` is the first fit from the text, and `sampling` all of a second."""
    model, reading = cpu_timed(minibugs.Model, case.model, case.data)
    options = {"chains": 1, "burnin": case.burnin, "draws": case.draws, "seed": seed}
    options |= {"monitor": case.monitor, "inits": case.inits or None}

    def fit():
        result = model.run(**options)
        return by_element({name: result[name][0] for name in case.monitor})

    first = cpu_timed(fit)[1]
    return Run(*cpu_timed(fit), reading + first)


def peer_heading(peer):
    titles = ["Model", f"{peer}'s best", f"{peer} ESS/s", "minibugs ESS/s", "Ratio"]
    titles += [f"{peer}'s first fit, s", "minibugs's, s", "Gap"]
    return f"| {' | '.join(titles)} |\n|{'---|' * len(titles)}"


def peer_row(title, ours, runs):
    """Beside the best of the peer's runs, which are keyed by their settings."""
    best = max(runs, key=lambda name: runs[name].ess / runs[name].sampling)
    ours, theirs, gap = compared(ours, runs[best])
    a, b = theirs.ess / theirs.sampling, ours.ess / ours.sampling
    for name, run in (*runs.items(), ("minibugs", ours)):
        print(f"{title}, {name}: ESS {run.ess:.0f} in {run.sampling:.2f} s", file=sys.stderr)
    return (
        f"| {title} | {best} | {a:,.0f} | {b:,.0f} | {b / a:,.1f}x "
        f"| {theirs.whole:.1f} | {ours.whole:.1f} | {gap:.1f} |"
    )


def compared(ours, theirs):
    """Both runs with only the quantities that vary, and the largest gap of means in its errors."""
    names = [name for name in ours.draws if theirs.draws[name].std()]
    ours, theirs = (run._replace(draws={n: run.draws[n] for n in names}) for run in (ours, theirs))
    pairs = zip(ours.draws.values(), theirs.draws.values(), strict=True)
    gaps = [
        abs(a.mean() - b.mean()) / (a.std() * (1 / ess(a) + 1 / ess(b)) ** 0.5) for a, b in pairs
    ]
    return ours, theirs, max(gaps)


def best_time(function, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)
