"""Public cohorts, readers and simulators."""

from .._read import read_sample_sheet
from ._download import manifest
from ._readers import darmanis2017, read_3ca, vangalen2019, write_3ca
from ._simulate import (
    simulate_black_box,
    simulate_cohort,
    simulate_student_mixture,
    simulated_glioblastoma,
    simulated_tumours,
)

__all__ = [
    "darmanis2017",
    "manifest",
    "read_3ca",
    "read_sample_sheet",
    "simulate_black_box",
    "simulate_cohort",
    "simulate_student_mixture",
    "simulated_glioblastoma",
    "simulated_tumours",
    "vangalen2019",
    "write_3ca",
]
