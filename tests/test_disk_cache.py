import os
import sys

import pytest

import minibugs
from minibugs import disk_cache
from minibugs.jit import engine
from minibugs.syntax import parser


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(disk_cache.VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def fresh_run(monkeypatch):
    """Gives the draws of a run that finds no code in memory, and how many modules it compiled."""
    compiled, optimised = [], engine._optimised
    monkeypatch.setattr(engine, "_optimised", lambda *a: compiled.append(1) or optimised(*a))

    def run(y=1.7):
        engine._compiled.cache_clear()
        compiled.clear()
        text = "model { m ~ dlogis(0, 1)  y ~ dt(m, 1, 4) }"
        return minibugs.run(text, {"y": y}, seed=1, draws=50)["m"].tolist(), len(compiled)

    return run


def test_a_second_run_compiles_nothing(folder, fresh_run):
    draws, count = fresh_run()
    assert count > 0
    assert fresh_run() == (draws, 0)
    assert fresh_run(y=2.7)[1] == 0


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + b"?" + b[100:]])  # fmt: skip
def test_damaged_code_is_compiled_again(folder, fresh_run, damage):
    first = fresh_run()
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert fresh_run() == first
    assert fresh_run()[1] == 0


def test_the_parser_is_built_once(folder, monkeypatch):
    for _ in range(2):
        parser._lark.cache_clear()
        assert minibugs.run("model { p ~ dbeta(1, 3) }").summary["p"].mean == 0.25
        monkeypatch.setattr(parser, "_tables", None)


def test_code_under_another_name_is_not_used(folder):
    disk_cache.cached("a", lambda: b"first")
    (first,) = folder.iterdir()
    disk_cache.cached("b", lambda: b"second")
    (second,) = set(folder.iterdir()) - {first}
    second.write_bytes(first.read_bytes())
    assert disk_cache.cached("b", lambda: b"again") == b"again"


def test_the_least_recently_used_code_goes(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 2500)
    for key in "ab":
        disk_cache.cached(key, lambda: bytes(1000))
    for path in folder.iterdir():
        os.utime(path, (1, 1))
    for key in "ac":
        disk_cache.cached(key, lambda: bytes(1000))
    assert [len(disk_cache.cached(key, bytes)) for key in "acb"] == [1000, 1000, 0]


def test_a_folder_that_cannot_be_made_does_no_harm(folder):
    folder.write_text("a file")
    assert disk_cache.cached("a", lambda: b"code") == b"code"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_a_folder_that_others_can_write_is_not_used(folder):
    disk_cache.cached("a", lambda: b"old")
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    assert disk_cache.cached("a", lambda: b"new") == b"new"
