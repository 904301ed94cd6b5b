"""Bayes nets: learning their tables from cases, querying them, and simulating from them."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Unpack, cast

from minibugs.api.fitting import fit
from minibugs.api.options import RunOptions, SamplingOptions, checked
from minibugs.api.problem import DataSource, Problem, require_count, require_known, seed_or_random
from minibugs.api.result import Result
from minibugs.errors import UsageError
from minibugs.graph.inputs import Inputs, as_list
from minibugs.networks.answers import Answer
from minibugs.networks.cases import Cases, read_cases, with_levels
from minibugs.networks.divergence import require_comparable
from minibugs.networks.estimates import exact_estimates, sampled_estimates
from minibugs.networks.learned import Learned
from minibugs.networks.lowering import Lowered, gains_by_sharing, lower
from minibugs.networks.model_text import ModelText
from minibugs.networks.network import Network, is_network
from minibugs.networks.nodes import Nodes
from minibugs.networks.priors import dirichlet_priors
from minibugs.networks.ruled_out import check_across_gaps, check_each_table
from minibugs.networks.simulation import Simulated
from minibugs.results.files import PathLike

__all__ = ["Network", "is_network", "learn", "query", "simulate_cases"]

NetworkSource = PathLike | Network | Learned
"""A BIF file or its text, a structure such as `[A][B|A]`, or what `learn` gave."""


def _nodes_of(network: NetworkSource) -> Nodes:
    network = network.network if isinstance(network, Learned) else network
    return (network if isinstance(network, Network) else Network(network)).nodes


def learn(
    network: NetworkSource,
    data: DataSource,
    *,
    experience: float | None = None,
    bdeu: float | None = None,
    levels: Mapping[str, Sequence[str]] | None = None,
    count: str | None = None,
    truth: NetworkSource | None = None,
    **sampling: Unpack[SamplingOptions],
) -> Learned:
    """The posterior of a network's tables, given cases: a path, a frame, or a list of those."""
    require_known(sampling, SamplingOptions.__annotations__)
    options = cast(RunOptions, sampling)
    checked(options)
    seed = seed_or_random(options.get("seed"))
    if not (sources := as_list(data)):
        raise UsageError("there are no cases to learn from", hint="give them with --data")
    nodes = with_levels(_nodes_of(network), levels or {})
    true_nodes = None if truth is None else _nodes_of(truth)
    if true_nodes:  # a few cases may not show every state
        unnamed = [name for name in true_nodes if name in nodes and not nodes[name].states]
        nodes = with_levels(nodes, {name: true_nodes[name].states for name in unnamed})
    cases = read_cases(nodes, sources, count)
    if true_nodes:
        require_comparable(true_nodes, cases.nodes)
    text = ModelText.of(cases.nodes, dirichlet_priors(cases.nodes, experience, bdeu))
    check_each_table(text.priors, cases)
    lowered = lower(text, cases, gains_by_sharing(cases) and options.get("plan") != "conjugate")
    if lowered.has_gaps:
        return _learn_with_gaps(lowered, cases, true_nodes, options, seed)
    return Learned(lowered, cases, exact_estimates(lowered), true_nodes)


def _learn_with_gaps(
    lowered: Lowered, cases: Cases, truth: Nodes | None, options: RunOptions, seed: int
) -> Learned:
    from minibugs.networks.likelihood import NetLikelihood
    from minibugs.networks.modes import find_modes

    if (likelihood := NetLikelihood.of(lowered)) is None:
        check_across_gaps(lowered.text.priors, cases)
        lowered = lower(lowered.text, cases, share_gaps=False) if lowered.shares_gaps else lowered
    modes = find_modes(lowered, likelihood, cases, seed)
    options = {**options, "monitor": lowered.monitors, "log_likelihood": False}
    options["inits"] = modes.start
    if lowered.shares_gaps and options.get("plan", "auto") == "auto":
        options["plan"] = "gradient"
    problem = Problem(lowered.program, Inputs(lowered.evidence), {})
    problem.graph = lowered.graph
    run = Result(*fit(problem, checked({**options, "seed": seed}), time.perf_counter()))
    if run.interrupted and not run.has_draws:
        raise KeyboardInterrupt
    return Learned(lowered, cases, sampled_estimates(lowered, run, likelihood, modes), truth)


def query(
    network: NetworkSource,
    target: str | Sequence[str] | None = None,
    given: Mapping[str, object] | None = None,
    *,
    seed: int | None = None,
) -> Answer:
    """The probabilities of each target's states. With no target, of all that is not given."""
    draws = network.draws if isinstance(network, Learned) else None
    return Answer(_nodes_of(network), as_list(target), given or {}, draws, seed_or_random(seed))


def simulate_cases(
    network: NetworkSource, cases: int, *, missing: float = 0.0, seed: int | None = None
) -> Simulated:
    """Cases drawn from a network, in which each cell is missing with probability `missing`."""
    require_count("the number of cases", cases, 1)
    if not (isinstance(missing, Real) and 0 <= missing <= 1):
        raise UsageError(f"the share of missing cells must be from 0 to 1, not {missing!r}")
    return Simulated(_nodes_of(network), cases, missing, seed_or_random(seed))
