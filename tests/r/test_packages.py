"""The R packages, as installed in a folder with a space in its name. They need R and its coda."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from minibugs.cli import main
from minibugs.r.installing import PACKAGES

pytestmark = pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs forks, signals and /proc")
ROOT = Path(__file__).parents[2]
POISSON = '"model { y ~ dpois(exp(a))  a ~ dnorm(0, 1.0E-6) }"'
MODEL = f"m <- rjags::jags.model(textConnection({POISSON}), list(y = 50), quiet = TRUE)"
PYTHON = "python <- function() minibugs:::own_process()$id"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if subprocess.run(["Rscript", "-e", "library(coda)"], capture_output=True).returncode:
        pytest.skip("needs R's coda")
    folder = tmp_path_factory.mktemp("r") / "my library"
    assert main(["install-r", "--as-rjags", "--library", str(folder)]) == 0
    return folder


@pytest.fixture
def start_r(library, examples):
    started = []

    def start(code):
        path = Path(f"script{len(started)}.R")
        path.write_text(f'.libPaths("{library.as_posix()}")\n{code}\n', encoding="utf-8")
        paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        environment = {**os.environ, "PYTHONPATH": paths}
        started.append(subprocess.Popen(["Rscript", path], env=environment, **streams))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def r(start_r):
    def run(code):
        out, err = (process := start_r(code)).communicate(timeout=240)
        assert process.returncode == 0, err
        return out

    return run


@pytest.mark.parametrize("path", sorted(PACKAGES.glob("*/tests/*.R")), ids=lambda path: path.name)
def test_the_packages_own_tests(r, path):
    r(path.read_text(encoding="utf-8"))


def test_the_samples_of_the_manual(r):
    blocks = re.findall(r"(?ms)^```r\n(.*?)^```", (ROOT / "docs/r.md").read_text(encoding="utf-8"))
    assert blocks
    r("pdf(NULL)\n" + "\n".join(blocks))


def test_a_real_rjags_is_never_replaced(command):
    description = Path("lib/rjags/DESCRIPTION")
    description.parent.mkdir(parents=True)
    description.write_text("Package: rjags\n")
    status, _, error = command("install-r", "--as-rjags", "--library", "lib")
    assert status == 2 and "the real rjags is in" in error
    assert os.listdir("lib") == ["rjags"] and description.read_text() == "Package: rjags\n"


def test_fits_and_models_are_saved_for_another_session(r):
    r(f"""{MODEL}
        fit <- minibugs::run({POISSON}, list(y = 50))
        saveRDS(list(m, fit, as.array(fit), minibugs::mle({POISSON}, list(y = 50))), "all.rds")""")
    out = r("""saved <- readRDS("all.rds")
        saved[[1]]$recompile()
        stopifnot(abs(mean(rjags::coda.samples(saved[[1]], "a", 2000)[[1]]) - digamma(50)) < 0.03)
        stopifnot(identical(as.array(saved[[2]]), saved[[3]]))
        stopifnot(nrow(as.array(minibugs::extend(saved[[2]], 10))) == nrow(saved[[3]]) + 10)
        print(saved[[4]])
        cat(conditionMessage(tryCatch(saved[[4]]$to_csv(), error = identity)))""")
    assert "3.912" in out and "from another R process" in out


def test_a_python_that_cannot_start_is_an_error(r):
    out = r("""Sys.setenv(MINIBUGS_PYTHON = "absent")
        cat(conditionMessage(tryCatch(minibugs::check("model { x <- 1 }"), error = identity)))""")
    assert "no Python at 'absent'" in out and "install-r" in out


@posix
def test_forks_and_socket_workers_have_processes_of_their_own(r):
    r(f"""{PYTHON}
        {MODEL}
        parents <- python()
        is_right <- function(s) abs(mean(s[[1]]) - digamma(50)) < 0.03 && start(s) == 1001
        forked <- parallel::mclapply(1:2, mc.cores = 2, function(k) {{
            is_right(rjags::coda.samples(m, "a", 2000)) && python() != parents
        }})
        stopifnot(identical(forked, list(TRUE, TRUE)), m$iter() == 1000)
        cluster <- parallel::makeCluster(1)
        stopifnot(is_right(parallel::clusterEvalQ(cluster, {{
            stopifnot(packageVersion("rjags") == "4.99")
            {MODEL}
            rjags::coda.samples(m, "a", 2000)
        }})[[1]]))
        parallel::stopCluster(cluster)

        tools::pskill(python(), tools::SIGKILL)
        stopifnot(grepl("has ended", try(update(m, 1), silent = TRUE)))
        stopifnot(is_right(rjags::coda.samples(m, "a", 2000)))""")


ENDLESS = f"""minibugs::run({POISSON}, list(y = 50), draws = 1e10, thin = 1e4, chains = 1,
    progress = function(p) if (p$phase == "sampling" && p$fraction > 0) cat(python(), "\\n"))"""


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@posix
def test_python_ends_when_r_is_killed_in_a_run(start_r):
    process = start_r(f"{PYTHON}\n{ENDLESS}")
    python = int(process.stdout.readline())
    assert is_running(python)
    process.kill()
    process.wait()
    deadline = time.monotonic() + 30
    while is_running(python):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@posix
def test_an_interrupt_keeps_the_draws_so_far(start_r):
    endless = ENDLESS.replace("python()", '"sampling"')
    process = start_r(f"""fit <- {endless}
        stopifnot(fit$interrupted, abs(coef(fit) - digamma(50)) < 0.5)
        print(minibugs::run("model {{ x ~ dbeta(2, 3) }}"))""")
    for _ in range(5):
        assert "sampling" in process.stdout.readline()
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=120)
    assert process.returncode == 0 and "the draws so far" in err and "Beta(2, 3)" in out, err


@posix
def test_an_interrupt_of_the_stand_in_reaches_the_caller_and_spares_the_model(r):
    r(f"""{MODEL}
        system(sprintf("(sleep 1; kill -INT %d)", Sys.getpid()), wait = FALSE)
        endless <- function() rjags::jags.samples(m, "a", 1e11, type = "mean")
        stopifnot(tryCatch(endless(), interrupt = function(condition) TRUE))
        stopifnot(abs(mean(rjags::coda.samples(m, "a", 2000)[[1]]) - digamma(50)) < 0.03)""")


def test_a_package_that_copied_the_real_update_is_given_ours(r):
    Path("user/R").mkdir(parents=True)
    Path("user/DESCRIPTION").write_text("Package: user\nVersion: 1.0\nImports: rjags\n")
    Path("user/NAMESPACE").write_text("import(rjags)\nexport(burn)\n")
    Path("user/R/burn.R").write_text("""
        .update.jags <- function(object, n.iter) .Call("update", object$ptr(), PACKAGE = "rjags")
        environment(.update.jags) <- asNamespace("rjags")
        burn <- function(model) .update.jags(model, 7)""")
    r(f"""dir.create("lib")
        install.packages("user", "lib", repos = NULL, type = "source", quiet = TRUE)
        library(user, lib.loc = "lib")
        {MODEL}
        burn(m)
        stopifnot(m$iter() == 1007)""")
