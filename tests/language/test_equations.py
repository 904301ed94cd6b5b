"""Differential equations: solutions and derivatives against SciPy and closed forms."""

import re

import numpy as np
import pytest
from evaluators import computed
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from solutions import bench_of, check

import minibugs
from minibugs.codegen.solvers.tableaux import EXPLICIT, GAMMA, STAGES, STIFF


def by_scipy(rates, state, times, origin=0.0, method="DOP853"):
    span = origin, times[-1]
    return solve_ivp(rates, span, state, method, times, rtol=1e-11, atol=1e-22).y.T


@pytest.mark.parametrize(("tableau", "order"), [(EXPLICIT, 5), (STIFF, 4)])
def test_a_tableau_has_its_order(tableau, order):
    """For y' = t y^2 from y(1) = 2, whose solution is 2 / (2 - t^2)."""

    def errors(h):
        k = np.zeros(STAGES)
        for i in range(STAGES):
            k[i] = h * (1 + tableau.node[i] * h) * (2 + tableau.point[i] @ k) ** 2
            if tableau is STIFF:
                k[i] += (tableau.coupling[i, :i] @ k[:i]) + tableau.drift[i] * h * h * 4
                k[i] *= GAMMA / (1 - GAMMA * h * 4)
        whole, part = tableau.point[-1] @ k, k @ tableau.dense @ 0.4 ** np.arange(1, 5)
        exact = 2 / (2 - (1 + h * np.array([1, 0.4])) ** 2) - 2
        return np.array([whole - exact[0], part - exact[1], tableau.error @ k])

    for h in (0.002, 0.02):
        assert (np.abs(errors(h)) < (5 * h) ** np.array([order + 1, order, order])).all()


@pytest.mark.parametrize(
    ("name", "third"),
    [("ode", "D(C[1:2], t)"), ("ode.solution", "D(C[], t)"), ("diff.lotvol", "theta[1:4]")],
)
def test_predators_and_prey(name, third):
    times = np.linspace(0, 12, 13)
    statements = f"""
        y[1:13, 1:2] <- {name}(theta[5:6], times[], {third}, 0, 1.0E-8)
        D(C[1], t) <- theta[1] * C[1] - theta[2] * meetings
        D(C[2], t) <- theta[4] * meetings - theta[3] * C[2]
        meetings <- prod(C[])"""

    def truth(p):
        return by_scipy(
            lambda _, c: [c[0] * (p[0] - p[1] * c[1]), c[1] * (p[3] * c[0] - p[2])], p[4:], times
        )

    check(statements, {"times": times}, [0.6, 0.03, 0.8, 0.025, 30, 4], truth, rtol=1e-6)


def test_a_named_decay_in_a_loop():
    statements = "for (i in 1:2) { y[i, 1:2] <- diff.exponential(3, c(1, 2), theta[i], 0, 0.001) }"
    check(statements, {}, [0.5, 2], lambda p: 3 * np.exp(-np.outer(p, [1, 2])))


def test_a_loose_tolerance_does_not_spoil_a_decay_to_a_tiny_value():
    statements = """
        y[1:3] <- ode(theta[1], c(1, 10, 25), D(C, t), 0, 0.1)
        D(C, t) <- -theta[2] * C"""
    check(statements, {}, [1e6, 1], lambda p: p[0] * np.exp(-p[1] * np.array([1, 10, 25])))


def test_stiff_chemistry_over_eleven_orders_of_time():
    """Robertson (1966). The explicit method would need some 1e10 steps."""
    times = 10.0 ** np.arange(-4, 8)
    statements = """
        y[1:12, 1:3] <- ode(c(1, 0, 0), times[], D(C[1:3], t), 0, 1.0E-6)
        slow <- theta[1] * C[1] - theta[2] * C[2] * C[3]
        fast <- theta[3] * pow(C[2], 2)
        D(C[1], t) <- -slow
        D(C[2], t) <- slow - fast
        D(C[3], t) <- fast"""

    def truth(p):
        def rates(_, c):
            slow, fast = p[0] * c[0] - p[1] * c[1] * c[2], p[2] * c[1] ** 2
            return [-slow, slow - fast, fast]

        return by_scipy(rates, [1, 0, 0], times, method="LSODA")

    check(statements, {"times": times}, [0.04, 1e4, 3e7], truth)


def test_a_stiff_equation_with_forcing():
    """Prothero and Robinson (1974): the solution follows sin(w t)."""
    times = np.array([0.3, 1, 2.5, 7])
    statements = """
        y[1:4] <- ode(1, times[], D(C, t), 0, 1.0E-6)
        D(C, t) <- theta[1] * (sin(theta[2] * t) - C) + theta[2] * cos(theta[2] * t)"""
    check(statements, {"times": times}, [1e7, 0.9], lambda p: np.sin(p[1] * times))


def test_a_linear_system_written_with_a_matrix():
    times = np.array([0.5, 2, 6])
    statements = """
        y[1:3, 1:3] <- ode(c(1, 0, 2), times[], D(C[1:3], t), 0, 1.0E-6)
        D(C[1:3], t) <- theta[1] * A %*% C[1:3]"""
    a = np.array([[-1, 0.2, 0], [1, -0.7, 0.1], [0, 0.5, -0.3]])
    check(
        statements,
        {"times": times, "A": a},
        [1.3],
        lambda p: np.array([expm(p[0] * a * t) @ [1, 0, 2] for t in times]),
    )


def test_subjects_with_their_own_times_and_one_that_is_stiff():
    """Eleven subjects leave lanes unused, and their times are ragged and out of order."""
    counts = np.arange(11) % 3 + 2
    times = np.random.default_rng(1).uniform(0.1, 12, (11, 4))
    who, when = np.nonzero(np.arange(4) < counts[:, None])
    speed = np.where(np.arange(11) == 4, 1e5, 1 + np.arange(11) / 5)
    statements = """
        for (i in 1:11) {
            A[i, 1:n[i], 1:2] <- ode(c(100, 0), times[i, 1:n[i]], D(C[i, 1:2], t), 0, 1.0E-6)
            D(C[i, 1], t) <- -theta[12] * speed[i] * C[i, 1]
            D(C[i, 2], t) <- theta[12] * speed[i] * C[i, 1] - theta[i] * C[i, 2]
        }
        for (k in 1:length(who)) { y[k] <- A[who[k], when[k], 2] }"""

    def truth(p):
        ka, ke, t = p[11] * speed[who], p[who], times[who, when]
        return 100 * ka / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))

    data = {"n": counts, "times": times, "speed": speed, "who": who + 1, "when": when + 1}
    check(statements, data, [*np.linspace(0.1, 0.5, 11), 1.2], truth)


def infused(t, start, stop, k):
    """The amount left at time t of an infusion at rate 1."""
    return (np.exp(-k * np.maximum(t - stop, 0)) - np.exp(-k * np.maximum(t - start, 0))) / k


def test_blocks_with_doses_an_infusion_and_a_compartment_that_empties():
    times = np.array([0, 1, 2, 3, 4.5, 9])
    statements = """
        A[1:6, 1:2] <- ode.block(inits[1:2, 1:2], times[], D(C[1:2], t), origins[], 1.0E-6)
        y[1:6] <- A[, 1]
        D(C[1], t) <- piecewise(rate[]) - theta[1] * C[1]
        D(C[2], t) <- -theta[2] * C[2]
        inits[1, 1] <- 10;  inits[1, 2] <- 5
        inits[2, 1] <- theta[3] * C[2]
        origins <- c(0, 2, 4, 4 + theta[4])
        rate <- c(0, 0, 3 / theta[4], 0)"""

    def truth(p):
        second = (times >= 2) * p[2] * 5 * np.exp(-2 * p[1] - p[0] * (times - 2))
        return 10 * np.exp(-p[0] * times) + second + 3 / p[3] * infused(times, 4, 4 + p[3], p[0])

    check(statements, {"times": times}, [0.4, 0.2, 0.7, 1.5], truth)


def test_subjects_with_different_numbers_of_doses():
    doses, times = np.array([1, 4, 2]), np.array([0.3, 1.5, 5])
    statements = """
        for (i in 1:3) {
            y[i, 1:3] <- ode.block(dose[1:n[i]], times[], D(C[i], t[i]), at[1:n[i]], 1.0E-6)
            D(C[i], t[i]) <- -piecewise(theta[1:n[i]]) * C[i]
        }"""
    at, dose = np.array([0, 0.1 * 3, 2, 3]), np.array([5, 1, 2, 3])

    def truth(p):
        def amount(n, t):
            spent = p[:n] * np.diff(np.minimum([*at[:n], np.inf], t))
            return sum(dose[k] * np.exp(-spent[k:].sum()) for k in range(n) if at[k] < t + 1e-9)

        return np.array([[amount(n, t) for t in times] for n in doses])

    data = {"n": doses, "times": times, "at": at, "dose": dose}
    check(statements, data, [0.3, 0.5, 0.2, 0.9], truth)


TIMES = np.array([4.0, 30, 55])
DAILY = np.where(np.arange(56) % 9 == 2, 2.0, 0.0)
INPUTS = {
    "a short pulse": ("step(t - 3) * step(3.01 - t)", lambda p: infused(TIMES, 3, 3.01, p[0])),
    "a pulse at an unknown time": (
        "ifelse(t > theta[2] && t < 2 * theta[2], 1, 0)",
        lambda p: infused(TIMES, p[1], 2 * p[1], p[0]),
    ),
    "a pulse every day": (
        "t %% 24 < theta[2]",
        lambda p: sum(infused(TIMES, day, day + p[1], p[0]) for day in (0, 24, 48)),
    ),
    "a jump that is not linear in the time": (
        "step(t * t - 5)",
        lambda p: infused(TIMES, 5**0.5, 99, p[0]),
    ),
    "a table by day": (
        "daily[trunc(t) + 1]",
        lambda p: sum(x * infused(TIMES, day, day + 1, p[0]) for day, x in enumerate(DAILY)),
    ),
    "a table of unknowns": (
        "theta[1 + step(t - 20)]",
        lambda p: p[0] * infused(TIMES, 0, 20, p[0]) + p[1] * infused(TIMES, 20, 99, p[0]),
    ),
    "an interpolated table": (
        "interp.lin(t, c(1, 2, 3), c(0, theta[2], 0))",
        lambda p: p[1] * np.exp(-p[0] * (TIMES - 2)) * 2 * (np.cosh(p[0]) - 1) / p[0] ** 2,
    ),
}


@pytest.mark.parametrize("name", INPUTS)
def test_an_input_that_jumps_or_bends(name):
    formula, truth = INPUTS[name]
    statements = f"""
        y[1:3] <- ode(0, times[], D(C, t), 0, 1.0E-6)
        D(C, t) <- ({formula}) - theta[1] * C"""
    check(statements, {"times": TIMES, "daily": DAILY}, [0.1, 2.5], truth)


def test_an_unknown_origin_and_unknown_times():
    statements = """
        y[1:3] <- ode(2, theta[2:4], D(C, t), theta[1], 1.0E-6)
        D(C, t) <- -t * C"""
    check(statements, {}, [0.3, 2, 0.5, 1], lambda p: 2 * np.exp((p[0] ** 2 - p[1:] ** 2) / 2))


def test_each_solve_starts_where_the_last_one_ended():
    statements = """
        for (i in 1:3) {
            y[i, 1] <- theta[i]
            for (j in 2:4) { y[i, j] <- ode(y[i, j - 1] + 1, j, D(C[i], t), j - 1, 1.0E-6) }
            D(C[i], t) <- -theta[4] * C[i]
        }"""

    def truth(p):
        kept = np.exp(-p[3] * np.arange(4))
        return np.outer(p[:3], kept) + np.cumsum(kept) - 1

    check(statements, {}, [1, 2, 3, 0.4], truth)


def test_an_empty_compartment_under_a_power_has_finite_derivatives():
    statements = """
        A[1:2, 1:2] <- ode(c(0, 0), c(2, 3), D(C[1:2], t), 0, 1.0E-6)
        y[1:2] <- A[, 2]
        D(C[1], t) <- theta[1] * step(t - 1)
        D(C[2], t) <- pow(C[1], theta[2])"""
    check(
        statements,
        {},
        [2, 0.7],
        lambda p: p[0] ** p[1] * np.array([1, 2]) ** (p[1] + 1) / (p[1] + 1),
    )


def test_a_jump_that_depends_on_the_state_is_solved_and_left_to_slices():
    statements = """
        y[1:2] <- ode(0, c(0.5, 3), D(C, t), 0, 1.0E-6)
        D(C, t) <- ifelse(C < theta[1], 1, 0.25)"""
    bench, y, _ = bench_of(statements, {}, [1.0])
    for (found,) in bench.both_ways(y):
        np.testing.assert_allclose(found, [0.5, 1.5], rtol=1e-4)
    (call,) = {node.routine for node in bench.store.nodes if hasattr(node, "routine")}
    assert not call.smooth


FAILURES = {
    "it explodes at time 1": "theta[1] * C * C",
    "it is not a number after time 1": "C * sqrt(theta[1] - t)",
    "it has too many cycles": "step(t - theta[1]) * 1.0E9 * cos(1.0E9 * t)",
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failed_solve_gives_no_number_from_there_on(name):
    statements = f"y[1:2] <- ode(1, c(0.5, 3), D(C, t), 0, 1.0E-6);  D(C, t) <- {FAILURES[name]}"
    bench, y, _ = bench_of(statements, {}, [1.0])
    early, late = bench.by_machine(y)[0]
    assert np.isfinite(early) and np.isnan(late)


def test_a_subject_that_fails_does_not_spoil_its_neighbours():
    statements = """
        for (i in 1:3) {
            y[i] <- ode(1, 2, D(C[i], t), 0, 1.0E-6)
            D(C[i], t) <- theta[i] * C[i] * C[i]
        }"""
    bench, y, theta = bench_of(statements, {}, [0.25, 5, -0.5])
    for (found,) in bench.both_ways(y):
        np.testing.assert_allclose(found, [2, np.nan, 0.5], rtol=1e-5)
    slopes = bench.gradient(bench.store.read(y[[0, 2]]), 2, theta)
    np.testing.assert_allclose(slopes, [8, 0, 0.5], rtol=1e-4)


def test_equations_that_the_data_decide_are_constants():
    found = computed("y[1:2] <- ode(3, c(1, 2), D(C, t), 0, 1.0E-3);  D(C, t) <- -k * C", {"k": 2})
    np.testing.assert_allclose(found, 3 * np.exp([-2, -4]), rtol=1e-6)


def test_a_decay_past_all_accuracy_still_has_a_log():
    statements = "y[1:40] <- ode(1, 1:40, D(C, t), 0, 1.0E-6);  D(C, t) <- -theta[1] * C"
    bench, y, _ = bench_of(statements, {}, [12.0])
    for (found,) in bench.both_ways(y):
        assert (found >= 0).all() and (found[4:] < 1e-16).all()


def test_a_large_stiff_system():
    """Every component exchanges with every other, so the factors are too many to write out."""
    size, times = 17, np.array([0.001, 1])
    statements = """
        y[1:2, 1:n] <- ode(1:n, times[], D(C[1:n], t), 0, 1.0E-6)
        for (i in 1:n) { D(C[i], t) <- theta[1] * (mean(C[]) - C[i]) - i * C[i] / n }"""
    start, mixing = np.arange(1, size + 1), 1 / size - np.eye(size)
    check(
        statements,
        {"n": size, "times": times},
        [2000],
        lambda p: np.array(
            [expm(t * (p[0] * mixing - np.diag(start / size))) @ start for t in times]
        ),
    )


DECAY = """model {
    level[1:4] <- ode(10, time[], D(C, t), 0, 1.0E-6)
    D(C, t) <- -k * step(t - lag) * C
    for (i in 1:4) { y[i] ~ dlnorm(log(level[i]), 16) }
    k ~ dunif(0, 1)
    lag ~ dunif(0, 3)
    half <- solution(F(x), 0, 1.0E9, 1.0E-6)
    F(x) <- exp(-k * x) - 0.5
}"""
OBSERVED = {"time": np.array([1, 2, 4, 8]), "y": np.array([9.1, 7.9, 3.8, 1.2])}


def decay_on_a_grid():
    """The values of k and lag, and the log likelihood up to a constant."""
    k, lag = np.meshgrid((np.arange(1000) + 0.5) / 1000, (np.arange(600) + 0.5) / 200)
    spent = k[..., None] * np.maximum(OBSERVED["time"] - lag[..., None], 0)
    return k, lag, -8 * ((np.log(OBSERVED["y"] / 10) + spent) ** 2).sum(axis=2)


@pytest.mark.parametrize(("method", "sampler"), [("auto", "NUTS"), ("slice", "slice")])
def test_a_posterior_against_quadrature(method, sampler):
    k, lag, log_likelihood = decay_on_a_grid()
    result = minibugs.run(DECAY, OBSERVED, method=method, seed=1)
    assert re.findall(r"(?m)^(?:k|lag) +(\w+)", str(result)) == [sampler, sampler]
    for name, values in {"k": k, "lag": lag, "half": np.log(2) / k}.items():
        found = result.summary[name]
        assert abs(found.mean - np.average(values, weights=np.exp(log_likelihood))) < 4 * found.mcse


def test_points_whose_solve_fails_are_rejected_and_counted():
    """The solution is 1 / (1 - k t), so the data, which say nothing else, rule out k >= 1."""
    model = """model {
        level <- ode(1, 1, D(C, t), 0, 1.0E-6)
        D(C, t) <- k * C * C
        y ~ dnorm(1 / level, 1.0E-8)
        k ~ dunif(0, 2)
    }"""
    result = minibugs.run(model, {"y": 0}, method="slice", monitor=["k"], seed=1)
    found = result.summary["k"]
    assert abs(found.mean - 0.5) < 4 * found.mcse and result["k"].max() < 1
    (note,) = [note for note in result.notes if "failed" in note]
    assert re.match(r"[1-9][\d,]+ solves", note)


def test_the_maximum_of_a_likelihood():
    k, lag, log_likelihood = decay_on_a_grid()
    found, best = minibugs.mle(DECAY, OBSERVED), log_likelihood.argmax()
    assert found["k"].estimate == pytest.approx(k.flat[best], abs=0.002)
    assert found["lag"].estimate == pytest.approx(lag.flat[best], abs=0.02)
