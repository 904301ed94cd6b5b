"""Codes the labels of new data as the fitted ones were."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.assessment.growth import LinkedAxes
from minibugs.data import DataVariable
from minibugs.data.dataset import recode
from minibugs.data.labels import fold, ordered_classes
from minibugs.errors import DataError, did_you_mean
from minibugs.graph.labels import Codings

_NAMED = 5
"""The most labels to get a note that they may be misspelt."""


class NewLabels:
    """A fit's `codings`, in which a new label of a subscript gets the next number."""

    def __init__(self, codings: Codings, axes: LinkedAxes) -> None:
        self.codings = {name: dict(coding) for name, coding in codings.items()}
        self._axes, self.notes = axes, list[str]()

    def coded(self, name: str, variable: DataVariable) -> Floats:
        coding, labels = self.codings.get(name), variable.labels
        values = variable.values
        if not labels and coding and (spelling := _by_number(coding)):
            numbers, places = np.unique(values, return_inverse=True)
            labels = tuple(spelling.get(x, f"{x:.15g}") for x in numbers if x == x)
            values = np.where(np.isnan(values), np.nan, places.reshape(values.shape) + 1)
        if not labels:
            return values
        if not coding:
            raise DataError(
                f"{variable.origin}: {name} holds text such as {labels[0]!r}, "
                "but was numbers in the fit"
            )
        return recode(values, [self._code(name, label, variable.origin) for label in labels])

    def _code(self, name: str, label: str, origin: str) -> int:
        coding, domain = self.codings[name], self._axes.find(name)
        alike = [code for known, code in coding.items() if fold(known) == fold(label)]
        if label in coding or len(alike) == 1:
            return coding.get(label, alike[0])
        hint = did_you_mean(label, coding)
        overlaps = ordered_classes(coding) and not ordered_classes([*coding, label])
        if not self._axes.axes(name) or (overlaps and not all(map(str.isdigit, coding))):
            hint = hint or f"its labels are {', '.join(list(coding)[:12])}"
            raise DataError(
                f"{origin}: {name} has the label {label!r}, which the fit never saw", hint=hint
            )
        if hint and len(self.notes) < _NAMED:
            self.notes.append(f"{label} is taken for a new {name}; {hint}")
        code = max(*coding.values(), *self._axes.extents(domain)) + 1
        for other, own in self.codings.items():
            if self._axes.find(other) == domain:
                own[label] = code
        return code


def _by_number(labels: Collection[str]) -> dict[float, str]:
    """Empty unless all the categories are named by numbers, as doses or years may be, or by
    ranges of them."""
    if ordered_classes(labels):
        return {float(label): label for label in labels if label.isdigit()}
    try:
        return {float(label): label for label in labels}
    except ValueError:
        return {}
