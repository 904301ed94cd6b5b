"""The heavy packages that only some features need."""

from importlib import import_module

from minibugs.errors import UsageError

_PACKAGES = {
    "arviz": ("arviz",),
    "dask": ("distributed",),
    "netcdf": ("xarray", "h5netcdf", "h5py"),
    "pandas": ("pandas",),
    "plot": ("matplotlib",),
}
"""What each extra of pyproject.toml installs."""


def require_extra(extra: str, purpose: str) -> None:
    """Imports an extra's packages, or says how to install them."""
    for package in _PACKAGES[extra]:
        try:
            import_module(package)
        except ImportError as cause:
            state = "is not installed" if cause.name == package else f"does not load ({cause})"
            raise UsageError(
                f"{purpose} needs {package}, which {state}",
                hint=f"pip install {' '.join(_PACKAGES[extra])}, "
                f'or in a checkout: pip install ".[{extra}]"',
            ) from None
