"""Tables of cases, in the forms that people have them."""

import pytest

from minibugs.api.networks import Network, learn
from minibugs.errors import DataError, UsageError
from minibugs.networks.cases import GAP, read_cases

NET = Network(
    "variable Rain { type discrete [2] { Yes, None }; } probability (Rain) { }"
    "variable Wet { type discrete [2] { 1, 0 }; } probability (Wet | Rain) { }"
)
EXPECTED = {(0, 0): 2, (1, 1): 1, (GAP, 0): 1}


def counted(*sources, count=None):
    cases = read_cases(NET.nodes, sources, count)
    rows = zip(*(states.tolist() for states in cases.states.values()), strict=True)
    return {row: n for row, n in zip(rows, cases.counts.tolist(), strict=True) if n}


@pytest.mark.parametrize(
    "text",
    [
        "Rain,Wet\nYes,1\nNone,0\nNA,1\nYes,1\n",
        "Wet\tRain\tnote\n1\tYes\ta\n0\tNone\tb\n1\t?\tc\n1\tYes\td\n",
        '\ufeffMy cases\r\n\r\nrain;WET\r\n"YES";1.0\r\n none ;0.0\r\n;1\r\nyes;1\r\n',
        "// ~->[CASE-1]->~\nIDnum NumCases Rain Wet\n1 2 Yes 1\n2 1 None 0\n3 1 * 1\n",
        "// ~->[CASE-1]->~\nRain\tWet\n#0\t1\n#1\t#1\n/* a\ncomment */\n*\t#0\nYes\t1\n",
        "// ~->[CASE-1]->~\nIDnum Rain Wet\n1 #0 #0\n2 None #1 // odd\n3 * 1\n4 #0 1\n",
        '"","Rain","Wet","Freq"\n"1","Yes",1,2\n"2","None",0,1\n"3",NA,1,1\n"4","Yes",0,0\n',
        "Rain;Wet;count\nYes;1;1,5\nNone;0;1\nNA;1;1\nYes;1;0,5\n",
    ],
)
def test_forms_of_a_file(file, text):
    assert counted(file(text)) == EXPECTED


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames(library):
    columns = {"Rain": ["Yes", "None", None], "Wet": [1.0, 0.0, 1.0], "times": [2, 1, 1]}
    frame = pytest.importorskip(library).DataFrame(columns)
    assert counted(frame, count="times") == counted(columns, count="times") == EXPECTED


def test_several_sources_are_one_batch(file):
    second = {"Wet": [1], "Rain": ["Yes"]}
    assert counted(file("Rain,Wet\nYes,1\nNone,0\n"), {"Wet": [1]}, second) == EXPECTED


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Wet,Rain\n1,Yes\n0,Yse\n", "3:3: row 2 has 'Yse' for Rain, whose states are Yes, None"),
        ("Rain,count\nYes,-1\n", "'-1' is not a count"),
        ("Rain,count\nYes,1\nYes,NA\n", "3:5: count: 'NA' is not a count"),
        ("Rain,count,Freq\nYes,1,1\n", "choose one with --count"),
        ("Snow,Ice\nYes,1\nNo,2\n", "no column for any"),
        ("Rain,Wet\n", "holds no cases"),
    ],
)
def test_faults_are_located(file, text, words):
    with pytest.raises(DataError, match=words):
        counted(file(text))


def test_columns_that_are_left_over_or_absent_are_noted(file):
    notes = read_cases(NET.nodes, [file("Rain,Wetness\nYes,1\n")]).notes
    assert "no variable Wetness" in notes[0] and "no column for Wet," in notes[1]


def test_a_structure_takes_its_states_from_the_cases():
    cases = {"A": ["yes", "No", "Yes", "Yes"], "B": [10, 2, 2, None], "C": ["x"] * 4}
    network = learn("[A][B][C]", cases, levels={"C": ["y", "x"]}).network
    assert [network[name].states for name in "ABC"] == [("No", "Yes"), ("2", "10"), ("y", "x")]
    with pytest.raises(DataError, match="C is 'x' in every case"):
        learn("[A][B][C]", cases)
    with pytest.raises(DataError, match="--levels H="):
        learn("[H][A|H]", cases)
    with pytest.raises(DataError, match="over 1,000 different values"):
        learn("[A]", {"A": range(2000)})
    with pytest.raises(UsageError, match="cannot change the states"):
        learn(NET, {"Rain": ["Yes"]}, levels={"Rain": ["a", "b"]})


def test_categories_keep_their_order():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"A": pandas.Categorical(["low"], ["low", "mid", "high"])})
    assert learn("[A]", frame).network["A"].states == ("low", "mid", "high")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Rain;Wet;count\nYes;1;12\nNone;0;1.500\n", "could be 1500 or 1.5"),
        ("Rain,Wet,count\nYes,1,2.000\nNone,0,1.500\n", "could be 2000 or 2"),
        ("Rain,Wet,count\nYes,1,12\nYes,0,7\nNone,0,22\n,,41\n", "row of totals"),
        ("// ~->[CASE-1]->~\nRain Wet\nYes #2\n", "whose states are"),
        ("// ~->[CASE-1]->~\nRain Wet\n{Yes,None} 1\n", "a set of states"),
    ],
)
def test_files_that_could_be_misread(file, text, words):
    with pytest.raises(DataError, match=words):
        counted(file(text))


def test_weights_with_three_decimals(file):
    assert counted(file("Rain,Wet,count\nYes,1,0.500\nNone,0,1.500\n")) == {
        (0, 0): 0.5,
        (1, 1): 1.5,
    }
