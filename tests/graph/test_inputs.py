"""How data meet a model. Nothing may be misread, or left unobserved, in silence."""

import numpy as np
import pytest

import minibugs
from minibugs import DataError, ModelError

PIN = "model { theta ~ dbeta(1, 1)\n for (i in 1:N) { toss[i] ~ dbern(theta) } }\n"
LINE = "model { b ~ dnorm(0, 1)\n for (i in 1:2) { y[i] ~ dnorm(b * x[i], 1) } }\n"
CLASSIC = "model line; const N = 2; var x[N], y[N], b; {files}\n" + LINE.removeprefix("model")


@pytest.fixture
def load(tmp_path):
    """Writes the files beside the model, and passes those whose names start with "given"."""

    def loaded(model, data=None, **files):
        for name, text in {"model": model, **files}.items():
            (tmp_path / name).write_text(text)
        given = [tmp_path / name for name in files if name.startswith("given")]
        problem = minibugs.Model(tmp_path / "model", data or given).problem()
        values = {name: x.tolist() for name, x in problem.inputs.evidence.values.items()}
        return values, "\n".join([*problem.inputs.notes, *problem.graph.notes])

    return loaded


def classic(files):
    return CLASSIC.replace("{files}", files)


@pytest.mark.parametrize(
    ("statement", "files"),
    [
        ('data x, y in "a";', {"a": "1 3\n2 4\n"}),
        ('data y in "a", x in "b";', {"a": "3 4", "b": "1\n2\n"}),
        ('data in "a";', {"a": "list(x = c(1, 2), y = c(3, 4))"}),
        ('data x, y in "a";', {"a": "y,x\n3,1\n4,2\n"}),
        ('data x, y in "absent";', {"given": "1 3\n2 4\n"}),
        ('data x in "a", y in "b";', {"given1": "1 2", "given2": "3 4"}),
        ('data x in "a", y in "given";', {"a": "1 2", "given": "3 4"}),
        ('data x, y in "a";', {"a": "9 3\n9 4\n", "given": "x <- c(1, 2)"}),
    ],
)
def test_files_that_the_model_names(load, statement, files):
    assert load(classic(statement), **files) == ({"x": [1, 2], "y": [3, 4]}, "")


def test_a_named_file_must_give_all_its_names(load):
    with pytest.raises(DataError, match="a does not give y"):
        load(classic('data x, y in "a";'), a="list(x = c(1, 2))")


def test_a_declared_matrix_is_filled_by_row(load):
    model = 'model m; var Y[N, 2]; data Y in "a"; { s <- Y[1, 2] }'
    assert load(model, given="list(N = 2)", a="1 2 3 4")[0]["Y"] == [[1, 2], [3, 4]]


def test_a_flat_vector_fills_a_declared_matrix_unless_r_wrote_it(load, tmp_path):
    model = "var Y[2, 2]; model { s <- Y[1, 2] }"
    load(model, given="list(Y = c(1, 2, 3, 4))")
    assert minibugs.run(tmp_path / "model", tmp_path / "given").summary["s"].mean == 2
    with pytest.raises(ModelError, match="declared as a 2 x 2 matrix"):
        load(model, given="Y <- c(1, 2, 3, 4)")


@pytest.mark.parametrize("length", ["length(toss)", "length(toss[])", "3"])
def test_a_bare_column_feeds_the_one_childless_array(load, length):
    assert load(PIN.replace("N", length), given="h\nt\nt\n")[0] == {"toss": [1, 0, 0]}


def test_a_header_of_other_names_is_not_taken_for_labels(load):
    model = "model { for (i in 1:2) { a[i] ~ dcat(c(1, 1))\n b[i] ~ dbern(a[i] / 3) } }"
    assert load(model, given="a\nlow\nhigh\n")[0] == {"a": [2, 1]}


def test_labels_are_coded_by_their_role(load):
    model = "model { for (i in 1:2) { y[i] ~ dbern(p[g[i]] * w[i])\n p[i] ~ dunif(0, 1) } }"
    values, _ = load(model, given="y,g,w\nyes,yes,yes\nno,no,no\n")
    assert values == {"y": [1, 0], "g": [2, 1], "w": [1, 0]}


@pytest.mark.parametrize(
    "appendix",
    [
        "list(x = c(1, 2), y = c(3, 4))\nlist(b = 0)",
        "list(b = 0)\nlist(x = c(1, 2), # (\n y = c(3, 4))",
        "Inits\nlist(b = 0, y = c(NA, NA))\nData\nlist(x = c(1, 2), y = c(3, 4))",
        "# initial values and data\nlist(x = c(1, 2), y = c(3, 4))",
        "# list(x = c(0, 0))\nData: list(x = c(1, 2))\nMore data: list(y = c(3, 4))",
        "list(x = c(1, 2), y = c(3, 4))\nOther data\nlist(x = c(5, 6), y = c(7, 8))",
        "list(x = c(1, 2))\ny[]\n3\n4\nEND\nlist(b = 0)",
        "x[] y[]\n1 3\n\n2 4\nInits list(b = 0)",
    ],
)
def test_data_pasted_below_the_model(load, appendix):
    values, notes = load(LINE + appendix)
    assert values == {"x": [1, 2], "y": [3, 4]}
    assert "below the model" in notes


def test_pasted_data_give_way_to_given_data(load):
    values, _ = load(LINE + "list(x = c(1, 2), y = c(3, 4))", {"x": [5, 6], "y": [7, 8]})
    assert values == {"x": [5, 6], "y": [7, 8]}


@pytest.mark.parametrize("name", ["Toss", "tosses", "tos"])
@pytest.mark.parametrize("extra", ["", "total <- sum(toss[])"])
def test_a_misspelt_observation_is_refused(load, name, extra):
    with pytest.raises(DataError, match=f"the data give {name}, but the model has toss"):
        load(PIN.replace("model {", f"model {{ {extra}\n"), {"N": 2, name: [0, 1]})


@pytest.mark.parametrize(
    ("data", "note"),
    [
        ({"N": 2, "flips": [0, 1]}, "nothing is observed"),
        ({"N": 2, "toss": [np.nan, np.nan]}, "nothing is observed"),
        ({"N": 2, "toss": [0, 1], "Theta": 0.5}, "if Theta in the data is meant for it"),
        ({"N": 2, "toss": [0, 1, 1]}, "the model uses nothing past toss[2]"),
        ({"N": -3, "toss": [0, 1]}, "this loop never runs"),
    ],
)
def test_doubtful_data_get_a_note(load, data, note):
    assert note in load(PIN, data)[1]


def test_a_loop_over_one_number_gets_a_note(load):
    assert "1:N may be meant" in load(PIN.replace("1:N", "N"), {"N": 2, "toss": [0, 1]})[1]


def test_sound_data_get_none(load):
    assert load(PIN, {"N": 2, "toss": [0, 1, np.nan]})[1] == ""


def test_initial_values_as_published_files_have_them():
    inits = {"theta": 0.5, "toss": [np.nan, 1], "seed": 3, ".RNG.seed": 1, "spare": 0}
    notes = minibugs.check(PIN, {"N": 2, "toss": [0, np.nan]}, inits=inits).notes
    assert len(notes) == 1 and "gives spare" in notes[0]


def test_a_first_label_is_not_taken_for_the_name_that_it_spells(load):
    values, _ = load(PIN.replace("N", "t"), given1="t <- 3", given2="t\nh\nt\n")
    assert values == {"t": 3, "toss": [0, 1, 0]}


def test_a_table_of_other_names_is_refused_as_such(load):
    with pytest.raises(DataError, match="uses nothing of the data, which give height, age"):
        load(PIN.replace("N", "2"), given="height,age\n1,0\n0,1\n")


@pytest.mark.parametrize("text", ["y,n\n2.000,9000\n3,7", "y,n\n1,2.000\n3,7"])
def test_the_model_tells_which_columns_are_counts(tmp_path, text):
    (tmp_path / "d").write_text(text)
    with pytest.raises(DataError, match="could be 2000 or 2"):
        minibugs.Model(
            "model { for (i in 1:2) { y[i] ~ dbin(0.5, n[i]) } }", tmp_path / "d"
        ).problem()
