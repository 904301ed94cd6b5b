"""Draws in the CODA format, as JAGS writes them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from minibugs.algebra.indexing import Floats
from minibugs.results.files import PathLike, replacing, write_pieces


def coda_paths(stem: PathLike, chains: int) -> list[Path]:
    endings = ["index", *(f"chain{k}" for k in range(1, chains + 1))]
    return [Path(f"{os.fspath(stem)}{ending}.txt") for ending in endings]


def write_coda(stem: PathLike, series: Sequence[tuple[str, range, Floats]]) -> None:
    """Each series has a name, its iterations, and draws of shape (chain, draw)."""
    lines, first = [], 1
    for name, iterations, _ in series:
        lines.append(f"{name} {first} {first + len(iterations) - 1}\n")
        first += len(iterations)
    # One format string for a whole series is several times faster than one for each line.
    templates = {
        each: "".join(f"{iteration}  %.10g\n" for iteration in each)
        for each in {iterations for _, iterations, _ in series}
    }
    with replacing(coda_paths(stem, len(series[0][2]) if series else 1)) as (index, *chains):
        write_pieces(index, lines)
        for k, path in enumerate(chains):
            texts = (
                templates[iterations] % tuple(draws[k].tolist()) for _, iterations, draws in series
            )
            write_pieces(path, (text.replace("nan", "NA").replace("inf", "Inf") for text in texts))
