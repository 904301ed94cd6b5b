"""An interpreter for the BUGS modelling language: exact where it can be, compiled MCMC elsewhere."""

from importlib import import_module
from typing import TYPE_CHECKING

from minibugs.errors import DataError, MinibugsError, ModelError, UsageError

if TYPE_CHECKING:
    from minibugs.api.model import Model, run
    from minibugs.results.result import Result

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "MinibugsError",
    "Model",
    "ModelError",
    "Result",
    "UsageError",
    "run",
]

# Each is imported when first used, since start-up time is part of speed.
_HOMES = {
    "Model": "api.model",
    "Result": "results.result",
    "run": "api.model",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'minibugs' has no attribute {name!r}")
        return getattr(import_module(f"minibugs.{_HOMES[name]}"), name)

    def __dir__():
        return __all__
