"""Hashes that tell whether rows, even of different expressions, have the same formula."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from minibugs.algebra.expr import Expr, postorder
from minibugs.algebra.indexing import Hashes, hashed


def fingerprints(root: Expr, rows: int, names: Mapping[Expr, int] | None = None) -> Hashes:
    """Reads that have a name count by that, and not by their cells."""
    hashes: dict[Expr, Hashes] = {}
    for part in postorder([root]):
        own = np.frombuffer(f"{part.plane:d}{part.op:15}".encode()[:16], np.uint64)[None]
        if names and part in names:
            own = hashed(np.array([names[part]]))
        elif part.op == "pick":
            cell_sets = part.data.astype(np.uint64) @ hashed(np.arange(part.data.shape[1]))
            own = own + hashed(cell_sets[np.ravel(part.args[0].data).astype(int)])
        elif not part.args:
            column = np.ravel(part.data)
            own = own + hashed(column.view(np.uint64) if part.is_constant else column)
        for arg in part.args:
            own = hashed(hashed(own) + hashes[arg])
        hashes[part] = own
    return np.broadcast_to(hashes[root], (rows, 2)).copy()
