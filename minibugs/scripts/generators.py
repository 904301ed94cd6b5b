"""The `.RNG` entries of initial values, which name and seed each chain's generator in JAGS.

Here they only decide the run's seed. Those that are given back have the form that JAGS takes.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.data import Dataset

STATE_LENGTHS = {
    "base::Wichmann-Hill": 3,
    "base::Marsaglia-Multicarry": 2,
    "base::Super-Duper": 2,
    "base::Mersenne-Twister": 625,
    "lecuyer::RngStream": 6,
}
_IN_TURN = list(STATE_LENGTHS)[:4]


def generator_name(inits: Dataset, chain: int) -> str:
    """The one that the initial values name, or that JAGS would give a chain, counted from 0."""
    given = inits.variables.get(".RNG.name")
    labels = (given.labels or ()) if given else ()
    return next((name for name in labels if name in STATE_LENGTHS), _IN_TURN[chain % len(_IN_TURN)])


def entropy_in(inits: Sequence[Dataset]) -> list[int]:
    """Nothing, if none has a seed or a state. Names count, since chains that run in separate
    processes often differ in nothing else."""
    entropy: list[int] = []
    for chain, dataset in enumerate(inits):
        for key in sorted(dataset.variables.keys() & {".RNG.seed", ".RNG.state"}):
            entropy += generator_name(dataset, chain).encode()
            entropy += np.frombuffer(dataset.variables[key].values.tobytes(), np.uint32).tolist()
    return entropy


def generator_state(name: str, key: Sequence[int]) -> Floats:
    words = np.random.SeedSequence(list(key)).generate_state(STATE_LENGTHS[name])
    return np.asarray((words >> 1) | 1, float)
