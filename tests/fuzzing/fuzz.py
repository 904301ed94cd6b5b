"""Fuzzes one reader with atheris (pip install atheris). Only our own errors may come out.

    python tests/fuzzing/fuzz.py model|data|bif|script [-max_total_time=600] [other libFuzzer flags]

A failing input is left in the current folder as crash-*.
"""

import sys
import tempfile
from pathlib import Path

import atheris

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

with atheris.instrument_imports(include=["minibugs"]):
    from mutations import SEEDS, built, outcome

    from minibugs.data import read_data
    from minibugs.networks.bif_reader import read_bif
    from minibugs.scripts.reader import read_script
    from minibugs.text import source_from_text


def examples(*patterns):
    return [path.read_text() for each in patterns for path in (ROOT / "models").glob(each)]


def read_any_data(source):
    read_data(source, columns=[("x", None)] * (len(source.text) % 2), known=["x", "y", "N"])


READERS = {
    "model": (lambda source: built("#{\n" + source.text), [*SEEDS, *examples("*.bug")]),
    "data": (
        read_any_data,
        [
            *examples("*.csv", "*.tsv", "*.dat"),
            "list(N = 2, y = structure(.Data = c(1, NA, 3, 4), .Dim = c(2, 2)))",
            '`x` <- structure(1:4, dim = c(2L, 2L))\ny <- factor(c("a", "b"))',
            '{"N": 2, "y": [[1, null], [3, 4]]}',
            "x[] y[,1] y[,2]\n1 2 NA\nEND",
        ],
    ),
    "bif": (read_bif, examples("*.bif")),
    "script": (
        read_script,
        ['model in "m.bug"\ncompile, nchains(2)\nmonitor x[1:2], thin(2)\nupdate 9\ncoda *\nexit'],
    ),
}


def main(name, *flags):
    read, seeds = READERS[name]
    with tempfile.TemporaryDirectory() as corpus:
        for number, text in enumerate(dict.fromkeys(seeds)):
            Path(corpus, str(number)).write_text(text, encoding="utf-8")
        atheris.Setup(
            [sys.argv[0], "-timeout=30", *flags, corpus],
            lambda data: outcome(read, source_from_text(name, data.decode(errors="replace"))),
        )
        atheris.Fuzz()


if __name__ == "__main__":
    if not READERS.keys() & sys.argv[1:2]:
        sys.exit(__doc__)
    main(*sys.argv[1:])
