"""The unknowns that go with each label of a mixture."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, reads_in
from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import Ints, Mask, join
from minibugs.algebra.nodes import Computed, Map, Term
from minibugs.algebra.schedule import cells_read
from minibugs.algebra.views import View
from minibugs.graph.model import Plate
from minibugs.structure.target import Target


class Components(NamedTuple):
    labels: Ints
    parameters: Ints
    """Lines with a cell for each label. They can trade values without leaving their supports."""
    terms: list[Term]
    """All that reads the labels or the parameters."""


def components_of(target: Target, labels: Ints, size: int, held: Ints) -> Components:
    """A label's parameters are the unknowns above what it picks, and above no other label's.

    There are none unless they are alike, and none of the `held` cells is among them.
    """
    store, unknowns = target.store, target.unknowns()
    picked = np.vstack(
        [np.zeros((0, size), np.int64), *_cell_sets(target, store.mask(labels), size)]
    )
    flow: Flow[Computed | Plate] = Flow([*target.nodes, *target.priors], store.size)
    above = np.array([flow.upstream(store.mask(cells))[unknowns] for cells in picked.T])
    own = [np.sort(unknowns[each]) for each in above & (above.sum(axis=0) == 1)]
    lines = np.array(own).T if len(set(map(len, own))) == 1 else picked[:0]
    # The density does not check what is known of a cell's range.
    known = (store.low, store.high, store.flags)
    are_alike = all((each[lines] == each[lines[:, :1]]).all() for each in known)
    lines = lines if are_alike and not np.isin(lines, held).any() else lines[:0]
    return Components(labels, lines, target.split(join([labels, lines]))[0].all_terms())


def _cell_sets(target: Target, is_label: Mask, size: int) -> Iterator[Ints]:
    """Lines of cells, of which the labels pick one."""
    exprs = [each for plate in target.plates for each in plate.law.scalars()]
    exprs += [node.exprs[0] for node in target.nodes if isinstance(node, Map)]
    choices: list[tuple[Expr, Ints]] = [
        (read.args[1], read.data) for read in reads_in(exprs) if read.op == "pick"
    ]
    for value in (value for plate in target.plates for value in plate.law.values):
        if isinstance(value, View) and value.choice is not None:
            choices.append((value.choice, np.hstack(list(value.cell_sets)).T))
    for choice, cell_sets in choices:
        if cell_sets.shape[1] == size and is_label[cells_read([choice])].any():
            yield cell_sets
