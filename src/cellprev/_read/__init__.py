"""From the files that a lab has to one AnnData."""

from .cohort import Cohort, read_cohort, read_files, with_tables
from .metadata import add_sample_metadata
from .sheet import is_sheet, read_sample_sheet
from .stores import read_store, repeated_names_allowed, write_store
from .text import read_counts
from .triplets import FILES_3CA

__all__ = [
    "FILES_3CA",
    "Cohort",
    "add_sample_metadata",
    "is_sheet",
    "read_cohort",
    "read_counts",
    "read_files",
    "read_sample_sheet",
    "read_store",
    "repeated_names_allowed",
    "with_tables",
    "write_store",
]
