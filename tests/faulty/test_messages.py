"""Each file in models/ is a faulty model, with any data below it and then its expected message.

To add a test, drop a model there and run this file as a script, which writes every message into
its file. Then read what changed as a user would.
"""

import contextlib
import tempfile
from pathlib import Path

import pytest

import minibugs

FOLDER = Path(__file__).with_name("models")
MARK = "#> "


def parts(path):
    """The model, and the message that is written below it."""
    lines = path.read_text(encoding="utf-8").splitlines(keepends=True)
    model = "".join(line for line in lines if not line.startswith(MARK))
    return model, "".join(line.removeprefix(MARK) for line in lines if line.startswith(MARK))


def message_for(path):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path(path.name).write_text(parts(path)[0], encoding="utf-8")
        with pytest.raises(minibugs.MinibugsError) as raised:
            minibugs.check(path.name)
    return f"{raised.value}\n"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.bug")), ids=lambda path: path.stem)
def test_message(path):
    assert message_for(path) == parts(path)[1]


if __name__ == "__main__":
    for each in sorted(FOLDER.glob("*.bug")):
        expected = "".join(MARK + line for line in message_for(each).splitlines(keepends=True))
        each.write_text(parts(each)[0] + expected, encoding="utf-8")
