"""Time cellprev beside its peers, at default settings. docs/speed.md says what each part measures."""

import argparse
import tempfile
from pathlib import Path

from labelling_speed import first_call, scanvi, throughput, whole_job
from sampling_speed import sampler
from scale_speed import many_cells, many_samples, many_types
from timing import quiet

PARTS = {
    part.__name__: part
    for part in (sampler, throughput, whole_job, scanvi, first_call, many_cells, many_samples, many_types)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=Path, help="a folder of real cohorts, to run beside the simulated ones")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    if arguments.cohorts is not None and not any(arguments.cohorts.rglob("*.h5ad")):
        parser.error(f"There is no .h5ad file in {arguments.cohorts}.")
    quiet()
    for name in arguments.parts:
        print(f"\n{name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            for line in PARTS[name](arguments.cohorts, Path(scratch)):
                print(line, flush=True)
