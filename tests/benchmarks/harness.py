"""Runs minibugs and JAGS as whole processes, on a case's files."""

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
        "load glm" * glm,
        f'model in "model.bug"\ndata in "{data}"\ncompile, nchains(1)',
        'inits in "inits.R"' * inits,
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
        call += " --inits inits.R" * bool(case.inits)
        call += "".join(f" --monitor {name}" for name in case.monitor)
        done = timed([*MINIBUGS, *call.split()], folder)
        return Run(_read_coda(folder), json.loads(done.output)["seconds"]["sample"], done.seconds)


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
