"""Runs the documented examples of R packages on the real rjags and on the stand-in (Linux only).

    python tests/benchmarks/r_packages.py STAND_IN_LIBRARY FOLDER [PACKAGE:TOPIC]...

The packages and the real rjags must be where R finds them. Results for JAGS are kept in FOLDER and
used again. Times are CPU seconds of all the processes. `gap` is the largest difference of a posterior
mean beyond four Monte Carlo errors, in posterior sds, over up to 40 elements of each call that had
the same data on both sides.
"""

import csv
import ctypes
import json
import math
import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

EXAMPLES = """
    rjags:coda.samples rjags:jags.samples jagsUI:jags R2jags:jags runjags:run.jags
    altmeta:mvma.bayesian ArchaeoChron:eventModel_Gauss bamdit:metadiag bayescount:fec.analysis
    bayesmix:JAGSrun BayesTools:JAGS_fit BayLum:Age_Computation bcrm:Posterior.rjags
    BEST:BEST-package bhmbasket:performAnalyses bipd:ipdma.model.deft.onestage bnma:network.run
    crmPack:mcmc dclone:jags.parfit dreamer:summary.dreamer_mcmc EcoDiet:diagnose_model
    eivtools:lr_ancova eSIR:tvt.eSIR ewoc:ewoc_d1classical gemtc:hfPrevention jagshelper:kfold
    jarbes:bmeta JointAI:predict.JointAI lira:lira MBNMAdose:nma.run mgcv:jagam pcnetmeta:nma.ab.bin
    prevalence:truePrevMulti2 rnmamod:run_model saeHB:Beta sharx:hsarx SIBER:fitEllipse
    snSMART:BJSM_binary TreeBUGS:traitMPT tRophicPosition:multiModelTP zoib:GasolineYield
""".split()  # noqa: SIM905
MOST_CPU_SECONDS = 120
_PR_SET_CHILD_SUBREAPER = 36


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_example(example, folder, first_library=None):
    folder.mkdir(parents=True, exist_ok=True)
    libraries = os.pathsep.join(filter(None, [first_library, os.environ.get("R_LIBS")]))
    script, before = Path(__file__).resolve().with_name("r_example.R"), cpu_seconds()
    with (folder / "log.txt").open("w") as log:
        status = subprocess.run(
            ["Rscript", script, *example.split(":"), "draws.csv"],
            cwd=folder,
            env={**os.environ, "R_LIBS": libraries},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS,) * 2),
            check=False,
        ).returncode
    with suppress(ChildProcessError):
        while True:
            os.wait()
    outcome = {0: "ran", -signal.SIGKILL: "too long"}.get(status, "failed")
    (folder / "run.json").write_text(json.dumps([outcome, cpu_seconds() - before]))


def draws_in(folder):
    with suppress(FileNotFoundError), (folder / "draws.csv").open() as file:
        return [row for row in csv.DictReader(file) if row.get("name")]
    return []


def agreement(theirs, ours):
    """Whether the calls gave the same shapes, names and iterations, and the largest gap."""
    pairs, gaps = list(zip(theirs, ours, strict=False)), [(0.0, "")]
    for a, b in pairs:
        is_comparable = (a["name"], a["data"]) == (b["name"], b["data"])
        if is_comparable and "NA" not in (a["sd"], b["sd"]) and float(a["sd"]) > 1e-12:
            error = math.hypot(float(a["error"]), float(b["error"]))
            gap = (abs(float(a["mean"]) - float(b["mean"])) - 4 * error) / float(a["sd"])
            gaps.append((gap, f"{a['name']} in call {a['call']}"))
    is_alike = all((a["layout"], a["name"]) == (b["layout"], b["name"]) for a, b in pairs)
    return "-" if not pairs else "same" if is_alike else "differs", *max(gaps)


def main(stand_in, results, *examples):
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)  # so that detached processes are counted
    print("| Example | JAGS | s | minibugs | s | Layout | Gap |\n|---|---|---|---|---|---|---|")
    for example in examples or EXAMPLES:
        folders = [Path(results, example.replace(":", "-"), side) for side in ("jags", "minibugs")]
        if not (folders[0] / "run.json").exists():
            run_example(example, folders[0])
        run_example(example, folders[1], os.path.abspath(stand_in))
        runs = [json.loads((folder / "run.json").read_text()) for folder in folders]
        layout, gap, where = agreement(*map(draws_in, folders))
        times = " | ".join(f"{outcome} | {seconds:.1f}" for outcome, seconds in runs)
        print(f"| {example} | {times} | {layout} | {gap:.2f} {where} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
