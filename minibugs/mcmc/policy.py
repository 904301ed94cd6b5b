"""What a run does next, as a pure function of what it has seen.

Nothing here samples, compiles or looks at a clock. `run.py` carries out the actions.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from minibugs.mcmc import tuning
from minibugs.mcmc.convergence import shortfall
from minibugs.mcmc.options import Strategy


class Assessment(NamedTuple):
    """One attempt, which is a set of chains on one plan, as its draws show it."""

    strategy: Strategy
    burnin: int
    sweeps: int
    """Of each chain, since the burn-in."""
    work: float
    """What those cost."""
    set_up_work: float
    """What compiling and the warm-up cost."""
    ess: float
    tail_ess: float = math.inf
    rhat: float = 1.0
    earlier_ess: float = 0.0
    """Before the last round."""
    divergences: float = 0.0
    """For each sweep."""
    sd_error: float = 0.0
    has_unseen_event: bool = False
    has_heavy_tail: bool = False
    """Whether a tail seems to have no end."""
    are_apart: bool = False
    """Whether each chain has settled, but in a different place."""
    is_frozen: bool = False
    """Whether an unknown that should move never has."""
    can_retune: bool = False
    """Whether a longer warm-up could learn more."""
    has_jumps: bool = False
    """Whether its chains already jump between the modes that are known."""
    has_run_away: bool = False
    """Whether an improper prior has let it reach the ends of arithmetic."""

    @property
    def shortfall(self) -> float:
        return shortfall(self.ess, self.tail_ess, self.rhat)

    @property
    def is_faulty(self) -> bool:
        """Whether it has a fault that more draws will not mend."""
        return self.is_frozen or self.divergences > tuning.FEW_DIVERGENCES

    @property
    def is_undecided(self) -> bool:
        return self.has_unseen_event or self.has_heavy_tail

    @property
    def have_stayed_apart(self) -> bool:
        """In a short run, chains that are only slow can seem to have settled."""
        is_long = self.sweeps >= tuning.SWEEPS_TO_BE_STUCK or self.work > tuning.PATIENT_WORK / 4
        return self.are_apart and is_long

    @property
    def may_diverge_seldom(self) -> bool:
        """Whether its share of divergences is over the limit by no more than chance could do."""
        return 1 < self.divergences / tuning.FEW_DIVERGENCES < tuning.DIVERGENCE_NOISE

    @property
    def has_many_divergences(self) -> bool:
        """Whether its fault is so large that the slowest of other plans is better."""
        return self.divergences > tuning.MANY_DIVERGENCES

    @property
    def work_ahead(self) -> float:
        return self.work * max(0, self.shortfall - 1)

    @property
    def price(self) -> float:
        """The work for each effective draw."""
        return self.work / self.ess


class Alternative(NamedTuple):
    """A plan that has not been tried."""

    strategy: Strategy
    expected_price: float | None = None
    mends_divergences: bool = False
    crosses_modes: bool = False
    relative_cost: float = 1.0
    """Of a sweep, beside the first plan's."""
    may_be_faster: bool = True
    """Or else it is only tried as a cure."""


@dataclass(frozen=True)
class History:
    attempts: Sequence[Assessment]
    alternatives: Sequence[Alternative] = ()
    """The most promising first."""
    regroupings: int = 0
    """How often the chains have been searched for modes since they started."""
    may_retune: bool = True
    """Not if the user has set the burn-in."""
    refining_work: float = tuning.REFINING_WORK


class Extend(NamedTuple):
    attempt: int
    sweeps: int
    forget_first_half: bool = False
    relearn: bool = False
    """Whether the metric is first fitted again, to the draws of the last round."""


class Switch(NamedTuple):
    """Starts chains from an attempt's states, on another plan or with a longer warm-up."""

    attempt: int
    strategy: Strategy
    burnin: int | None = None
    most_work: float = math.inf


class Regroup(NamedTuple):
    """Weighs the places where an attempt's chains have settled, and starts again from those."""

    attempt: int


class Stop(NamedTuple):
    attempt: int


Action = Extend | Switch | Regroup | Stop


def _usable(attempts: Sequence[Assessment]) -> list[int]:
    everything = list(range(len(attempts)))
    return [k for k in everything if not attempts[k].has_many_divergences] or everything


def most_promising(attempts: Sequence[Assessment]) -> int:
    """The attempt that should reach the goals first. If none has shown its speed, the newest
    whose chains were regrouped or retuned stands for the first plan that is not frozen."""
    usable = _usable(attempts)
    measured = [k for k in usable if attempts[k].ess >= tuning.MEASURED_ESS]
    if not measured:
        first = next((k for k in usable if not attempts[k].is_frozen), usable[0])
        return max(k for k in usable if attempts[k].strategy is attempts[first].strategy)
    return min(
        measured,
        key=lambda k: (attempts[k].work_ahead + tuning.PATIENT_WORK * attempts[k].is_faulty, -k),
    )


def best_so_far(attempts: Sequence[Assessment]) -> int:
    """The attempt whose draws are reported if the run is stopped now."""

    def rank(k: int) -> tuple[int, float]:
        each = attempts[k]
        if each.ess < tuning.MEASURED_ESS:
            return 3, -each.sweeps
        return 2 if each.shortfall > 1 else int(each.is_faulty), each.shortfall

    return min(_usable(attempts), key=rank)


def next_action(history: History) -> Action:
    """For a run to convergence."""
    if history.attempts[-1].has_run_away:
        return Stop(len(history.attempts) - 1)
    k = most_promising(history.attempts)
    best = history.attempts[k]
    is_apart = best.have_stayed_apart if history.regroupings else best.are_apart
    if is_apart and not best.has_jumps and history.regroupings < tuning.MOST_REGROUPINGS:
        return Regroup(k)
    if (best.shortfall > 1 or best.is_faulty) and (switch := _trial(history, k)):
        return switch
    if best.shortfall <= 1:
        return (best.is_faulty and _recount(history)) or _refinement(history, k)
    if _is_hopeless(best):
        return Stop(best_so_far(history.attempts))
    growth = min(max(tuning.MARGIN * best.shortfall - 1, tuning.LEAST_GROWTH), tuning.MOST_GROWTH)
    sweeps, is_unforgotten = math.ceil(best.sweeps * growth), best.rhat > tuning.UNFORGOTTEN_RHAT
    return Extend(k, sweeps, is_unforgotten, _should_relearn(history, best))


def _should_relearn(history: History, best: Assessment) -> bool:
    """It happens a few times at most, and ever more seldom, so that the draws stay valid (Roberts
    and Rosenthal 2007)."""
    is_informative = best.burnin / 2 <= best.sweeps <= tuning.MOST_SWEEPS_TO_RELEARN
    is_worthwhile = best.shortfall > tuning.SHORTFALL_TO_RELEARN
    return history.may_retune and best.can_retune and is_informative and is_worthwhile


def after_pilot(history: History, planned_sweeps: int) -> Switch | Regroup | Stop:
    """For a run of fixed length, where a better plan buys effective draws and not time."""
    k = most_promising(history.attempts)
    best = history.attempts[k]
    if best.are_apart and not best.has_jumps and not history.regroupings and history.alternatives:
        return Regroup(k)
    scale = planned_sweeps / max(best.sweeps, 1)
    planned_work, planned_ess = best.work * scale, best.ess * scale
    for other in history.alternatives:
        is_worth_compiling = planned_work > tuning.COMPILE_WORK or planned_ess < tuning.AMPLE_ESS
        is_cure = other.mends_divergences and best.is_faulty
        if is_cure or (is_worth_compiling and _promises_gain(other, best)):
            return Switch(k, other.strategy, most_work=max(planned_work, tuning.FREE_TRIALS_WORK))
    return Stop(k)


def _promises_gain(other: Alternative, present: Assessment) -> bool:
    if other.expected_price is None:
        return False
    is_stuck = present.ess < tuning.MEASURED_ESS
    return is_stuck or present.price > tuning.EXPECTED_GAIN * other.expected_price


def _trial(history: History, k: int) -> Switch | None:
    """Another plan, or a longer warm-up, if the work ahead or a fault is worth its cost."""
    best, spent = history.attempts[k], [each.work + each.set_up_work for each in history.attempts]
    allowance = max(tuning.FREE_TRIALS_WORK, spent[k]) - (sum(spent) - spent[k])
    sweep_work = best.work / max(best.sweeps, 1)
    first_look = sweep_work * (tuning.LEAST_BURNIN + tuning.FIRST_LOOK)

    def switch(other: Alternative) -> Switch | None:
        cost = tuning.COMPILE_WORK + first_look * other.relative_cost
        if _promises_gain(other, best) and best.work_ahead > cost:
            return Switch(k, other.strategy, most_work=best.work_ahead)
        is_cure = (other.mends_divergences and best.is_faulty) or (
            other.crosses_modes and best.have_stayed_apart
        )
        is_slow = other.may_be_faster and best.work_ahead > tuning.WORTH_A_TRIAL * cost
        is_slow &= bool(best.earlier_ess) or not _should_relearn(history, best)
        if (is_cure and allowance > -tuning.PATIENT_WORK) or (is_slow and cost < allowance):
            return Switch(k, other.strategy, most_work=max(cost, allowance))
        return None

    # The costly plans are the surest cures, and the least likely to be faster.
    others = sorted(history.alternatives, key=lambda o: 0 if best.is_faulty else o.relative_cost)
    switches = [(other, switch(other)) for other in others]
    if found := [each for other, each in switches if each and other.expected_price is not None]:
        return found[0]
    longest = max(each.burnin for each in history.attempts if each.strategy is best.strategy)
    burnin = tuning.RETUNING * best.burnin
    if history.may_retune and best.can_retune and best.burnin == longest < tuning.USUAL_BURNIN:
        cost = burnin * sweep_work
        is_stuck = best.ess < tuning.MEASURED_ESS and best.burnin < tuning.USUAL_BURNIN / 2
        is_stuck &= not _should_relearn(history, best)
        if (is_stuck and best.work_ahead > cost) or (best.is_faulty and cost < allowance):
            return Switch(k, best.strategy, burnin)
    return next((each for _, each in switches if each), None)


def _recount(history: History) -> Extend | None:
    """When no plan is rid of divergences, a longer run of the cheapest may show them to be rare."""
    attempts, most_work = history.attempts, history.refining_work * tuning.WORTH_OF_A_WARNING
    doubtful = [k for k, each in enumerate(attempts) if each.may_diverge_seldom]
    if not doubtful:
        return None
    k = min(doubtful, key=lambda k: attempts[k].work / attempts[k].sweeps)
    sweeps = attempts[k].sweeps
    is_affordable = 2 * attempts[k].work < most_work and 2 * sweeps < tuning.MOST_REFINED_SWEEPS
    return Extend(k, sweeps) if is_affordable else None


def _refinement(history: History, k: int) -> Extend | Stop:
    """The goals are met, but a rare event, or the end of a long tail, may yet show."""
    best = history.attempts[k]
    wanted = (
        tuning.MOST_GROWTH if best.is_undecided else (best.sd_error / tuning.SD_ERROR_GOAL) ** 2 - 1
    )
    work = history.refining_work * (tuning.WORTH_OF_A_WARNING if best.has_heavy_tail else 1)
    affordable = min(work / best.work, tuning.MOST_REFINED_SWEEPS / best.sweeps) - 1
    growth = min(wanted, affordable, tuning.MOST_GROWTH)
    return (
        Extend(k, math.ceil(best.sweeps * growth)) if growth > 2 * tuning.LEAST_GROWTH else Stop(k)
    )


def _is_hopeless(best: Assessment) -> bool:
    is_gaining = best.ess >= tuning.STUCK or (
        best.ess >= tuning.MEASURED_ESS / 2 and best.ess > tuning.GAINING * best.earlier_ess
    )
    has_had_its_chance = best.sweeps >= tuning.SWEEPS_TO_GIVE_UP or (
        best.sweeps >= tuning.SWEEPS_TO_BE_STUCK and best.work > tuning.PATIENT_WORK
    )
    return has_had_its_chance and not is_gaining
