"""Rows of totals and means are refused wherever they stand, and ordinary rows never are."""

import io

import numpy as np
import pandas as pd
import pytest

from minibugs.data import read_data
from minibugs.errors import DataError

CASES = "a,1,1\nb,2,2\nc,3,3.5\n"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (f"id,x,y\n{CASES}Total,6,6.5\nMean,2,2.17\n", 5),
        (f"id,x,y\nTOTAL (n=3),6,6.5\n{CASES}", 2),
        (f"id,x,y\n{CASES}Mean:,2,2.2\nd,4,4\n", 5),
        (f"id,x,y\n{CASES}Average,2,2.17\nSD,1,1.26\n", 5),
        (f"id,x,y\n{CASES}All sites,6,6.5\n", 5),
        (f"id,x,y\n{CASES}Zusammen,6,6.5\n", 5),
        (f"id,x,y\n{CASES},6,6.5\n", 5),
        (f"id,x,y\n{CASES},2,2.17\n", 5),
        (f"id,x,y\n{CASES},6,6.5\nd,4,4\n", 5),
        ("id,x,y\n1,1,1\n2,2,2\n3,3,3.5\n,6,6.5\n", 5),
        ("id;y\n1;1,5\n2;2\nSumme;3,5\n", 4),
        ("id;x;y\na;1;1,25\nb;2;2\n;3;3,25\n", 4),
        ("x,y,id\n1,1,a\n2,2,b\n3,3,Total\n", 4),
        ("y\n12.3\n15.1\n9.7\n20.2\n11\n68.3\n", 7),
        ("g,id,y\nA,a,11\nA,b,12\nA,Total,23\nB,a,14\nB,b,17\nB,Total,31\n", 4),
        ("g,y\nA,11\nA,12\nA Total,23\nB,14\nB,17\nB Total,31\n", 4),
    ],
)
def test_summaries_are_refused(refusal, text, line):
    message = refusal(text, known="x y")
    assert message.startswith(f"f:{line}:") and "totals or means" in message


def test_in_a_frame_too():
    with pytest.raises(DataError, match="'Total' looks like"):
        read_data(pd.read_csv(io.StringIO(f"id,x,y\n{CASES}Total,6,6.5\n")))


@pytest.mark.parametrize(
    "text",
    [
        "rating,y\npoor,10\naverage,20\ngood,30\n",
        "rating,y\naverage,2\ngood,3\npoor,1\n",
        "operation,y\ntotal,1\npartial,0\ntotal,0\npartial,1\n",
        "x,y\n1,2\n2,4\n3,6\n",
        "x,y\n1,1\n2,2\n3,\n",
        "x,y\n1.25,1\n3.75,2\n11.53,4\n5.51,\n",
        "g,y\na,1\nb,3\n,2\n",
        "g,y\na,512\nb,256\nc,128\nd,64\ne,32\nf,32\n",
        "y\n500\n200\n100\n100\n50\n50\n",
    ],
)
def test_cases_that_look_a_little_like_summaries(read, text):
    assert read(text).variables["y"].values.size == text.count("\n") - 1


def test_random_tables_with_suggestive_labels(read):
    rng = np.random.default_rng(0)
    for rows in rng.integers(5, 60, 100):
        labels = rng.choice(["poor", "average", "good", "total knee", ""], rows)
        labels[-1] = "good"
        lines = (f"{label},{rng.poisson(9)},{rng.normal(170, 9):.1f}\n" for label in labels)
        assert read("g,x,y\n" + "".join(lines)).variables["y"].values.size == rows
