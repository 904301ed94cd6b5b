import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import minibugs

pandas = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore:(?s).*ArviZ is undergoing")

MATRIX = """model {
    for (i in 1:2) { for (j in 1:3) { y[i,j] ~ dnorm(draw + 10 * i + j, 100) } }
    for (i in 1:2) { for (j in 1:3) { m[i,j] <- 10 * i + j + 0.001 * draw } }
    draw ~ dnorm(0, 1)
}"""
GAPS = {"y": [[11, None, 13], [None, 22, 23]]}


@pytest.fixture(scope="module")
def arviz():
    return pytest.importorskip("arviz")


def test_pandas_has_a_row_for_each_draw(clinics):
    frame = clinics.to_pandas()
    assert list(frame) == list(clinics.summary)
    assert frame.loc[(2, clinics.iterations[5]), "effect[3]"] == clinics["effect"][1, 5, 2]


def test_pandas_summary(clinics):
    frame = clinics.to_pandas(summary=True)
    assert frame.loc["mu", "rhat"] == clinics.summary["mu"].rhat


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_summary_and_loo(arviz, clinics):
    data = clinics.to_arviz()
    summary = arviz.summary(data, round_to="none")
    assert set(summary.index) == set(clinics.summary)
    assert summary.loc["effect[10]", "mean"] == pytest.approx(clinics.summary["effect[10]"].mean)
    assert summary.loc["mu", "ess_bulk"] == pytest.approx(clinics.summary["mu"].ess_bulk, rel=0.01)
    loo = arviz.loo(data, pointwise=True)
    assert loo.pareto_k.shape == (10,)


def test_the_log_likelihood_is_that_of_the_observed_data(arviz, clinics):
    data = clinics.to_arviz()
    treated = [68, 31, 89, 46, 49, 51, 57, 55, 51, 89]
    recovered = data["observed_data"]["recovered"].values
    expected = stats.binom.logpmf(recovered, treated, expit(clinics["effect"]))
    np.testing.assert_allclose(clinics.log_likelihood("conditional")["recovered"], expected)
    np.testing.assert_array_equal(
        data["log_likelihood"]["recovered"], clinics.log_likelihood()["recovered"]
    )
    assert -2 * arviz.loo(data)["elpd_loo" if arviz.__version__ < "1" else "elpd"] == pytest.approx(
        clinics.criteria.LOO, abs=0.05
    )


def test_matrices_gaps_and_a_node_named_draw(arviz):
    result = minibugs.run(MATRIX, GAPS, monitor=["m", "y[1,2]", "y[2,1]", "draw"], draws=50, seed=1)
    data = result.to_arviz()
    posterior = data["posterior"]
    assert posterior["m"].sel(m_dim_0=2, m_dim_1=3).values == pytest.approx(23, abs=0.01)
    np.testing.assert_array_equal(posterior["y"].sel(y_dim_0="2,1"), result["y[2,1]"])
    np.testing.assert_array_equal(posterior["draw_"], result["draw"])
    assert data["observed_data"]["y"].values.tolist() == [11, 13, 22, 23]
    assert data["log_likelihood"]["y"].y_dim_0.values.tolist() == ["1,1", "1,3", "2,2", "2,3"]


def test_a_model_without_data_has_only_a_posterior(arviz):
    data = minibugs.run("model { x ~ dnorm(0, 1) }", draws=10).to_arviz(log_likelihood=True)
    assert data["posterior"]["x"].shape == (4, 10)
    assert "log_likelihood" not in data


def test_huge_log_likelihoods_are_left_out_or_thinned(arviz, clinics, monkeypatch):
    monkeypatch.setattr("minibugs.api.assessing.MAX_STORED_VALUES", 4000)
    assert "log_likelihood" not in clinics.to_arviz()
    with pytest.warns(UserWarning, match="1 draw in 3"):
        data = clinics.to_arviz(log_likelihood=True)
    np.testing.assert_array_equal(data["posterior"]["mu"], clinics["mu"][:, ::3])
    thinned = clinics.log_likelihood()["recovered"][:, ::3]
    np.testing.assert_array_equal(data["log_likelihood"]["recovered"], thinned)


def test_netcdf_and_csv_hold_the_same_draws(arviz, command):
    pytest.importorskip("h5netcdf")
    run = "run clinics.bug --data clinics.csv --monitor mu --draws 200 --thin 2 --seed 1"
    for name in ("draws.nc", "draws.csv"):
        assert command(f"{run} --log-likelihood --output {name}")[0] == 0
    data, frame = arviz.from_netcdf("draws.nc"), pandas.read_csv("draws.csv")
    assert list(frame)[:4] == [".chain", ".iteration", "mu", "log_lik.recovered[1]"]
    assert frame[".iteration"].diff()[1] == 2
    np.testing.assert_allclose(frame["mu"], data["posterior"]["mu"].values.ravel(), rtol=1e-9)
    pointwise = data["log_likelihood"]["recovered"].values.reshape(400, 10)
    np.testing.assert_allclose(frame.iloc[:, 3:], pointwise, rtol=1e-9)
