import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minibugs.errors import DataError
from minibugs.scripts.reader import read_script
from minibugs.text import source_from_text


def read(text):
    return read_script(source_from_text("s", text))


def test_comments_quotes_synonyms_and_options():
    text = """/* two
        lines */ model  in "my #1.bug"  # a comment\r
        inits in C:\\inits.R
        monitor set b[1:2, 3], type(mean) thin(10)
        monitor settle
        coda *,stem("out dir/a")
        exit
        anything at all"""
    assert [command[:3] for command in read(text)] == [
        ("model in", "my #1.bug", {}),
        ("parameters in", "C:\\inits.R", {}),
        ("monitor", "b[1:2, 3]", {"type": "mean", "thin": "10"}),
        ("monitor", "settle", {}),
        ("coda", "*", {"stem": "out dir/a"}),
        ("exit", "", {}),
    ]


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("pwd\n  updte 10", "s:2:3", "did you mean update?"),
        ("update 1e3", "s:1:9", "as in: update 1000, by(100)"),
        ("update", "s:1:1", "cannot read this update"),
        ("monitor x, thin(0)", "s:1:17", "1 or more"),
        ("compile, chains(2)", "s:1:8", "compile, nchains(4)"),
        ("compile, nchains(5000)", "s:1:1", "limit"),
        ("compile\nparameters to a, chain(2)", "s:2:1", "no such chain"),
        ('model "a.bug"', "s:1:1", "model in"),
        ("model {", "s:1:1", "minibugs run"),
        ("pwd /* open", "s:1:5", "never closed"),
        ("cd no-such-folder", "s:1:1", "no folder"),
        ("run no-such-file", "s:1:1", "cannot read"),
        ("pwd\nsystem echo hello", "s:2:1", "may not run other programs"),
    ],
)
def test_errors_are_located(text, place, words):
    with pytest.raises(DataError) as caught:
        read(text)
    assert str(caught.value).startswith(place) and words in str(caught.value)


def test_a_script_that_runs_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop").write_text("run loop")
    with pytest.raises(DataError, match="run itself"):
        read("run loop")


WORDS = (
    "model|data|parameters| in| to| clear|monitor| set|compile|update|coda|cd|run|exit|system|"
    "set factory| off|, nchains(|, thin(|, chain(|, stem(|)|[|]|*|\"|'|/*|*/|#|x|0|12|\n| |\0"
)


@settings(max_examples=1000, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(WORDS.split("|")) | st.text(max_size=3), max_size=12).map("".join))
def test_only_our_own_errors_come_out(text):
    try:
        commands = read(text)
    except DataError as error:
        assert error.span and str(error).startswith(f"{error.span.source.name}:")
    else:
        assert all(command.span.text for command in commands)
