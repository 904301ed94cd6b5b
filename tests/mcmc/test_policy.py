"""What a run does next, for histories that are written out and not sampled."""

import pytest

from minibugs.mcmc import tuning
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.policy import (
    Alternative,
    Assessment,
    Extend,
    History,
    Regroup,
    Stop,
    Switch,
    after_pilot,
    best_so_far,
    next_action,
)

GIBBS, NUTS, CAREFUL = Strategy.CONJUGATE, Strategy.GRADIENT, Strategy.CAREFUL
CURE = Alternative(CAREFUL, mends_divergences=True, relative_cost=3)


def seen(strategy=NUTS, **changes):
    return Assessment(strategy, 1000, 1000, 1e8, 1e8, 2000)._replace(**changes)


def test_it_stops_at_the_goals():
    assert next_action(History([seen()], [CURE])) == Stop(0)


@pytest.mark.parametrize("short", [{"ess": 500}, {"tail_ess": 200}, {"rhat": 1.02}])
def test_each_goal_counts(short):
    assert next_action(History([seen(**short)])) == Extend(0, pytest.approx(1300, abs=1))


def test_chains_that_disagree_forget_their_starts():
    assert next_action(History([seen(ess=100, rhat=1.2)])).forget_first_half


def test_an_uncertain_sd_is_pursued_only_while_that_is_cheap():
    assert isinstance(next_action(History([seen(sd_error=0.1)])), Extend)
    assert next_action(History([seen(sd_error=0.1, work=tuning.REFINING_WORK)])) == Stop(0)


def test_chains_that_settled_apart_are_regrouped_but_not_for_ever():
    apart = [seen(ess=6, rhat=2, are_apart=True)]
    assert next_action(History(apart)) == Regroup(0)
    assert isinstance(next_action(History(apart, regroupings=tuning.MOST_REGROUPINGS)), Extend)


def test_a_rival_is_tried_only_if_it_can_repay_its_compiling():
    rival = [Alternative(NUTS, expected_price=1e3)]
    assert isinstance(next_action(History([seen(GIBBS, ess=500)], rival)), Extend)
    assert next_action(History([seen(GIBBS, ess=30)], rival))[:2] == (0, NUTS)


def test_draws_that_mostly_diverged_give_way_to_the_slowest_plan():
    attempts = [seen(divergences=0.9), seen(CAREFUL, ess=8, rhat=1.4, work=1e10)]
    assert next_action(History(attempts)).attempt == best_so_far(attempts) == 1


def test_divergences_are_worth_a_trial_and_a_slower_plan():
    diverging = seen(divergences=0.02)
    assert next_action(History([diverging], [CURE]))[:2] == (0, CAREFUL)
    assert next_action(History([diverging, seen(CAREFUL, ess=300)]))[:1] == (1,)
    assert next_action(History([diverging, seen(CAREFUL, ess=21, work=1e9)])) == Stop(0)


def test_trials_get_a_bounded_share_of_the_work():
    slow, wasted = seen(ess=60, work=1e10, sweeps=100_000), seen(GIBBS, ess=5, work=2e10)
    other = [Alternative(Strategy.CENTRED)]
    assert isinstance(next_action(History([slow], other)), Switch)
    assert next_action(History([slow, wasted], other))[:1] == (0,)
    assert isinstance(next_action(History([slow, wasted], other)), Extend)


def test_a_run_that_is_still_gaining_does_not_give_up():
    long = {"work": 1e12, "sweeps": 10**6}
    assert isinstance(next_action(History([seen(ess=60, earlier_ess=58, **long)])), Extend)
    assert isinstance(next_action(History([seen(ess=30, earlier_ess=12, **long)])), Extend)
    assert next_action(History([seen(ess=6, earlier_ess=6, **long)])) == Stop(0)


def test_a_given_burn_in_is_not_lengthened():
    faulty = [seen(ess=50, burnin=150, can_retune=True, work=1e9, divergences=0.01)]
    assert next_action(History(faulty)) == Switch(0, NUTS, 600)
    assert next_action(History(faulty, may_retune=False)) == Extend(0, 3000)


def test_slow_chains_learn_from_their_draws_before_another_plan_is_tried():
    slow, other = seen(ess=50, can_retune=True, work=1e9), [Alternative(Strategy.CENTRED)]
    assert next_action(History([slow], other)) == Extend(0, 3000, relearn=True)
    assert isinstance(next_action(History([slow._replace(earlier_ess=15)], other)), Switch)
    assert not next_action(History([slow._replace(sweeps=10**5)])).relearn


def test_draws_are_dropped_only_for_better_ones():
    assert best_so_far([seen(ess=900), seen(CAREFUL, ess=200)]) == 0
    assert best_so_far([seen(divergences=0.01), seen(CAREFUL, ess=200)]) == 0
    assert best_so_far([seen(divergences=0.01), seen(CAREFUL)]) == 1
    assert best_so_far([seen(ess=5, sweeps=10**5), seen(CAREFUL, ess=7)]) == 0


def test_a_pilot_leads_to_a_rival_only_where_the_planned_draws_would_be_poor_or_slow():
    pilot = History([seen(GIBBS, ess=40, sweeps=200, work=1e6)], [Alternative(NUTS, 5e3)])
    assert isinstance(after_pilot(pilot, 1000), Switch)
    assert after_pilot(pilot, 10_000) == Stop(0)
    assert isinstance(after_pilot(pilot, 1_000_000), Switch)


def test_divergences_near_the_limit_are_counted_over_a_longer_run_of_the_cheapest_plan():
    few, careful = 1.2 * tuning.FEW_DIVERGENCES, seen(CAREFUL, work=9e8, divergences=0.01)
    assert next_action(History([seen(divergences=few), careful])) == Extend(0, 1000)
    assert next_action(History([seen(divergences=few, work=1e10), careful])) == Stop(1)
    assert next_action(History([seen(divergences=0.01), careful])) == Stop(1)
