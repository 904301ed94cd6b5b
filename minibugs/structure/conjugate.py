"""Finds the unknowns whose children all match an entry of the table of conjugate pairs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import add_up, linear_form
from minibugs.algebra.expr import ZERO, Expr, as_expr, const, reads_in, take
from minibugs.algebra.indexing import Floats, Ints, Mask, group_rows, join, split_rows
from minibugs.algebra.nodes import link_of, links_of, touching
from minibugs.algebra.store import Kind, Store
from minibugs.algebra.views import Value, View, elementwise
from minibugs.catalog.conjugacy import FAMILY_OF, Family, Form, OneAt, Pair, through
from minibugs.catalog.law import Law
from minibugs.graph.model import Plate
from minibugs.structure.target import Target


class Contribution(NamedTuple):
    """In each row, `amount` is added to one hyperparameter of the cell that `owner` reads."""

    hyperparameter: int
    rows: int
    owner: Expr
    amount: Expr

    @property
    def is_fixed(self) -> bool:
        return self.owner.op == "ref" and self.amount.is_constant


class Obstacle(NamedTuple):
    """Why some cells are not conjugate. The words follow "because"."""

    cells: Ints
    words: str


@dataclass(eq=False)
class Conjugate:
    """Rows of a plate that are conjugate, and independent of one another given all else."""

    prior: Plate
    family: Family
    children: list[Plate] = field(default_factory=list)
    contributions: list[Contribution] = field(default_factory=list)

    @property
    def store(self) -> Store:
        return self.prior.law.store

    @property
    def hyperparameters(self) -> list[Value]:
        law = self.prior.law
        given = self.family.priors[law.distribution](*law.parameters) or ()
        return [value if isinstance(value, View) else as_expr(value) for value in given]

    @property
    def is_closed(self) -> bool:
        """Whether the posterior depends on nothing but data."""
        read = join(link.cells() for link in self.prior.links)
        settled = all(c.is_fixed for c in self.contributions) and all(
            c.observed for c in self.children
        )
        return settled and bool((self.store.kind[read] == Kind.FIXED).all())

    def places(self) -> Ints:
        """For each cell of the store, its flat place in the prior's cells, or one past them."""
        cells = self.prior.cells
        place = np.full(self.store.size, cells.size, np.int32)
        place[cells.ravel()] = np.arange(cells.size)
        return place

    def fixed_totals(self) -> list[Floats]:
        """For each hyperparameter, the sum of the constant contributions to each cell."""
        size, place = self.prior.cells.size, self.places()
        totals = [np.zeros(size + 1) for _ in self.family.statistics]
        for k, rows, owner, amount in (c for c in self.contributions if c.is_fixed):
            totals[k] += np.bincount(place[owner.column(rows)], amount.column(rows), size + 1)
        return [total[:size].reshape(self.prior.cells.shape) for total in totals]

    def added(self, totals: Sequence[Ints | None] = ()) -> list[Value]:
        """What the children add to each hyperparameter. `totals` sum their varying parts."""
        store, plate = self.store, self.prior
        sums: list[Value] = []
        for k, (before, fixed) in enumerate(
            zip(self.hyperparameters, self.fixed_totals(), strict=True)
        ):
            varying = totals[k] if totals else None
            parts = [store.constant(fixed), *([] if varying is None else [varying])]
            if isinstance(before, View):
                views: list[Value] = [
                    View.of(store, part.reshape(plate.rows, *plate.shape)) for part in parts
                ]
                sums.append(reduce(_plus, views[1:], views[0]))
            else:
                sums.append(add_up([store.read(part[:, 0]) for part in parts]))
        return sums

    def posterior(self, totals: Sequence[Ints | None] = ()) -> Law:
        """The law given the children."""
        arguments = self.family.arguments(*map(_plus, self.hyperparameters, self.added(totals)))
        return Law(self.family.distribution, arguments, self.store, self.prior.rows)


def _plus(a: Value, b: Value) -> Value:
    return a + b if isinstance(a, Expr) and isinstance(b, Expr) else elementwise(add, a, b)


def find_conjugate(
    target: Target, prior: Plate, excluded: Mask
) -> tuple[Conjugate | None, list[Obstacle]]:
    """The conjugate rows of a plate, and what keeps the others out. `excluded` cells never are."""
    store, law = target.store, prior.law
    family = FAMILY_OF.get(prior.distribution)
    own = target.unknowns([prior])
    if family is None or family.priors[prior.distribution](*law.parameters) is None:
        return None, [
            Obstacle(own, f"its prior, {prior.relation.value.span.text}, is in no conjugate pair")
        ]
    if law.is_bounded or prior.absorbed:
        return None, [Obstacle(own, "its prior has bounds")]
    marked = store.mask(own)
    obstacles = [
        Obstacle(own[excluded[own]], "it reaches the data through an array operation"),
        Obstacle(
            prior.cells[touching(prior.links, prior.rows, marked)].ravel(),
            "it depends on its siblings",
        ),
    ]
    matched: list[Plate] = []
    for child in (part for plate in target.plates for part in _by_pattern(plate, marked)):
        words = (
            "it depends on its siblings"
            if marked[child.cells].any()
            else _match(family, prior, child, marked)
        )
        if isinstance(words, str):
            obstacles.append(Obstacle(join(link.cells() for link in child.links), words))
        else:
            matched.append(child)
    obstacles = [
        Obstacle(cells[marked[cells]], words) for cells, words in obstacles if marked[cells].any()
    ]
    failed = store.mask(join(obstacle.cells for obstacle in obstacles))
    for kept in prior.where(np.asarray(~failed[prior.cells].any(axis=1))):
        found, marked = Conjugate(kept, family), store.mask(target.unknowns([kept]))
        for child in (part for plate in matched for part in _by_pattern(plate, marked)):
            contributions = _match(family, kept, child, marked)
            assert not isinstance(contributions, str)
            found.children.append(child)
            found.contributions += contributions
        return found, obstacles
    return None, obstacles


def _by_pattern(plate: Plate, marked: Mask) -> list[Plate]:
    """The rows that read marked cells, grouped by which of their reads do."""
    hits = [hit for link in plate.links if (hit := link.touches(marked)).any()]
    if all(hit.all() for hit in hits):
        return [plate] if hits else []
    _, pattern = group_rows([hit.view(np.int8) for hit in hits], plate.rows)
    return [plate.take(rows) for rows in split_rows(pattern) if any(hit[rows[0]] for hit in hits)]


def _match(family: Family, prior: Plate, child: Plate, marked: Mask) -> list[Contribution] | str:
    """What the child adds, or why it is not conjugate."""
    law, name = child.law, child.relation.target.name

    def reads_prior(value: Value) -> bool:
        links = value.links if isinstance(value, View) else links_of([value], child.rows)
        return bool(touching(links, child.rows, marked).any())

    positions = [k for k, value in enumerate(law.values) if reads_prior(value)]
    pair = next(
        (p for p in family.pairs if p.child is child.distribution and [p.position] == positions),
        None,
    )
    if pair is None:
        return f"it is not in a conjugate pair with {name} ~ {child.relation.value.span.text}"
    if law.truncation:
        return f"its child {name} is truncated"
    argument = law.parameters[pair.position]
    found = (
        _of_array(prior, child, pair, argument, marked)
        if isinstance(argument, View)
        else _of_scalar(family.form, child, pair, argument, marked)
    )
    return (
        found
        if found is not None
        else f"it enters {child.relation.value.span.text} in a form that is not conjugate"
    )


def _of_scalar(
    form: Form, child: Plate, pair: Pair, argument: Expr, marked: Mask
) -> list[Contribution] | None:
    owners = [
        read for read in reads_in([argument]) if link_of(read, child.rows).touches(marked).any()
    ]
    linear = linear_form(argument, lambda read: read in owners) if len(owners) == 1 else None
    if linear is None:
        return None
    adds = tuple(map(as_expr, pair.adds(child.value(), *child.law.parameters)))
    amounts = through(form, linear.offset, linear.slopes[owners[0]], adds)
    if amounts is None:
        return None
    return [
        Contribution(k, child.rows, owners[0], child.weighted(x)) for k, x in enumerate(amounts)
    ]


def _of_array(
    prior: Plate, child: Plate, pair: Pair, view: View, marked: Mask
) -> list[Contribution] | None:
    store = view.store
    chooses = view.choice is not None and touching(view.links[1:], child.rows, marked).any()
    if chooses or not _holds_whole_rows(prior, view, marked):
        return None
    found = []
    for k, added in enumerate(pair.adds(child.value(), *child.law.parameters)):
        if isinstance(added, OneAt):
            flat = view.menus.reshape(len(view.menus), -1)
            choice = (
                added.position if view.choice is None else view.choice * view.size + added.position
            )
            owner = store.pick(flat, const(view.which), choice)
            found.append(Contribution(k, child.rows, owner, child.weighted(1)))
        elif isinstance(added, View):
            positions, rows = np.divmod(np.arange(child.rows * view.size), child.rows)
            amount = added.entries(rows, positions) * take([child.weighted(1)], rows)[0]
            found.append(Contribution(k, len(rows), view.entries(rows, positions), amount))
        else:
            found.append(Contribution(k, child.rows, view.item(0), child.weighted(added)))
    return [contribution for contribution in found if contribution.owner.is_read]


def _holds_whole_rows(prior: Plate, view: View, marked: Mask) -> bool:
    """Whether each array that reads the prior is one of its rows in order, plus any zeros."""
    store = view.store
    lines = view.menus.reshape(-1, view.size)
    lines = lines[marked[lines].any(axis=1)]
    inside = marked[lines]
    if not (inside | ((store.kind[lines] == Kind.FIXED) & (store.low[lines] == 0))).all():
        return False
    row_of = np.zeros(store.size, np.int64)
    row_of[prior.cells] = np.arange(prior.rows)[:, None]
    expected = prior.cells[row_of[np.where(inside, lines, ZERO).max(axis=1)]]
    same_count = (marked[expected].sum(axis=1) == inside.sum(axis=1)).all()
    return bool(same_count and np.array_equal(expected[marked[expected]], lines[inside]))
