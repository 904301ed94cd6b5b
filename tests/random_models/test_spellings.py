"""However a model is spelled, the default plan samples the same density in the same way."""

import re

import numpy as np
import pytest
from machine import total
from random_models.spellings import LIKELIHOODS, two_spellings

import minibugs
from minibugs.algebra.schedule import memory_with
from minibugs.mcmc.planner import make_plan

CASES = [(kind, name) for kind, each in LIKELIHOODS.items() for name in list(each.spellings)[1:]]


def planned(text, data):
    """The kind of plan, and the log density that it samples at some points, less the first."""
    used = {name: x for name, x in data.items() if re.search(rf"(?<![\w.]){name}\b", text)}
    graph = minibugs.Model(text, used).problem().graph
    plan, (rng, heights) = make_plan(graph), (np.random.default_rng(0), [])
    samplers = {name: sorted(graph.names.elements(cells)) for name, cells in plan.samplers.items()}
    cells, terms = (
        plan.state[np.argsort(graph.names.elements(plan.state))],
        plan.stages[0].target.all_terms(),
    )
    low, high = np.maximum(plan.store.low[cells], -2), np.minimum(plan.store.high[cells], 2)
    for _ in range(4):
        heights.append(
            total(plan.store, terms, memory_with(plan.store, cells, rng.uniform(low, high)))
        )
    return (plan.strategy, samplers), np.subtract(heights[1:], heights[0])


def check_spelling(seed, kind, name):
    plain, other, data = two_spellings(seed, kind, name)
    (plan, heights), (other_plan, other_heights) = planned(plain, data), planned(other, data)
    assert other_plan == plan, other
    assert np.isfinite(heights).all() and heights.all()
    assert other_heights == pytest.approx(heights, abs=1e-6), other


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_the_same_posterior_and_plan(kind, name, request):
    if name == "uniform draw":
        reason = "normal effects are integrated out first, which hides the thresholds"
        request.applymarker(pytest.mark.xfail(reason=reason))
    check_spelling(CASES.index((kind, name)), kind, name)
