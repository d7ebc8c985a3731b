"""An output folder is one run's, is replaced whole or not at all, and never at the cost of a user's file."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import anndata as ad
import numpy as np
import pytest
from helpers import OWN, black_box, noisy, save

import cellprev as cpv

FLAGS = "--label-key cell_type --prediction-key predicted"


def cohort(seed, **options):
    adata = black_box(
        noisy(3), np.random.default_rng(seed).dirichlet([9, 9, 9], 6), 4, n_cells=80, seed=seed, **options
    )
    adata.obs["arm"] = np.where(adata.obs["sample"].cat.codes % 2, "x", "y")
    return adata


@pytest.fixture(autouse=True)
def _cohorts(cellprev):
    save(cohort(0), "a.h5ad")
    save(cohort(1), "b.h5ad")


@pytest.fixture(scope="module")
def _earlier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    save(cohort(0), folder / "a.h5ad")
    line = f"-m cellprev run a.h5ad {FLAGS} --group-key arm --out out"
    subprocess.run([sys.executable, *line.split()], cwd=folder, check=True, capture_output=True)
    return folder / "out"


@pytest.fixture
def earlier(_earlier):
    """Put a run of a.h5ad in `out`, beside a user's file. Return what is in the folder."""
    shutil.copytree(_earlier, "out")
    Path("out/notes.txt").write_text("mine")
    return contents("out")


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("name", ["settings.json", "prevalence.csv", "report.html", "validation.h5ad"])
def test_users_files_are_never_replaced(cellprev, name):
    Path(name).write_text('{"mine": 1}')
    before = contents(".")
    code, error = cellprev(f"run a.h5ad {FLAGS} --out .")
    assert code == 1
    assert f"holds '{name}'" in error
    assert contents(".") == before


def test_inputs_and_edited_files_are_never_replaced(cellprev, earlier):
    assert "is an input" in cellprev(f"run out/result.h5ad {FLAGS} --out out")[1]
    assert "is an input" in cellprev("gather out --out out")[1]
    assert contents("out") == earlier
    Path("out/prevalence.csv").write_text("edited")
    assert "changed since" in cellprev(f"run b.h5ad {FLAGS} --out out")[1]


@pytest.mark.parametrize("has_record", [True, False])
def test_nothing_of_the_earlier_run_stays(cellprev, earlier, has_record):
    if not has_record:  # as from 0.1
        Path("out/.cellprev.json").unlink()
    assert cellprev(f"run b.h5ad {FLAGS} --no-report --out out") == (0, "")
    assert set(contents("out")) == {".cellprev.json", "notes.txt", "result.h5ad"}
    assert contents("out")["result.h5ad"] != earlier["result.h5ad"]


@pytest.mark.parametrize("step", [1, 3, 12, 17, 18, 19])
def test_an_interrupt_at_any_rename_leaves_the_earlier_run(cellprev, earlier, monkeypatch, step):
    replace = Path.replace
    calls = []

    def interrupted(source, target):
        calls.append(replace(source, target))
        if len(calls) == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    assert cellprev(f"run b.h5ad {FLAGS} --no-report --out out")[0] == 130
    assert contents("out") == earlier


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize(
    "command", ["run b.h5ad --out out", "run b.h5ad --out new/out", "fit b.h5ad --out out/a.ref.h5"]
)
def test_a_full_disk(cellprev, earlier, command):
    import resource

    assert cellprev(f"{command.replace('--out ', '--out warm/')} {FLAGS}")[0] == 0  # caches are written
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        code, error = cellprev(f"{command} {FLAGS}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (code, error.count("\n")) == (1, 1)
    assert f"Cannot write {command.split()[-1]!r}: File too large" in error
    assert contents("out") == earlier
    assert not Path("new").exists()


def test_compare_and_validate_join_their_own_run(cellprev, earlier):
    assert cellprev("compare out --group-key arm --baseline y --out out") == (0, "")
    assert cellprev(f"validate a.h5ad {FLAGS} --folds 2 --out out") == (0, "")
    now = contents("out")
    assert set(now) == set(earlier)
    assert now["prevalence.csv"] == earlier["prevalence.csv"]
    assert now["validation.csv"] != earlier["validation.csv"]
    assert "another reference" in cellprev(f"validate b.h5ad {FLAGS} --out out")[1]
    assert contents("out") == now


@pytest.mark.parametrize("other", ["cells", "types", "samples", "classifier"])
def test_validation_of_another_reference_is_refused(other):
    adata = cohort(0)
    cpv.tl.prevalence(adata, **OWN)
    atlas = cohort(int(other == "cells"), types=list("XYZ") if other == "types" else None)
    options = OWN
    if other == "samples":
        atlas.obs["sample"] = atlas.obs["sample"].cat.rename_categories(str.upper)
    if other == "classifier":
        atlas.obsm["X_pca"] = np.random.default_rng(0).normal(size=(atlas.n_obs, 2))
        options = OWN | {"prediction_key": None, "use_rep": "X_pca", "classifier": "paper"}
    cpv.tl.validate(atlas, **options, n_folds=2)
    with pytest.raises(ValueError, match="another reference"):
        cpv.report.write(adata, "out", validation=atlas)
    assert not Path("out").exists()


@pytest.mark.filterwarnings("default::cellprev.CellprevWarning")
def test_compare_leaves_out_a_stray_validation(cellprev, earlier):
    assert cellprev(f"run b.h5ad {FLAGS} --no-report --out other") == (0, "")
    shutil.copy("out/validation.h5ad", "other")
    assert "another reference" in cellprev("compare other --group-key arm --out compared")[1]
    assert "intervals that held" not in Path("compared/report.html").read_text("utf-8")
    assert cellprev(f"run b.h5ad {FLAGS} --validation out --out refused")[0] == 1
    assert cellprev(f"fit b.h5ad {FLAGS} --out b.ref.h5") == (0, "")
    assert "another reference" in cellprev("run b.h5ad --reference b.ref.h5 --validation out --out refused")[1]
    assert not Path("refused").exists()


def test_a_report_from_python_keeps_only_its_own_result(earlier):
    adata = ad.read_h5ad("out/result.h5ad")
    del adata.uns["comparison"]
    cpv.report.write(adata, "out")
    assert contents("out")["result.h5ad"] == earlier["result.h5ad"]
    assert "comparison.csv" not in contents("out")
    cpv.tl.prevalence(adata, **OWN, query_samples="s0")
    cpv.report.write(adata, "out")
    assert not [name for name in contents("out") if name.endswith(".h5ad")]


@pytest.mark.slow
def test_an_install_that_cannot_be_written_to(tmp_path):
    shutil.copytree(Path(cpv.__file__).parent, "site/cellprev", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [path for path in Path("site").rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()  # a file in the way stops root too
    Path("home").touch()
    env = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    env |= {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(tmp_path / "site")}
    code = "import cellprev as c; a = c.datasets.simulate_cohort([[9]]); c.tl; c.pp.log_tpm(a); print(c.__file__)"
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert done.stdout.startswith(str(tmp_path / "site")), done.stderr
