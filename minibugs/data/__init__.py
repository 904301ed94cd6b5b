"""Files, mappings and frames to named arrays, and back to text."""

from minibugs.data.column import Column
from minibugs.data.dataset import Dataset, DataVariable, merge
from minibugs.data.labels import code_labels
from minibugs.data.read import read_data
from minibugs.data.table import DataTable, read_table
from minibugs.data.write import write_data

__all__ = [
    "Column",
    "DataTable",
    "DataVariable",
    "Dataset",
    "code_labels",
    "merge",
    "read_data",
    "read_table",
    "write_data",
]
