"""Writing over a file: its permissions and links, files in use, and writers that were killed."""

import ctypes
import errno
import os
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from minibugs import UsageError
from minibugs.results import files, permissions
from minibugs.results.files import replacing, require_writable, write_text

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes or links")


@pytest.fixture(autouse=True)
def old(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "_PATIENCE", 0)
    Path("a.csv").write_text("old")
    return Path("a.csv")


def contents():
    return {name: Path(name).read_text() for name in os.listdir()}


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o755], ids=oct)
def test_a_replaced_file_keeps_its_mode_even_while_it_is_written(old, mode):
    old.chmod(mode)
    os.utime(old, (0, 0))
    with replacing([old]) as (temporary,):
        assert stat.S_IMODE(temporary.stat().st_mode) == mode
        temporary.write_text("new")
    assert stat.S_IMODE(old.stat().st_mode) == mode
    assert old.stat().st_mtime > 0 and contents() == {"a.csv": "new"}


@posix_only
def test_a_new_file_has_the_usual_mode(old):
    write_text("b.csv", "new")
    assert os.stat("b.csv").st_mode == old.stat().st_mode


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid(), reason="only root gives files away")
def test_a_replaced_file_keeps_its_owner_and_group(old):
    os.chown(old, 1234, 5678)
    write_text(old, "new")
    assert (old.stat().st_uid, old.stat().st_gid) == (1234, 5678)


@pytest.mark.skipif(sys.platform != "win32", reason="needs Windows's access lists")
def test_a_replaced_file_keeps_its_access_list(old):
    security, everyone = ctypes.WinDLL("advapi32"), ctypes.c_void_p()
    usual = permissions._access_list(old)
    assert security.ConvertStringSecurityDescriptorToSecurityDescriptorW(
        "D:P(A;;FA;;;WD)", 1, ctypes.byref(everyone), None
    )
    assert security.SetFileSecurityW(str(old), 4, everyone)
    chosen = permissions._access_list(old)
    write_text(old, "new")
    assert permissions._access_list(old) == chosen != usual


@posix_only
@pytest.mark.parametrize("name", ["a.csv", "absent.csv"])
def test_a_link_stays_and_the_file_behind_it_is_written(old, name):
    old.chmod(0o600)
    Path("link.csv").symlink_to(name)
    write_text("link.csv", "new")
    assert os.readlink("link.csv") == name and Path(name).read_text() == "new"
    assert stat.S_IMODE(old.stat().st_mode) == 0o600


@posix_only
def test_a_loop_of_links_is_refused():
    Path("loop").symlink_to("loop")
    with pytest.raises(UsageError, match="cannot write loop"):
        require_writable(["loop"])


@pytest.fixture
def held_open(monkeypatch):
    """Opens a file as a spreadsheet would. Other systems are made to refuse as Windows does."""
    held = set()

    def refusing(move):
        def checked(source, target):
            if {os.path.realpath(source), os.path.realpath(target)} & held:
                error = PermissionError(errno.EACCES, "Permission denied")
                error.winerror = 32
                raise error
            move(source, target)

        return checked

    if sys.platform != "win32":
        monkeypatch.setattr(os, "rename", refusing(os.rename))
        monkeypatch.setattr(os, "replace", refusing(os.replace))

    @contextmanager
    def hold(path):
        held.add(os.path.realpath(path))
        with open(path):
            yield
        held.clear()

    return hold


def test_a_file_in_use_is_refused_before_the_work(old, held_open):
    with held_open(old), pytest.raises(UsageError, match=r"a\.csv: it is open in another program"):
        require_writable([old])
    require_writable([old])
    assert contents() == {"a.csv": "old"}


def test_a_file_opened_during_the_work_loses_neither_the_old_set_nor_the_new(old, held_open):
    Path("index").write_text("old")
    with held_open(old), pytest.raises(UsageError, match="open in another program") as caught:
        with replacing(["index", old]) as paths:
            for path in paths:
                path.write_text("new")
    (kept,) = Path().glob("new-*index")
    assert kept.name in caught.value.hint
    new = {kept.name: "new", kept.name.replace("index", "a.csv"): "new"}
    assert contents() == {"index": "old", "a.csv": "old", **new}


def test_a_file_in_use_for_a_moment_is_waited_for(old, held_open, monkeypatch):
    holding = held_open(old)
    holding.__enter__()
    monkeypatch.setattr(files, "_PATIENCE", 60)
    monkeypatch.setattr(files.time, "sleep", lambda _: holding.__exit__(None, None, None))
    write_text(old, "new")
    assert contents() == {"a.csv": "new"}


def test_the_next_write_removes_what_a_killed_one_left(old):
    script = """if True:
        import os
        from minibugs.results.files import replacing
        with replacing(["a.csv", "b.csv"]) as paths:
            for path in paths:
                path.write_text("half")
            os._exit(9)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert sorted(contents().values()) == ["half", "half", "old"]
    write_text(old, "new")
    assert sorted(contents().values()) == ["half", "new"]
    write_text("b.csv", "new")
    assert contents() == {"a.csv": "new", "b.csv": "new"}


def test_of_two_writers_at_once_the_later_wins_and_the_earlier_is_told(old):
    with pytest.raises(UsageError, match="at the same time"), replacing([old]) as (temporary,):
        temporary.write_text("earlier")
        write_text(old, "later")
    assert contents() == {"a.csv": "later"}


def test_writers_of_similar_names_do_not_disturb_each_other():
    first, second = (start + "x" * 60 for start in "12")
    with replacing([first]) as (temporary,):
        temporary.write_text("1")
        write_text(second, "2")
    assert contents() == {"a.csv": "old", first: "1", second: "2"}
