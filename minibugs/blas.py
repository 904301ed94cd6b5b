"""Keeps linear algebra on one thread. Chains are the threads here, and BLAS rounds differently with
more, while a seed must give one answer on any number of cores."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
"""The environment of our own processes, to be set before NumPy is imported."""


@cache
def _thread_pools(has_scipy: bool) -> Any:
    """Those of the libraries that are loaded. SciPy, which comes late, brings its own BLAS."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _SerialAlgebra:
    """A context for other people's processes, which any number of threads may be in at once."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        if ONE_THREAD.items() <= os.environ.items():
            yield
            return
        with self._lock:
            if not self._users:
                pools = _thread_pools("scipy.linalg" in sys.modules)
                self._limits = pools.limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limits.restore_original_limits()


serial_algebra = _SerialAlgebra()
