"""Installs the R packages, and tells them which Python to start."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from minibugs.errors import UsageError

PACKAGES = Path(__file__).with_name("packages")
_STAND_IN_MARK = "Config/minibugs/stand-in"
"""A field in the DESCRIPTION of our rjags, which the real one lacks."""
_LEAST_R = 4
"""The oldest major version of R that the packages support."""


def find_rscript() -> Path:
    """The one of R_HOME or on the PATH or else, on Windows, the latest that was installed."""
    homes = [os.path.join(home, "bin") for home in [os.environ.get("R_HOME")] if home]
    found = [shutil.which("Rscript", path=folder) for folder in (*homes, None)]
    if sys.platform == "win32":
        roots = Path(os.environ["PROGRAMFILES"]), Path(os.environ["LOCALAPPDATA"], "Programs")
        installed = (path for root in roots for path in root.glob("R/R-*/bin/Rscript.exe"))
        found += map(str, sorted(installed, key=lambda path: path.parts[-3], reverse=True))
    if not (path := next(filter(None, found), None)):
        raise UsageError("R was not found", hint="install R, or put its bin folder on the PATH")
    return Path(path)


def _run(*command: str | Path) -> list[str]:
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode:
        raise UsageError(f"R failed:\n{done.stderr.strip()}")
    return done.stdout.splitlines()


class RInstallation:
    """What an R says of itself."""

    def __init__(self) -> None:
        self._rscript = find_rscript()
        lines = _run(self._rscript, PACKAGES / "describe.R")
        facts = [line.partition("\t")[::2] for line in lines]
        self.libraries = [Path(value) for key, value in facts if key == "library"]
        self._facts = dict(facts)
        if int(self._facts["major"]) < _LEAST_R:
            raise UsageError(f"minibugs needs R {_LEAST_R}.0 or later")

    def default_library(self) -> Path:
        """As `install.packages` chooses: the first, or else the user's own."""
        first = self.libraries[0]
        return first if os.access(first, os.W_OK) else Path(self._facts["user"])

    def has(self, package: str, library: Path) -> bool:
        return any((each / package).is_dir() for each in (library, *self.libraries))

    def install(self, package: str, library: Path) -> None:
        with TemporaryDirectory() as folder:
            source = Path(shutil.copytree(PACKAGES / package, Path(folder, package)))
            if package == "minibugs":
                (source / "inst").mkdir()
                (source / "inst" / "python.txt").write_text(f"{sys.executable}\n", "utf-8")
            program = Path(self._facts["bin"], "R")
            _run(program, "CMD", "INSTALL", "--no-multiarch", f"--library={library}", source)


def has_real_rjags(library: Path) -> bool:
    description = library / "rjags" / "DESCRIPTION"
    return description.exists() and _STAND_IN_MARK not in description.read_text("latin-1")


def install(library: Path | None, as_rjags: bool) -> tuple[Path, list[Path]]:
    """Gives the library, and all that R then searches. An earlier stand-in there is renewed too."""
    r = RInstallation()
    library = (library or r.default_library()).expanduser().resolve()
    if as_rjags and has_real_rjags(library):
        raise UsageError(
            f"the real rjags is in {library}, and is left as it is",
            hint="give another folder with --library, and put it first in R's .libPaths()",
        )
    if as_rjags and not r.has("coda", library):
        raise UsageError("the stand-in needs R's coda", hint='in R: install.packages("coda")')
    library.mkdir(parents=True, exist_ok=True)
    has_stand_in = (library / "rjags").is_dir() and not has_real_rjags(library)
    for package in ["minibugs", "rjags"] if as_rjags or has_stand_in else ["minibugs"]:
        r.install(package, library)
    return library, [each.resolve() for each in RInstallation().libraries]
