"""Finds the unknowns whose full conditionals are in the same family as their priors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import add_up
from minibugs.algebra.exponential_form import exponential_form
from minibugs.algebra.expr import ZERO, Expr, as_expr, const, take
from minibugs.algebra.indexing import Floats, Ints, Mask, group_rows, join, split_rows
from minibugs.algebra.nodes import Term, link_of, links_of, touching
from minibugs.algebra.ops import require
from minibugs.algebra.schedule import cells_read, schedule
from minibugs.algebra.store import Kind, Store
from minibugs.algebra.views import Value, View, elementwise
from minibugs.catalog.conjugacy import FAMILY_OF, Family, OneAt, Pair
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


Totals = Sequence[Ints | None]
"""For each hyperparameter, any cells that sum the contributions which are not constant."""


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
    terms: list[Term] = field(default_factory=list)
    """Those of the target's further terms that read the prior's cells."""
    contributions: list[Contribution] = field(default_factory=list)
    rest: list[Term] = field(default_factory=list)
    """For a scalar family, the parts of the children and terms that do not depend on it."""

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
        if self.terms or not all(c.is_fixed for c in self.contributions):
            return False
        read = join(link.cells() for plate in (self.prior, *self.children) for link in plate.links)
        is_settled = (self.store.kind[read] == Kind.FIXED) | self.store.mask(self.owners)[read]
        return all(child.observed for child in self.children) and bool(is_settled.all())

    @property
    def owners(self) -> Ints:
        """The cells that the contributions go to."""
        return self.prior.cells

    def places(self) -> Ints:
        """For each cell of the store, its flat place among the owners, or one past them."""
        cells = self.owners
        place = np.full(self.store.size, cells.size, np.int32)
        place[cells.ravel()] = np.arange(cells.size)
        return place

    def fixed_totals(self) -> list[Floats]:
        """For each hyperparameter, the sum of the constant contributions to each owner."""
        size, place = self.owners.size, self.places()
        totals = [np.zeros(size + 1) for _ in self.family.statistics]
        for k, rows, owner, amount in (c for c in self.contributions if c.is_fixed):
            totals[k] += np.bincount(place[owner.column(rows)], amount.column(rows), size + 1)
        return [total[:size].reshape(self.owners.shape) for total in totals]

    def added(self, totals: Totals = ()) -> list[Value]:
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

    def posterior(self, totals: Totals = ()) -> Law:
        """The law given the children."""
        arguments = self.family.arguments(*map(_plus, self.hyperparameters, self.added(totals)))
        return Law(self.family.distribution, arguments, self.store, self.prior.rows)

    def collapsed(self, totals: Totals = ()) -> Term:
        """All that the hyperparameters change of the marginal likelihood."""
        assert self.family.collapsed is not None
        ratio = self.family.collapsed(*self.hyperparameters, *self.added(totals))
        return Term(self.prior.rows, ratio + require(self.prior.law.is_valid()))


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
    found = Conjugate(prior, family)
    for child in _parts_reading([*target.plates, *target.terms], marked):
        if words := _add_child(found, child, marked):
            obstacles.append(Obstacle(join(link.cells() for link in child.links), words))
    obstacles = [
        Obstacle(cells[marked[cells]], words) for cells, words in obstacles if marked[cells].any()
    ]
    if not obstacles:
        return found, []
    failed = store.mask(join(obstacle.cells for obstacle in obstacles))
    for kept in prior.where(np.asarray(~failed[prior.cells].any(axis=1))):
        fewer, marked = Conjugate(kept, family), store.mask(target.unknowns([kept]))
        parts = _parts_reading([*found.children, *found.terms], marked)
        if not any(_add_child(fewer, child, marked) for child in parts):
            return fewer, obstacles
    return None, obstacles


def _parts_reading(factors: Sequence[Plate | Term], marked: Mask) -> list[Plate | Term]:
    """The rows that read marked cells, grouped by which of their reads do."""
    parts: list[Plate | Term] = []
    for factor in factors:
        hits = [hit for link in factor.links if (hit := link.touches(marked)).any()]
        if all(hit.all() for hit in hits):
            parts += [factor] if hits else []
            continue
        _, pattern = group_rows([hit.view(np.int8) for hit in hits], factor.rows)
        for rows in split_rows(pattern):
            if any(hit[rows[0]] for hit in hits):
                parts += factor.where(pattern == pattern[rows[0]])
    return parts


def _add_child(found: Conjugate, child: Plate | Term, marked: Mask) -> str | None:
    """Adds it with its contributions, or tells why it is not conjugate."""
    if isinstance(child, Term):
        if not _add_density(found, child, marked):
            return "it is in a term that is not conjugate"
        found.terms.append(child)
        return None
    if marked[child.cells].any():
        return "it depends on its siblings"
    law, family, name = child.law, found.family, child.relation.target.name

    def reads_prior(value: Value) -> bool:
        links = value.links if isinstance(value, View) else links_of([value], child.rows)
        return bool(touching(links, child.rows, marked).any())

    positions = [k for k, value in enumerate(law.values) if reads_prior(value)]
    pair = next(
        (p for p in family.pairs if p.child is child.distribution and [p.position] == positions),
        None,
    )
    if family.sufficient is None:
        is_plain = pair is not None and not law.truncation
        added = _of_array(found.prior, child, pair, marked) if pair and is_plain else None
        found.contributions += added or []
        is_conjugate = added is not None
    else:
        is_conjugate = all(isinstance(law.values[k], Expr) for k in positions) and _add_density(
            found, Term(child.rows, child.weighted(child.log_density())), marked
        )
    if is_conjugate:
        found.children.append(child)
        return None
    if pair is None:
        return f"it is not in a conjugate pair with {name} ~ {child.relation.value.span.text}"
    if law.truncation:
        return f"its child {name} is truncated"
    return f"it enters {child.relation.value.span.text} in a form that is not conjugate"


def _add_density(found: Conjugate, density: Term, marked: Mask) -> bool:
    store, sufficient = found.store, found.family.sufficient
    if sufficient is None:
        return False
    if len(marked) < store.size:  # a density that needs sums has made new cells for them
        marked, old = np.pad(marked, (0, store.size - len(marked))), len(marked)
        read = cells_read([density.value])
        if (schedule(store, read[read >= old]).downstream(marked) & ~marked)[read].any():
            return False
    form = exponential_form(
        density.value,
        lambda read: bool(link_of(read, density.rows).touches(marked).any()),
        sufficient,
        store.facts(found.prior.cells),
    )
    if form is None:
        return False
    found.rest.append(Term(density.rows, form.rest))
    for owner, amounts in form.coefficients.items():
        found.contributions += [
            Contribution(k, density.rows, owner, amount)
            for k, amount in enumerate(amounts)
            if not amount.equals(0)
        ]
    return True


def _of_array(prior: Plate, child: Plate, pair: Pair, marked: Mask) -> list[Contribution] | None:
    view = child.law.array(pair.position)
    chooses = view.choice is not None and touching(view.links[1:], child.rows, marked).any()
    if chooses or not _holds_whole_rows(prior, view, marked):
        return None
    return array_contributions(child, pair)


def array_contributions(child: Plate, pair: Pair) -> list[Contribution]:
    """What a child adds to each element of the array that is its argument."""
    assert pair.adds is not None
    view, found = child.law.array(pair.position), []
    for k, added in enumerate(pair.adds(child.value(), *child.law.parameters)):
        if isinstance(added, OneAt):
            flat = view.cell_sets.reshape(len(view.cell_sets), -1)
            choice = (
                added.position if view.choice is None else view.choice * view.size + added.position
            )
            owner = view.store.pick(flat, const(view.which), choice)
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
    lines = view.cell_sets.reshape(-1, view.size)
    lines = lines[marked[lines].any(axis=1)]
    inside = marked[lines]
    if not (inside | ((store.kind[lines] == Kind.FIXED) & (store.low[lines] == 0))).all():
        return False
    row_of = np.zeros(store.size, np.int64)
    row_of[prior.cells] = np.arange(prior.rows)[:, None]
    expected = prior.cells[row_of[np.where(inside, lines, ZERO).max(axis=1)]]
    same_count = (marked[expected].sum(axis=1) == inside.sum(axis=1)).all()
    return bool(same_count and np.array_equal(expected[marked[expected]], lines[inside]))
