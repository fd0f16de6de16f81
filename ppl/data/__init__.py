"""Files and frames to named arrays and labels."""

from ppl.data.column import Column, Dataset
from ppl.data.sources import from_block, from_setting, load, read_file

__all__ = ["Column", "Dataset", "from_block", "from_setting", "load", "read_file"]
