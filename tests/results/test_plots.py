from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import minibugs
from minibugs.bundled_files import bundled

pytest.importorskip("matplotlib")
PIN = bundled("models") / "pin.bug"


def curves(axes):
    return {line.get_label(): line.get_data() for line in axes.lines}


def plotted(model, data, node):
    result = minibugs.run(model, data, monitor=node, draws=2000, seed=1)
    return curves(result.plot().axes[0])


def assert_proportional(heights, expected):
    np.testing.assert_allclose(heights / heights.max(), expected / expected.max(), atol=1e-9)


def test_the_pin_has_its_three_beta_curves():
    found = plotted(PIN, None, "theta")
    x = found["prior"][0]
    np.testing.assert_allclose(found["prior"][1], stats.beta(5, 4).pdf(x))
    np.testing.assert_allclose(found["exact posterior"][1], stats.beta(8, 5).pdf(x))
    np.testing.assert_allclose(found["scaled likelihood"][1], stats.beta(4, 2).pdf(x), rtol=0.01)


def test_an_element_of_a_dirichlet():
    model = "model { p[1:3] ~ ddirch(a[])  n[1:3] ~ dmulti(p[], 10) }"
    found = plotted(model, {"a": [1, 2, 3], "n": [2, 7, 1]}, "p[2]")
    x, likelihood = found["scaled likelihood"]
    np.testing.assert_allclose(found["prior"][1], stats.beta(2, 4).pdf(x))
    assert_proportional(likelihood, x**7 * (1 - x) ** 3)


def test_a_likelihood_far_from_a_prior_that_is_not_conjugate():
    found = plotted("model { p ~ dnorm(0.5, 400) T(0, 1)  y ~ dbin(p, 10) }", {"y": 9}, "p")
    x, likelihood = found["scaled likelihood"]
    assert "exact posterior" not in found and x.max() > 0.95
    assert_proportional(likelihood, x**9 * (1 - x))
    np.testing.assert_allclose(found["prior"][1], stats.norm(0.5, 0.05).pdf(x))


def test_a_latent_node_has_a_simulated_prior_and_an_estimated_likelihood():
    model = "model { m ~ dnorm(0, 1)  x ~ dnorm(m, 1)  y ~ dlogis(x, 2) }"
    found = plotted(model, {"y": 1}, "x")
    x, prior = found["prior"]
    np.testing.assert_allclose(prior, stats.norm(0, 2**0.5).pdf(x), atol=0.02)
    likelihood = found["scaled likelihood, estimated"][1]
    known = ~np.isnan(likelihood)
    assert np.corrcoef(likelihood[known], stats.logistic.pdf(1, x[known], 0.5))[0, 1] > 0.97


def test_a_discrete_node():
    found = plotted("model { z ~ dbern(0.1)  y ~ dbern(0.2 + 0.6 * z) }", {"y": 1}, "z")
    assert found["prior"][1] == pytest.approx([0.9, 0.1])
    assert found["scaled likelihood"][1] == pytest.approx([0.2, 0.8])
    assert found["exact posterior"][1] == pytest.approx([0.18 / 0.26, 0.08 / 0.26])


def test_an_improper_prior_and_the_likelihood_of_a_prediction_are_not_drawn():
    model = "model { m ~ dflat()  y ~ dt(m, 1, 5)  next ~ dnorm(m, 1) }"
    first, second = minibugs.run(model, {"y": 0}, draws=200).plot().axes
    assert list(curves(first)) == ["scaled likelihood"] and not curves(second)


@pytest.mark.parametrize("kind", ["posterior", "trace", "density", "rank", "forest"])
def test_awkward_quantities_and_labels(kind):
    model = """model {
        for (i in 1:3) { w[i] ~ dcat(p[]) }
        g ~ dgamma(0.001, 0.001)  root <- sqrt(g - 1)  zero <- step(-1 - g)
    }"""
    data = {"p": [1, 1], "w": [r"$\no$", "<b>", None]}
    svg = minibugs.run(model, data, draws=50, seed=1).plot(kind=kind).to_bytes("svg").decode()
    assert "<!-- w[3]" in svg and "<b>" not in svg


def test_traces_and_intervals_are_the_results(clinics):
    line = clinics.plot(kind="trace", nodes="mu").axes[0].lines[0]
    np.testing.assert_array_equal(line.get_data(), [clinics.iterations, clinics["mu"][0]])
    (interval,) = clinics.plot(kind="forest", nodes="mu").axes[0].collections[0].get_segments()
    assert interval[:, 0].tolist() == [clinics.summary["mu"][key] for key in ("q2.5", "q97.5")]


def test_a_long_array_leaves_room_for_the_rest():
    result = minibugs.run("model { for (i in 1:50) { x[i] ~ dt(m, 1, 9) }  m ~ dnorm(0, 1) }")
    picture = result.plot(kind="rank")
    assert picture.axes[-1].get_title() == "m"
    assert picture.get_supxlabel() == "16 of 51 quantities are shown."


def test_the_steps_of_the_pin():
    estimates, experience = minibugs.explain(PIN, steps=True).plot().axes
    mle, mean = (line.get_ydata() for line in estimates.lines[:2])
    assert mean == pytest.approx([5 / 9, 6 / 10, 6 / 11, 7 / 12, 8 / 13])
    assert mle[1:] == pytest.approx([1, 1 / 2, 2 / 3, 3 / 4])
    assert experience.dataLim.ymax == 13


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("run pin.bug --plot-kind trace --plot out.PNG", b"\x89PNG"),
        ("compare pin.bug --seed 1 --plot out.svg", b"<?xml"),
        ("explain regression.bug --data regression.csv --plot out.pdf", b"%PDF"),
        ("explain die.bug --data die.dat --steps --plot out.png", b"\x89PNG"),
    ],
)
def test_commands_write_pictures(command, line, start):
    assert command(line)[0] == 0
    assert Path(line.split()[-1]).read_bytes().startswith(start)
