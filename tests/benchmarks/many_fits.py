"""1,000 fits of a small hierarchical model by fit_many, beside 1,000 JAGS processes.

JAGS gets the same cores, and the number of draws at which its median ESS matches.
"""

import argparse
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from field_models import Case
from harness import best_time, jags_script, run_jags

import minibugs
from minibugs.bundled_files import bundled
from minibugs.diagnostics import usable_cores

MONITOR = ["mu", "sigma"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    count, models = parser.parse_args().count, bundled("models")
    text, truth = (models / "clinics.bug").read_text(), {"mu": 0, "sigma": 0.5}
    sets = minibugs.simulate(text, models / "clinics.csv", values=truth, count=count, seed=1)
    fits = []
    ours = best_time(lambda: fits.extend(minibugs.fit_many(text, sets, monitor=MONITOR)), 1)
    reached = np.median([min(row.ess_bulk for row in fit.summary.values()) for fit in fits])
    print(
        f"fit_many: {ours:.1f} s, median ESS {reached:.0f}, {sum(f.converged for f in fits)} converged"
    )
    for glm in (False, True):
        pilots = [
            run_jags(Case(text, dict(data), MONITOR, draws=20_000), glm) for data in sets[:30]
        ]
        draws = int(reached * 20_000 / np.median([pilot.ess for pilot in pilots]))
        with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(usable_cores()) as pool:
            folder, case = Path(name), Case(text, {}, MONITOR, burnin=300, draws=draws)
            (folder / "model.bug").write_text(text)
            for k, data in enumerate(sets):
                (folder / f"{k}.R").write_text(data.to_text())
                (folder / f"{k}").write_text(jags_script(case, glm, stem=f"{k}.", data=f"{k}.R"))

            def jags(k, folder=folder):
                subprocess.run(["jags", str(k)], cwd=folder, capture_output=True, check=True)

            theirs = best_time(lambda pool=pool, jags=jags: list(pool.map(jags, range(count))), 1)
        print(
            f"JAGS{' with glm' if glm else ''}: {theirs:.1f} s at {draws} draws, {theirs / ours:.1f} times as long"
        )


if __name__ == "__main__":
    main()
