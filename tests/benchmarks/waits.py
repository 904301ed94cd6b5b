"""The wait for an answer and the peak memory, as whole processes at default settings."""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
from field_models import growth_curves, multilevel_logistic
from harness import MINIBUGS, timed, write_case

from minibugs.bundled_files import bundled


def write_inputs(folder, large):
    rng = np.random.default_rng(1)
    shutil.copytree(bundled("models"), folder, dirs_exist_ok=True)
    np.savetxt(folder / "million.dat", rng.integers(2, size=10**6), "%d")
    pin = (folder / "pin.bug").read_text()
    (folder / "million.bug").write_text(pin.replace("[4]", "[1000000]").replace("1:4", "1:1000000"))
    lines = [f"b{k} ~ dnorm(m, 1)  y{k} ~ dpois(exp(b{k}))" for k in range(2500)]
    (folder / "flat.bug").write_text("model {\nm ~ dnorm(0, 1)\n" + "\n".join(lines) + "\n}")
    (folder / "flat.R").write_text("".join(f"y{k} <- {rng.poisson(3)}\n" for k in range(2500)))
    cases = {"growth": growth_curves(rng, 1)} | (
        {"logistic": multilevel_logistic(rng, 100)} if large else {}
    )
    for name, case in cases.items():
        (folder / name).mkdir()
        write_case(case, folder / name)


JOBS = {
    "the pin, exact": "run pin.bug --data pin.dat",
    "the pin, Gibbs": "run pin.bug --data pin.dat --method gibbs",
    "1,000,000 tosses, exact": "run million.bug --data million.dat",
    "1,000,000 tosses, Gibbs": "run million.bug --data million.dat --method gibbs",
    "clinics": "run clinics.bug --data clinics.csv",
    "growth curves of 30 animals": "run growth/model.bug --data growth/data.R",
    "5,000 separate statements": "run flat.bug --data flat.R --monitor m",
}
LARGE = {"400,000 rows, 20,000 effects": "run logistic/model.bug --data logistic/data.R"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="add a job that takes minutes")
    large = parser.parse_args().large
    print("| Job | Seconds | MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder), large)
        for title, call in (JOBS | LARGE if large else JOBS).items():
            runs = [
                timed([*MINIBUGS, *call.split()], folder) for _ in range(5 if title in JOBS else 1)
            ]
            seconds, megabytes, *_ = sorted(runs)[len(runs) // 2]
            print(f"| {title} | {seconds:.2f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
