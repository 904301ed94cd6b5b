"""An interpreter for the BUGS language: exact where it can be, compiled MCMC elsewhere."""

from importlib import import_module
from typing import TYPE_CHECKING

from minibugs.errors import DataError, MinibugsError, ModelError, UsageError

if TYPE_CHECKING:
    from minibugs.api.calibrating import calibrate
    from minibugs.api.chains import Chains
    from minibugs.api.checking import check
    from minibugs.api.comparing import compare
    from minibugs.api.diagrams import diagram
    from minibugs.api.estimation import mle
    from minibugs.api.evidence import evidence
    from minibugs.api.examples import copy_examples
    from minibugs.api.explaining import explain
    from minibugs.api.many import fit_many
    from minibugs.api.model import Model, run
    from minibugs.api.networks import Network, learn, query, simulate_cases
    from minibugs.api.predicting import Prediction
    from minibugs.api.ranking import compare_models
    from minibugs.api.result import Result
    from minibugs.api.resuming import load, resume
    from minibugs.api.scripts import run_script
    from minibugs.api.simulating import simulate

__version__ = "0.2.0"
__all__ = [
    "Chains",
    "DataError",
    "MinibugsError",
    "Model",
    "ModelError",
    "Network",
    "Prediction",
    "Result",
    "UsageError",
    "calibrate",
    "check",
    "compare",
    "compare_models",
    "copy_examples",
    "diagram",
    "evidence",
    "explain",
    "fit_many",
    "learn",
    "load",
    "mle",
    "query",
    "resume",
    "run",
    "run_script",
    "simulate",
    "simulate_cases",
]

# Each is imported when first used, since start-up time is part of speed.
_HOMES = {
    "Chains": "api.chains",
    "Model": "api.model",
    "Network": "api.networks",
    "Prediction": "api.predicting",
    "Result": "api.result",
    "calibrate": "api.calibrating",
    "check": "api.checking",
    "compare": "api.comparing",
    "compare_models": "api.ranking",
    "copy_examples": "api.examples",
    "diagram": "api.diagrams",
    "evidence": "api.evidence",
    "explain": "api.explaining",
    "fit_many": "api.many",
    "learn": "api.networks",
    "load": "api.resuming",
    "mle": "api.estimation",
    "query": "api.networks",
    "resume": "api.resuming",
    "run": "api.model",
    "run_script": "api.scripts",
    "simulate": "api.simulating",
    "simulate_cases": "api.networks",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'minibugs' has no attribute {name!r}")
        return getattr(import_module(f"minibugs.{_HOMES[name]}"), name)

    def __dir__():
        return __all__
