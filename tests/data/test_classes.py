"""Columns in which whole numbers stand beside ranges, such as 0, 1, 2, 10+."""

import pytest

import minibugs

PRIORS = "for (k in 1:4) { a[k] ~ dnorm(0, 1.0E-6) }"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "d.csv").write_text("g,h,y\n10+,1,7\n0,2,1\n2,1,3\n3-9,2,5\n0,1,2\n")
    return tmp_path / "d.csv"


def model(mean):
    return f"model {{ for (i in 1:length(g)) {{ y[i] ~ dnorm({mean}, 10000) }} {PRIORS} }}"


def test_classes_are_labels_in_rising_order(table):
    result = minibugs.run(model("a[g[i]]"), table, draws=50, seed=1)
    assert result["a"].mean(axis=(0, 1)) == pytest.approx([1.5, 3, 5, 7], abs=0.01)
    predicted = result.predict({"g": [2, 0]})["y"]
    assert predicted.mean(axis=(0, 1)) == pytest.approx([3, 1.5], abs=0.01)
    with pytest.raises(minibugs.DataError, match="label '4', which the fit never saw"):
        result.predict({"g": [4]})


@pytest.mark.parametrize(
    "mean", ["a[1] * g[i]", "a[g[i] + 1]", "a[g[i]] + (g[i] == 2)", "a[g[i]] - a[h[i]]"]
)
def test_classes_are_not_numbers(table, mean):
    with pytest.raises(minibugs.DataError, match=r"d.csv:5:1: g: '3-9' is not a number"):
        minibugs.run(model(mean), table)
