"""The model that --emit-bug writes gives `run` the same posterior."""

import re
from ast import literal_eval

import numpy as np
import pytest

from minibugs import run
from minibugs.api.networks import learn, simulate_cases


def compare(learned, cases, tmp_path, holds_cases=False):
    """Matches the entries by the list of states in the file's comment."""
    path = tmp_path / "net.bug"
    assert bool(learned.save_model(path)) == holds_cases
    result = run(path, None if holds_cases else cases, seed=2)
    listed = re.findall(r"(?m)^#   ([\w.]+): (.*)", path.read_text(encoding="utf-8"))
    names, codes = {}, {}
    for name, (own, states) in zip(learned.tables, listed, strict=True):
        labels = re.split(r"(?:^|, )\d+ = ", states)[1:]
        names[name], codes[name] = own, {literal_eval(x): k for k, x in enumerate(labels, 1)}
    for name, rows in learned.tables.items():
        for row in rows:
            for state, ours in row.states.items():
                index = [codes[k][x] for k, x in {**row.given, name: state}.items()]
                theirs = result.summary[f"p.{names[name]}{index}"]
                error = np.hypot(theirs.mcse or 0, ours.sd / 1000**0.5 if learned.run else 0)
                assert abs(theirs.mean - ours.mean) <= 4.5 * error + 1e-12
    if learned.run is None:
        assert result.log_marginal_likelihood == pytest.approx(learned.log_marginal_likelihood)


def test_states_out_of_alphabetical_order_and_an_uneven_prior(garden, file, tmp_path):
    cases = file(simulate_cases(garden, 60, missing=0.1, seed=1).to_csv())
    compare(learn(garden, cases, experience=10, seed=1), cases, tmp_path)


def test_a_state_that_no_case_has(garden, file, tmp_path):
    cases = file("Sky,Hose,Lawn\nsun,on,wet\nNone,on,dry\nsun,on,dry\n")
    compare(learn(garden, cases, experience=3), cases, tmp_path)


@pytest.mark.parametrize(
    ("structure", "text", "holds_cases"),
    [
        ("[Body weight][B|Body weight]", "Body weight,B\nlow,<b>\nhigh,=1+1\nlow,=1+1\n", False),
        ("[A][B|A]", "A,B\n0,1\n1,2\n1,2\n0,3\n", False),
        ("[A][B|A]", "A,B,NumCases\nno,x,3\nyes,y,0\nyes,x,2\nno,y,7\n", False),
        ("[A][B|A]", "A,B,count\nno,x,3\nyes,NA,4\nyes,x,2\nno,y,7\n", True),
        ("[i][x-y|i]", "i,x-y\n10,a\n20,b\n10,b\n", True),
    ],
)
def test_forms_of_cases(structure, text, holds_cases, file, tmp_path):
    cases = file(text)
    compare(learn(structure, cases), cases, tmp_path, holds_cases)
