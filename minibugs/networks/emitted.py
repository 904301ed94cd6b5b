"""The model file that `--emit-bug` writes, for `minibugs run` to read with the same cases.

`run` codes labels by its own rule, so the tables here take their order of states from that.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.data import code_labels, read_data, write_data
from minibugs.errors import DataError
from minibugs.networks.cases import GAP, Cases
from minibugs.networks.lowering import spelled_out
from minibugs.networks.model_text import ModelText, identifier, number
from minibugs.networks.nodes import family

Orders = dict[str, Ints]
"""For each variable, its states in the order of their codes."""


class Emitted(NamedTuple):
    text: str
    holds_cases: bool


class _Reading(NamedTuple):
    """How a model gets its states from the case file."""

    orders: Orders
    size: str
    copies: list[str]
    """Statements that count or shift the columns, if they cannot be used as they are."""


def emitted_model(text: ModelText, cases: Cases) -> Emitted:
    reading = _reading(text, cases, copied=False) or _reading(text, cases, copied=True)
    usage = [
        "Run it with: minibugs run THIS_FILE --data CASES",
        "Labels are coded in alphabetical order, so the tables follow that order, with",
        "the states that no case has last. With other cases, compare the coding that",
        "`run` prints with this list, and use --levels NAME=FIRST,SECOND if it differs.",
    ]
    orders, size, copies = reading or (_declared_orders(text), "case.count", [])
    below = []
    if reading is None:
        usage = ["Run it without --data, since the coded cases are in the list below the model."]
        rows = spelled_out(cases, cases.counts)
        coded = {own: cases.coded(name, rows) for name, own in text.names.items()}
        below = ["", write_data({"case.count": len(rows), **coded}, "list").rstrip()]
    priors = {
        name: prior[np.ix_(*(orders[member] for member in family(text.nodes, name)))]
        for name, prior in text.priors.items()
    }
    text = replace(text, priors=priors)
    comments = ["A Bayes net. p.X[..., k] is the chance that X is k, given its parents.", *usage]
    for name, node in text.nodes.items():
        states = (f"{code} = {node.states[k]!r}" for code, k in enumerate(orders[name], 1))
        comments.append(f"  {text.names[name]}: {', '.join(states)}")
    data = [f"  {statement}" for statement in (*copies, *_prior_statements(text))]
    lines = [
        *(f"# {comment}" for comment in comments),
        *(["data {", *data, "}"] if data else []),
        *text.lines(size, "state." if copies else ""),
        *below,
    ]
    return Emitted("\n".join(lines) + "\n", reading is None)


def _prior_statements(text: ModelText) -> Iterator[str]:
    for name, prior in text.priors.items():
        for row in () if text.is_even(name) else np.ndindex(prior.shape[:-1]):
            place = "".join(f"{k + 1}, " for k in row) + f"1:{prior.shape[-1]}"
            yield f"prior.{text.names[name]}[{place}] <- c({', '.join(map(number, prior[row]))})"


def _reading(text: ModelText, cases: Cases, copied: bool) -> _Reading | None:
    """Found by reading the file as `run` does. A data block can copy values, but not gaps."""
    sheet, *others = cases.sheets
    if others or (sheet.counter and not copied) or (sheet.counts % 1).any():
        return None
    if (counter := sheet.counter or "") and identifier(counter) != counter:
        return None
    with suppress(DataError, KeyError):
        found = read_data(sheet.source, known=[*text.names.values(), counter]).variables
        present = [name for name in text.nodes if name in sheet.table.columns]
        size = f"sum({counter})" if counter else f"length({text.names[present[0]]})"
        row = "row.of.case[i]" if counter else "i"
        copies = [f"row.of.case <- rep(1:length({counter}), {counter})"] if counter else []
        orders = _declared_orders(text)
        for name in present:
            own, states = text.names[name], cases.states[name][cases.case_of_line]
            states = states[sheet.first.cell_of_row]
            values = code_labels(own, found[own], role="number" if copied else "category")[0]
            shift = int(copied and (values == 0).any())
            order = _order(states, values + shift, len(orders[name]))
            if order is None or (copied and GAP in states):
                return None
            orders[name] = order
            value = f"{own}[{row}] + 1" if shift else f"{own}[{row}]"
            if copied:
                copies.append(f"for (i in 1:{size}) {{ state.{own}[i] <- {value} }}")
        return _Reading(orders, size, copies)
    return None


def _order(states: Ints, values: Floats, size: int) -> Ints | None:
    """The state for each code from 1 to `size`, if the values are such a coding of the states."""
    seen = states != GAP
    if values.shape != states.shape or not np.isin(values[seen], np.arange(size) + 1).all():
        return None
    order, codes = np.full(size, GAP), values[seen].astype(int) - 1
    order[codes] = states[seen]
    unseen = np.setdiff1d(np.arange(size), order)
    if not np.isnan(values[~seen]).all() or (order[codes] != states[seen]).any():
        return None
    if len(unseen) != (order == GAP).sum():
        return None
    order[order == GAP] = unseen
    return order


def _declared_orders(text: ModelText) -> dict[str, Ints]:
    return {name: np.arange(len(node.states)) for name, node in text.nodes.items()}
