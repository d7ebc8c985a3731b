# A cohort: one reference, adapted to all the biopsies together, and one report. See workflows/config/cohort.yaml.

import sys

import cellprev as cpv

OUT = config["out"]
CELLPREV = [sys.executable, "-m", "cellprev"]
SHEET = cpv.datasets.read_sample_sheet(config["samples"])
SAVED = config["reference"].endswith(".ref.h5")
REFERENCE = config["reference"] if SAVED else f"{OUT}/reference.ref.h5"
VALIDATION = [f"{OUT}/validation/validation.h5ad"] if config.get("validate", True) and not SAVED else []
ESTIMATES = f"{OUT}/estimates" if "compare" in config else f"{OUT}/report"


def options(section):
    """Spell a section of the config as command-line options."""
    settings = config.get(section) or {}
    lists = {name: value if isinstance(value, list) else [value] for name, value in settings.items()}
    return [f"--{name.replace('_', '-')}={value}" for name, values in lists.items() for value in values]


localrules:
    all,


rule all:
    input:
        f"{OUT}/report/report.html",


if not SAVED:

    rule fit:
        input:
            config["reference"],
        output:
            REFERENCE,
        params:
            options=options("fit") + [f"--seed={config['seed']}"],
        threads: 4
        resources:
            mem_mb=6000,
        shell:
            "{CELLPREV:q} fit {input:q} --out {output:q} {params.options:q}"

    rule validate:
        input:
            config["reference"],
        output:
            f"{OUT}/validation/validation.h5ad",
        params:
            out=subpath(output[0], parent=True),
            options=rules.fit.params.options,
        threads: 4
        resources:
            mem_mb=6000,
        shell:
            "{CELLPREV:q} validate {input:q} --out {params.out:q} {params.options:q}"


rule estimate:
    input:
        sheet=config["samples"],
        biopsies=list(SHEET["path"]),
        reference=REFERENCE,
        validation=VALIDATION,
    output:
        multiext(f"{ESTIMATES}/", "report.html", "prevalence.csv", "result.h5ad"),
    params:
        options=options("run") + [f"--seed={config['seed']}"] + [f"--validation={path}" for path in VALIDATION],
    threads: 4
    resources:
        mem_mb=6000,
    shell:
        "{CELLPREV:q} run {input.sheet:q} --reference {input.reference:q} --out {ESTIMATES:q} {params.options:q}"


if "compare" in config:

    rule compare:
        input:
            result=f"{ESTIMATES}/result.h5ad",
            samples=config["samples"],
        output:
            multiext(f"{OUT}/report/", "report.html", "prevalence.csv", "comparison.csv"),
        params:
            out=f"{OUT}/report",
            options=options("compare"),
        resources:
            mem_mb=4000,
        shell:
            "{CELLPREV:q} compare {ESTIMATES:q} --samples {input.samples:q} --out {params.out:q} {params.options:q}"
