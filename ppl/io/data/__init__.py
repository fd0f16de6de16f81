"""Files and frames to named arrays and labels."""

from ppl.io.data.column import Column, Dataset, digest
from ppl.io.data.file_options import DataFile
from ppl.io.data.sources import from_setting, load, read_file

__all__ = ["Column", "DataFile", "Dataset", "digest", "from_setting", "load", "read_file"]
