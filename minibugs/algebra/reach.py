"""Which of some source cells each row depends on, through any computed nodes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import Ints, distinct, expand, join, matches, offsets
from minibugs.algebra.nodes import Computed, Link
from minibugs.algebra.schedule import steps

MOST_PAIRS = 20_000_000
"""Of a cell and a source that it depends on: 160 MB."""


class TooDense(Exception):
    """The pairs of rows and sources are too many to list."""


class Reach:
    """The sources that each computed cell depends on, as lists that are packed in one array."""

    def __init__(self, flow: Flow[Computed], size: int, sources: Ints) -> None:
        """Source k is `sources[k]`: one cell, or a line of cells."""
        self._sources = len(sources)
        self._start, self._count = np.zeros(size, np.int64), np.zeros(size, np.int64)
        self._labels: Ints = np.arange(len(sources))
        self._used = len(sources)
        lines = sources.reshape(len(sources), -1)
        self._start[lines], self._count[lines] = self._labels[:, None], 1
        self.pairs: dict[Computed, tuple[Ints, Ints]] = {}
        """For each computed node that the sources reach, its rows and their sources."""
        for stage in flow.stages:
            found: dict[Computed, list[tuple[Ints, Ints]]] = {}
            for node, rows in steps(stage):
                links = [link.take(rows) for link in node.links] if stage.recursive else node.links
                row, label = self.of(links)
                if len(row):
                    found.setdefault(node, []).append((rows[row], label))
                    self._record(node.targets[rows], row, label)
            for node, parts in found.items():
                self.pairs[node] = join(rows for rows, _ in parts), join(k for _, k in parts)

    def _record(self, targets: Ints, row: Ints, label: Ints) -> None:
        if self._used + len(label) > MOST_PAIRS:
            raise TooDense
        if self._used + len(label) > len(self._labels):
            self._labels = np.resize(self._labels, 2 * (self._used + len(label)))
        counts = np.bincount(row, minlength=len(targets))
        self._labels[self._used : self._used + len(label)] = label
        self._start[targets] = self._used + offsets(counts)[:-1, None]
        self._count[targets] = counts[:, None]
        self._used += len(label)

    def of(self, links: Sequence[Link]) -> tuple[Ints, Ints]:
        """The distinct pairs of a row and a source that it depends on, sorted by row."""
        keys = distinct(join(self._keys(link) for link in links))
        return np.divmod(keys, self._sources)

    def _keys(self, link: Link) -> Ints:
        cell_sets, which = link
        if which is not None and len(which) < len(cell_sets):
            cell_sets, which = cell_sets[which], None
        counts = self._count[cell_sets].ravel()
        if counts.sum() > MOST_PAIRS:
            raise TooDense
        entry, position = expand(counts)
        label = self._labels[self._start[cell_sets].ravel()[entry] + position]
        keys: Ints = entry // cell_sets.shape[1] * self._sources + label
        if which is None or not len(keys):
            return keys
        cell_set, label = np.divmod(distinct(keys), self._sources)
        if np.bincount(cell_set, minlength=len(cell_sets))[which].sum() > MOST_PAIRS:
            raise TooDense
        row, entry = matches(cell_set, which)
        return row * self._sources + label[entry]
