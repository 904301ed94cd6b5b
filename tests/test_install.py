"""A built wheel carries the grammars and the examples, and runs away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

SCRIPT = """
import minibugs, minibugs.cli
print(minibugs.__file__)
for call in ("examples", "run pin.bug --data pin.dat", "run pin.bug --method slice", "query burglary.bif"):
    assert minibugs.cli.main(call.split()) == 0
"""


def test_the_wheel(tmp_path):
    (wheel,) = WheelBuilder(str(Path(__file__).parents[1])).build(
        directory=str(tmp_path), versions=["standard"]
    )
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(tmp_path / "site"))
    assert "Beta(8, 5)" in done.stdout
