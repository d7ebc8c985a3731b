# The experiments of Ziegler and Czyż (2024). Run with --configfile workflows/config/paper.yaml or quick.yaml.

OUT = config["out"]
EXPERIMENTS = ["identifiability", "benchmark", "mixtures", "prior_sensitivity"]


def parts(experiment):
    """Return the settings of each job of an experiment: its own, on top of those that all its jobs share."""
    settings = dict(config[experiment])
    return {name: {"seed": config["seed"], **settings, **own} for name, own in settings.pop("jobs").items()}


wildcard_constraints:
    experiment="|".join(EXPERIMENTS),
    part="[^/]+",


rule all:
    input:
        expand(f"{OUT}/{{experiment}}/table.csv", experiment=EXPERIMENTS),
        expand(f"{OUT}/glioblastoma/{{part}}/table.csv", part=parts("glioblastoma")),


rule simulate:
    output:
        f"{OUT}/{{experiment}}/parts/{{part}}.csv",
    params:
        settings=lambda wildcards: parts(wildcards.experiment)[wildcards.part],
    threads: 2
    script:
        "scripts/simulate.py"


rule draw:
    input:
        lambda w: expand(f"{OUT}/{w.experiment}/parts/{{part}}.csv", part=parts(w.experiment)),
    output:
        table=f"{OUT}/{{experiment}}/table.csv",
        figures=directory(f"{OUT}/{{experiment}}/figures"),
    script:
        "scripts/draw.py"


rule glioblastoma:
    output:
        table=f"{OUT}/glioblastoma/{{part}}/table.csv",
        figures=directory(f"{OUT}/glioblastoma/{{part}}/figures"),
    params:
        settings=lambda wildcards: parts("glioblastoma")[wildcards.part],
    threads: 2
    script:
        "scripts/glioblastoma.py"
