import io
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from minibugs import DataError, run_script
from minibugs.cli import main
from minibugs.data import read_data
from minibugs.mcmc.run import Run

FILES = {
    "m.bug": """model {
        for (i in 1:2) { for (j in 1:2) { b[i,j] ~ dnorm(10 * i + j, 1.0E6) } }
        for (k in 1:4) { y[k] ~ dlogis(mu, 1) }
        mu ~ dnorm(0, 0.01)
        p ~ dbeta(5, 4)
        heads ~ dbin(p, 4)
    }""",
    "d.R": '"y" <- c(1, 2, 3, NA)\n"heads" <- 3\n',
    "i.R": '"mu" <- 1\n".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- 7\n',
}
START = "model in m.bug\ndata in d.R\ncompile, nchains(2)\nparameters in i.R\ninitialize\n"
STAGGERED = f"""{START}adapt 6
update 4
monitor mu, thin(3)
monitor b
update 4, by(2)
monitor y[3:4], thin(2)
update 5
coda *
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


def coda(stem="CODA", chain=1):
    """For each name, its iterations and its values."""
    lines = np.loadtxt(f"{stem}chain{chain}.txt", ndmin=2)
    index = map(str.split, Path(f"{stem}index.txt").read_text().splitlines())
    return {name: lines[int(first) - 1 : int(last)].T for name, first, last in index}


def layout(**which):
    return [(name, each[0].tolist()) for name, each in coda(**which).items()]


def test_each_monitor_has_its_own_start_and_thinning():
    run_script(STAGGERED)
    assert layout(chain=2) == [
        ("mu", [11, 14, 17]),
        *((name, list(range(11, 20))) for name in ("b[1,1]", "b[2,1]", "b[1,2]", "b[2,2]")),
        *((name, [15, 17, 19]) for name in ("y[3]", "y[4]")),
    ]
    assert coda()["b[2,1]"][1] == pytest.approx(21, abs=0.01)
    assert coda()["y[3]"][1].tolist() == [3, 3, 3]


@pytest.mark.skipif(not shutil.which("jags"), reason="needs JAGS")
def test_the_files_are_laid_out_as_by_jags():
    Path("jags.cmd").write_text(STAGGERED.replace("coda *", "coda *, stem(jags)"))
    subprocess.run(["jags", "jags.cmd"], check=True, capture_output=True)
    ours = [path.name.removeprefix("CODA") for path in run_script(STAGGERED).files]
    assert sorted(ours) == sorted(p.name.removeprefix("jags") for p in Path().glob("jags*.txt"))
    assert layout() == layout(stem="jags")


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_r_reads_the_files():
    run_script(f"{START}update 100\nmonitor p, thin(2)\nmonitor b, thin(2)\nupdate 50\ncoda *\n")
    code = """if (!require(coda)) quit(status = 77)
        x <- read.coda("CODAchain2.txt", "CODAindex.txt", quiet = TRUE)
        cat(mcpar(x), mean(x[, "p"]))"""
    r = subprocess.run(["Rscript", "-"], input=code, capture_output=True, text=True, check=False)
    if r.returncode == 77:
        pytest.skip("needs R's coda")
    expected = [101, 149, 2, coda(chain=2)["p"][1].mean()]
    assert list(map(float, r.stdout.split())) == pytest.approx(expected)


def test_the_posterior_and_its_running_moments():
    monitors = "monitor p\nmonitor p, type(mean)\nmonitor p, type(variance)\n"
    run_script(f"{START}{monitors}update 1000\nupdate 3000\ncoda p\n")
    draws = coda()["p"][1]
    assert draws.mean() == pytest.approx(8 / 13, abs=0.015)
    table = np.loadtxt("CODAtable1.txt", usecols=1)
    assert table == pytest.approx([draws.mean(), draws.var(ddof=1)])


def test_seeds_come_from_the_option_or_the_initial_values():
    def draws(**options):
        run_script(STAGGERED, **options)
        return coda()["mu"][1].tolist()

    assert draws() == draws() != draws(seed=1) == draws(seed=1)
    assert draws() != coda(chain=2)["mu"][1].tolist()


def test_the_other_commands():
    os.mkdir("out")
    Path("start.cmd").write_text(START)
    outcome = run_script("""model clear
        data clear
        load dic
        unload dic
        list modules
        set factory "glm::Generic" off, type(sampler)
        run start.cmd
        parameters in i.R, chain(2)
        monitor mu
        monitor p
        monitor deviance
        monitor pD, type(mean)
        update 3
        monitor clear p
        cd out
        coda *
        parameters to last.R, chain(2)
        data to data.R
        samplers to samplers.txt
        pwd
        dir
        exit""")
    assert list(coda("out/CODA")) == ["mu", "deviance"]
    last, data = (read_data(f"out/{name}.R").variables for name in ("last", "data"))
    assert last.keys() == {"b", "y", "mu", "p", ".RNG.name", ".RNG.state"}
    assert last["mu"].values == pytest.approx(coda("out/CODA", 2)["mu"][1, -1])
    np.testing.assert_array_equal(data["y"].values, [1, 2, 3, np.nan])
    rows = [line.split("\t") for line in Path("out/samplers.txt").read_text().splitlines()]
    assert {node for _, _, node in rows} == {"mu", "p"}
    assert os.path.abspath("out") in outcome.log and "last.R" in outcome.log[-1]
    assert Path("out/CODAtable0.txt").read_text().split()[::2] == ["y[1]", "y[2]", "y[3]", "heads"]


def test_a_data_block_simulates_and_a_monitor_may_come_before_initialize():
    Path("m.bug").write_text("data { z ~ dnorm(0, 1)  u <- z + 1 } model { x ~ dnorm(z, 1.0E12) }")
    run_script("model in m.bug\ncompile\nmonitor x\ninitialize\nupdate 1\ncoda *\ndata to z.R\n")
    iterations, (x,) = coda()["x"]
    assert iterations == [1]
    assert read_data("z.R").variables["u"].values == pytest.approx(x + 1, abs=1e-4)


def test_a_script_with_no_monitor_writes_nothing():
    outcome = run_script(f"{START}update 10\ncoda *\n")
    assert not outcome.files and "nothing is recorded" in outcome.notes[0]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("compile\n", 1, "no model"),
        ("model in absent.bug\n", 1, "cannot read"),
        ("model in m.bug\ninitialize\n", 2, "not compiled"),
        ("model in m.bug\ncompile\nupdate 1\n", 3, "not initialized"),
        (f"{START}update 1\nmonitor mu, type(odd)\n", 7, "trace, mean, variance"),
        (f"{START}monitor mu\nupdate 1\ncoda *, stem(absent/x)\n", 8, "cannot write"),
        (f"{START}update 1\ndata to d.R\n", 7, "one of the inputs"),
        (f"{START}data to new.R\nsystem echo\n", 7, "other programs"),
    ],
)
def test_faults_are_located_before_any_sampling(monkeypatch, text, line, words):
    monkeypatch.setattr(Run, "chains_at", lambda *_: pytest.fail("it sampled"))
    with pytest.raises(DataError) as caught:
        run_script(text)
    assert caught.value.span.line == line and words in str(caught.value)
    assert sorted(os.listdir()) == sorted(FILES)


def test_too_many_draws_are_refused():
    with pytest.raises(DataError, match="thin"):
        run_script(f"{START}monitor b\nupdate 1000000000\n")


def test_an_interrupted_script_writes_the_draws_so_far(monkeypatch):
    # A fast machine would make all the draws before the first report of progress.
    monkeypatch.setattr("minibugs.mcmc.workers._TICK", 0.001)

    def interrupt(progress):
        if progress.phase == "sampling" and progress.fraction > 0.01:
            raise KeyboardInterrupt

    text = f"{START}monitor mu, thin(1000)\nupdate 100000000\ncoda *\n{START}data to later.R\n"
    outcome = run_script(text, progress=interrupt)
    assert outcome.interrupted and 0 < len(coda()["mu"][0]) < 100_000
    assert not Path("later.R").exists()


@pytest.mark.parametrize(("text", "status"), [(STAGGERED, 0), ("update 1", 1), ("cd a\0b", 1)])
def test_standard_input_and_exit_status(monkeypatch, text, status):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert main(["script"]) == status
    assert Path("CODAindex.txt").exists() == (status == 0)


@pytest.mark.parametrize(
    ("statements", "module", "adapts"),
    [
        ("p ~ dnorm(0, 1)  y ~ dnorm(p, 1)", "", False),
        (
            "p ~ dnorm(0, 1)  a ~ dnorm(0, 1)  t ~ dgamma(1, 1)  y ~ dnorm(a * p + 1, 2 * t)",
            "",
            False,
        ),
        ("p ~ dbeta(1, 1)  k ~ dbern(p)  y ~ dpois(k + 1)", "", False),
        ("p ~ dgamma(1, 1)  t ~ dexp(p)  y ~ dinterval(t, c(1, 2, 3))", "", False),
        ("p ~ dunif(0, 1)  y ~ dnegbin(p, 2)", "", False),
        ("p ~ dbeta(1, 1)  y ~ dbin(p, 10)", "", True),
        ("p ~ dgamma(1, 1)  y ~ dpois(p + 1)", "", True),
        ("p ~ dunif(0, 10)  y ~ dnorm(0, 1 / p^2)", "", True),
        ("p ~ dnorm(0, 1)  y ~ dnorm(p, 1) T(0, )", "", True),
        ("p ~ dnorm(0, 1)  y ~ dpois(exp(p))", "", True),
        ("p ~ dnorm(0, 1)  a ~ dnorm(0, 1)  log(m) <- a + p  y ~ dpois(m)", "load glm", False),
        ("p ~ dnorm(0, 1)  a ~ dnorm(0, 1)  y ~ dlogis(a + p, 1)", "load glm", False),
        ("p ~ dscaled.gamma(1, 2)  y ~ dnorm(0, p)", "load glm", False),
        ("p ~ dscaled.gamma(1, 2) T(0.1, )  y ~ dnorm(0, p)", "load glm", True),
    ],
)
def test_adaptation_counts_only_where_jags_has_something_to_tune(statements, module, adapts):
    Path("m.bug").write_text(f"model {{ {statements} }}")
    Path("d.R").write_text("y <- 3")
    Path("i.R").write_text("t <- 4\n")
    script = f"{module}\n{START}adapt 50\nupdate 10\nmonitor p\nupdate 1\ncoda *\n"
    run_script(script)
    assert layout() == [("p", [61 if adapts else 11])]
    if shutil.which("jags"):
        subprocess.run(["jags"], input=script.replace("*", "*, stem(jags)").encode(), check=True)
        assert layout(stem="jags") == layout()


def test_a_matrix_product_of_one_column_is_named_as_a_vector():
    Path("m.bug").write_text("var k[2, 1]; model { p ~ dnorm(0, 1)  mu <- X %*% y  k <- X %*% y }")
    Path("d.R").write_text("X <- structure(c(1, 2, 3, 4), .Dim = c(2, 2))\ny <- c(1, 10)")
    Path("i.R").write_text("p <- 0")
    run_script(f"{START}monitor mu[2]\nmonitor k\nupdate 1\ncoda *\n")
    values = {name: each[1, 0] for name, each in coda().items()}
    assert values == {"mu[2]": 42, "k[1,1]": 31, "k[2,1]": 42}


def test_data_are_monitored_beside_a_uniform_parameter_that_is_not():
    Path("m.bug").write_text("model { s ~ dunif(5, 9)  for (i in 1:2) { y[i] ~ dunif(-s, 0) } }")
    Path("d.R").write_text("y <- c(-3, NA)")
    Path("i.R").write_text("s <- 6")
    run_script(f"{START}monitor y\nupdate 5\ncoda *\n")
    assert (coda()["y[1]"][1] == -3).all() and (coda()["y[2]"][1] < 0).all()


def test_set_seed():
    def draws(seed):
        Path("i.R").write_text("mu <- 1")
        run_script(f"set seed {seed}\n{STAGGERED}")
        return coda()["mu"][1].tolist()

    assert draws(5) == draws(5) != draws(6)


def test_a_later_data_file_replaces_a_whole_variable():
    Path("e.R").write_text("y <- c(NA, NA, NA, 4)")
    outcome = run_script("model in m.bug\ndata in d.R\ndata in e.R\ncompile\ndata to all.R\n")
    np.testing.assert_array_equal(read_data("all.R").variables["y"].values, [np.nan] * 3 + [4])
    assert "replaces y" in outcome.notes[0]


def test_a_monitor_of_an_absent_node_is_only_a_warning():
    outcome = run_script(f"{START}monitor muu\nmonitor mu\nupdate 1\ncoda *\n")
    assert list(coda()) == ["mu"] and "did you mean mu?" in outcome.problems[0]


def test_data_can_be_monitored_though_no_node_reads_them():
    Path("m.bug").write_text("model { for (i in 1:heads) { x[i] ~ dnorm(0, 1) } }")
    run_script(
        "model in m.bug\ndata in d.R\ncompile\ninitialize\nmonitor heads\nupdate 2\ncoda *\n"
    )
    assert coda()["heads"][1].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("exit\n", 0, ""),
        (
            'model in <"m.bug">\ndata in <"d.R">\ncompile\ninitialize\nupdate 0\n',
            0,
            "\nUpdating 0 ",
        ),
        (f"{START}monitor absent\nupdate 1\ncoda *\n", 0, "\nThere are no monitors "),
        ("model in absent.bug\n", 1, ""),
    ],
)
def test_the_log_has_what_runjags_searches_for(capsys, text, status, words):
    Path("s.cmd").write_text(text)
    assert main(["script", "s.cmd"]) == status
    log = capsys.readouterr().out
    assert log.startswith("Welcome") and log.split()[3] == "4.3.2"
    assert words in log and log.endswith("\nDeleting model\n")


def test_a_dump_has_one_array_to_a_line_and_seeds_the_next_run():
    Path("m.bug").write_text("model { for (i in 1:30) { x[i] ~ dnorm(heads, 1) } }")
    start = "model in m.bug\ndata in d.R\ncompile\n"
    run_script(f"{start}initialize\nupdate 1\nparameters to a.R\n")
    assert all("<-" in line for line in Path("a.R").read_text().splitlines())
    for name in "bc":
        run_script(f"{start}parameters in a.R\ninitialize\nupdate 1\nparameters to {name}.R\n")
    assert Path("b.R").read_text() == Path("c.R").read_text() != Path("a.R").read_text()


def pooled_table(monitors, iterations):
    lines = "".join(f"monitor {node}, type(mean)\n" for node in monitors)
    start = "model in m.bug\ndata in d.R\ncompile, nchains(3)\ninitialize\n"
    run_script(f"{start}{lines}monitor pD\nupdate 100\nupdate {iterations}\ncoda *\n", seed=1)
    names, values = np.loadtxt("CODAtable0.txt", str).T
    return names.reshape(len(monitors), -1)[0].tolist(), values.astype(float).reshape(
        len(monitors), -1
    )


def test_deviance_and_penalties_of_a_normal_mean():
    """With posterior variance v, the divergence between two chains has mean v."""
    Path("m.bug").write_text(
        "model { for (i in 1:10) { y[i] ~ dnorm(m, 1) }  m ~ dnorm(0, 1.0E-6) }"
    )
    y = np.linspace(-1, 1, 10)
    Path("d.R").write_text(f"y <- c({', '.join(map(str, y))})")
    names, (deviance, pd, popt, waic) = pooled_table(["deviance", "pD", "popt", "WAIC"], 20_000)
    assert names == [f"y[{i}]" for i in range(1, 11)]
    assert deviance == pytest.approx(np.log(2 * np.pi) + y**2 + 0.1, abs=0.015)
    assert pd == pytest.approx(0.1, abs=0.01)
    assert popt == pytest.approx(2 / 9, abs=0.03)
    assert waic == pytest.approx(0.1 * y**2 + 0.005, abs=0.005)
    assert np.loadtxt("CODAchain0.txt")[:, 1].mean() == pytest.approx(pd.sum())


def test_penalties_of_vectors_counts_and_censored_values():
    Path("m.bug").write_text("""model {
        v[1:2] ~ dmnorm(m[], P[,])  m[1:2] ~ dmnorm(z[], P[,])
        k ~ dpois(r)  r ~ dgamma(2, 1)
        t ~ dexp(s)  late ~ dinterval(t, 1)  s ~ dgamma(2, 1) }""")
    Path("d.R").write_text(
        "v <- c(1, 1)\nz <- c(0, 0)\nP <- structure(c(2, 1, 1, 2), dim = c(2L, 2L))\nk <- 3\nlate <- 1"
    )
    names, (pd,) = pooled_table(["pD"], 10_000)
    # For a rate with a Gamma(a, b) posterior, Cov(r, log r) is 1 / b.
    assert dict(zip(names, pd, strict=True)) == pytest.approx({"v": 1, "k": 0.5, "t": 0}, abs=0.04)
