"""Updates made wrong on purpose, to show that the tests of samplers can fail."""

from types import SimpleNamespace

from minibugs.catalog.distribution import normal
from minibugs.codegen.kernels import Write
from minibugs.jit import maths, random
from minibugs.mcmc.updates import (
    backward_sampling,
    direct,
    enumeration,
    gaussian,
    slice,
    trajectory,
)

FAULTS = {
    "halved statistics": (direct, "Write", lambda target, x, add: Write(target, x / 2, add)),
    "wide normal block": (gaussian, "normal", lambda: 1.3 * normal()),
    "shallow slices": (slice, "log", lambda x: 0.4 * maths.log(x)),
    "flattened weights": (enumeration, "exp", lambda x: maths.exp(x / 2)),
    "biased paths": (
        backward_sampling,
        "random",
        SimpleNamespace(uniform=lambda g: 0.8 * random.uniform(g)),
    ),
    "hot momentum": (
        trajectory,
        "random",
        SimpleNamespace(uniform=random.uniform, normal=lambda g: 1.3 * random.normal(g)),
    ),
}
