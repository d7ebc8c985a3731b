import gzip
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import typer
from helpers import KEYS, black_box, estimated, noisy, save, simulated, two_studies
from numpy.testing import assert_allclose
from scipy import io

import cellprev as cpv
from cellprev.cli import app
from cellprev.cli._inputs import load, read_result
from cellprev.cli._options import FLAGS


def test_run_with_an_atlas_then_compare(cellprev, tmp_path):
    cohort = simulated(n_donors=6, n_labelled=2)
    labelled = cohort.obs["cell_type"].notna()
    atlas, query = cohort[labelled].copy(), cohort[~labelled].copy()
    del query.obs["cell_type"]
    save(atlas, "atlas.h5ad")
    save(query, "query.zarr")
    assert cellprev("run query.zarr --reference atlas.h5ad --label-key cell_type --sample-key sample --out out") == (
        0,
        "",
    )
    written = pd.read_csv("out/prevalence.csv").drop(columns="method").set_index(["sample", "cell_type"])
    assert_allclose(written, estimated(query, reference=cpv.tl.fit_reference(atlas, **KEYS)), atol=1e-4)

    (tmp_path / "facts.csv").write_text("sample;arm\ns2;x\ns3;y\ns4;x\ns5;y\n")
    assert cellprev("compare out --samples facts.csv --group-key arm --out compared") == (0, "")
    assert len(pd.read_csv("compared/comparison.csv")) == 4
    page = (tmp_path / "compared" / "report.html").read_text("utf-8")
    assert "How to read this" in page
    assert "intervals that held" in page


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--group-key age", {"group_key": "age"}),
        ("--group-key band --pair all", {"group_key": "band", "pairs": "all"}),
        (
            "--group-key dose --pair '10 vs 2' --among A --among B",
            {"group_key": "dose", "pairs": [(10, 2)], "among": ["A", "B"]},
        ),
        (
            "--design '~ arm * visit + age + donor' --test arm:visit --donor-key donor --baseline post",
            {"design": "~ arm * visit + age", "test": "arm:visit", "donor_key": "donor", "baseline": "post"},
        ),
        (
            "--group-key arm --numerator A --denominator B --denominator C",
            {"group_key": "arm", "ratio": ("A", ["B", "C"])},
        ),
    ],
)
def test_designs_give_the_result_of_the_api(cellprev, flags, options):
    adata = black_box(noisy(3), np.random.default_rng(0).dirichlet([9, 9, 9], 12), 12, n_cells=200)
    save(adata, "cells.h5ad")
    facts = pd.DataFrame(
        {
            "arm": np.repeat(["drug", "placebo"], 6),
            "visit": ["pre", "post"] * 6,
            "donor": np.repeat(np.arange(6), 2),
            "age": np.repeat([31, 45.5, 62, 38, 70, 54], 2),
            "dose": [0, 2, 10] * 4,
            "band": ["<40", "40-60", ">60"] * 4,
        },
        pd.Index(adata.obs["sample"].cat.categories, name="sample"),
    )
    facts.to_csv("facts.csv")
    estimate = "run cells.h5ad --label-key cell_type --prediction-key predicted --no-report"
    assert cellprev(f"{estimate} --samples facts.csv {flags} --out at_once") == (0, "")
    assert cellprev(f"{estimate} --out plain") == (0, "")
    assert cellprev(f"compare plain --samples facts.csv {flags} --out later") == (0, "")

    adata.obs = adata.obs.join(facts, on="sample")
    cpv.tl.prevalence(adata, **KEYS, prediction_key="predicted")
    cpv.tl.compare(adata, **options)
    for folder in "at_once", "later":
        pd.testing.assert_frame_equal(cpv.get.comparison(read_result(Path(folder))), cpv.get.comparison(adata))
    assert list(pd.read_csv("later/group_shares.csv")) == list(cpv.get.group_shares(adata))


@pytest.mark.parametrize("barcodes", ["unique", "repeated", "formulas"])
def test_picked_cells_are_listed_and_read_back(cellprev, query, reference, barcodes, tmp_path):
    reference.save("a.ref.h5")
    if barcodes != "unique":
        query.obs_names = [f"c{i % 160}" if barcodes == "repeated" else f"-{i}" for i in range(query.n_obs)]
    save(query, "query.h5ad")
    line = "run query.h5ad --reference a.ref.h5 --out out --no-report"
    assert cellprev(f"{line} --pick 12 --pick-for Tumour") == (0, "")
    listed = pd.read_csv("out/to_check.csv")
    assert listed.groupby("sample").size().tolist() == [12, 12]
    assert listed["checked"].isna().all()

    # As a spreadsheet saves it, with one cell left out.
    is_picked = read_result(tmp_path / "out").obs["to_check"].to_numpy()
    listed["checked"] = query.obs["truth"][is_picked].str.lower().to_numpy()
    listed.loc[0, "checked"] = np.nan
    listed[::-1].to_csv("out/to_check.csv", sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    filled_in = (tmp_path / "out" / "to_check.csv").read_bytes()
    assert cellprev(f"{line} --checked out/to_check.csv --pick 12") == (0, "")
    assert (tmp_path / "out" / "to_check.csv").read_bytes() == filled_in
    assert pd.read_csv("out/to_check_2.csv").merge(listed.dropna(), on=["sample", "barcode"]).empty
    is_checked = is_picked & (is_picked.cumsum() > 1)
    query.obs["checked"] = query.obs["truth"].where(is_checked)
    cpv.tl.prevalence(query, sample_key="sample", reference=reference, checked_key="checked")
    assert_allclose(cpv.get.composition(read_result(tmp_path / "out")), cpv.get.composition(query), atol=1e-6)

    assert "picked with" in cellprev("run query.h5ad --out out --checked out/to_check.csv")[1]
    listed.assign(checked="B").to_csv("other.csv", index=False)
    assert "also checked as" in cellprev(f"{line} --checked out/to_check.csv --checked other.csv")[1]
    listed.assign(barcode="lost").to_csv("other.csv", index=False)
    assert "match no cell" in cellprev(f"{line} --checked other.csv")[1]


def test_run_on_checked_cells_alone(cellprev, query, tmp_path):
    query.obs["checked"] = query.obs["truth"].where(np.random.default_rng(0).random(query.n_obs) < 0.3)
    save(query, "query.h5ad")
    assert cellprev("run query.h5ad --checked-key checked --out out") == (0, "")
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert f"The true types of {query.obs['checked'].count()} cells from 2" in page
    assert "held-out cells" in page
    assert "credible" not in page


def test_fit_then_run_on_10x_and_3ca_and_gather(cellprev, cohort, query, reference, tmp_path):
    cohort.obs[["cell_type"]].to_csv("labels.tsv", sep="\t")
    del cohort.obs["cell_type"]
    save(cohort, "atlas.h5ad")
    assert cellprev("fit atlas.h5ad --labels labels.tsv --label-key cell_type --out saved/a.ref.h5") == (0, "")
    first, second = (query[query.obs["sample"] == name].copy() for name in ("s4", "s5"))
    for folder in "s4", "study":
        (tmp_path / folder).mkdir()
    with gzip.open("s4/matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, first.X.T)
    pd.DataFrame({0: first.var_names, 1: first.var_names, 2: "Gene Expression"}).to_csv(
        "s4/features.tsv.gz", sep="\t", header=False, index=False
    )
    first.obs[[]].to_csv("s4/barcodes.tsv.gz", header=False)
    cpv.datasets.write_3ca(second, "study")
    for name in "s4", "study":
        assert cellprev(f"run {name} --reference saved/a.ref.h5 --out {name}.out --no-report") == (0, "")
    assert cellprev("gather s4.out study.out --out all") == (0, "")
    assert_allclose(
        pd.read_csv("all/prevalence.csv")["estimate"], estimated(query, reference=reference)["estimate"], atol=1e-4
    )


def test_validate(cellprev, cohort):
    cpv.pp.pca(cohort)
    save(cohort, "atlas.h5ad")
    assert cellprev("validate atlas.h5ad --label-key cell_type --use-rep X_pca --folds 2 --out out") == (0, "")
    written = pd.read_csv("out/validation.csv")
    cpv.tl.validate(cohort, **KEYS, use_rep="X_pca", n_folds=2)
    assert written["method"].tolist() == ["hierarchical", "cc"]
    assert_allclose(written["error"], cpv.get.validation(cohort)["error"], rtol=1e-4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run gone.h5ad --label-key cell_type --out out", "no file or folder"),
        ("run cut.h5ad --label-key cell_type --out out", "cut short"),
        ("run a.h5ad --label-key type --out out", "`--label-key='type'` is not a column"),
        ("run a.h5ad --label-key marked --out out", "--unlabelled 'Unknown'"),
        ("run a.h5ad --label-key marked --out out", "`--unlabelled ''`"),
        ("run a.h5ad --label-key cell_type --method best --out out", "`--method` must be one of"),
        ("run a.h5ad --label-key cell_type --layer raw --out out", "`--layer='raw'`"),
        ("run a.h5ad --label-key cell_type --query-sample s9 --out out", "`--query-sample` names 's9'"),
        ("run a.h5ad --label-key cell_type --covariate age --out out", "`--covariate='age'`"),
        ("run a.h5ad --label-key cell_type --group-key truth --out out", "varies within"),
        ("run a.h5ad --reference cut.ref.h5 --out out", "damaged"),
        ("run a.h5ad --label-key cell_type --out a.h5ad", "is a file"),
        ("fit a.h5ad --label-key cell_type --out a.h5ad", "not replaced"),
        ("run a.h5ad --reference gone.ref.h5 --out out", "no file 'gone.ref.h5'"),
        ("run a.h5ad --reference a.ref.h5 --donor-key Patient --out out", "`--donor-key='Patient'` is not a column"),
        ("run a.h5ad --reference a.ref.h5 --label-key type --out out", "`--label-key='type'` is not a column"),
        ("run a.h5ad --reference a.h5ad --label-key cell_type --donor-key Patient --out out", "'Patient'"),
        ("run a.ref.h5 --label-key cell_type --out out", "pass it as `--reference`"),
        ("run a.h5ad --label-key cell_type --values ln --out out", "`--values` must be one of"),
        ("run a.h5ad --label-key cell_type --labels gone.csv --out out", "no file 'gone.csv'"),
        ("run a.h5ad --label-key cell_type --validation a.h5ad --out out", "holds no validation"),
        ("run embedded.h5ad --label-key cell_type --out out", "name an embedding in `--use-rep`"),
        ("run a.rds --label-key cell_type --out out", "Matrix::writeMM"),
        ("compare . --group-key donor --out out", "has no result.h5ad"),
        ("compare a.h5ad --group-key donor --out out", "holds no result"),
    ],
)
def test_errors_take_one_line(cellprev, cohort, reference, tmp_path, line, message):
    cohort.obs["marked"] = cohort.obs["cell_type"].astype(object).fillna("Unknown")
    save(cohort, "a.h5ad")
    save(ad.AnnData(obs=cohort.obs, obsm={"X_pca": np.ones((cohort.n_obs, 2))}), "embedded.h5ad")
    reference.save("a.ref.h5")
    (tmp_path / "a.rds").write_bytes(b"")
    for name in "cut.h5ad", "cut.ref.h5":
        (tmp_path / name).write_bytes((tmp_path / "a.h5ad").read_bytes()[:9000])
    code, error = cellprev(line)
    assert (code, error.count("\n")) == (1, 1)
    assert message in error
    assert not (tmp_path / "out").exists()


def test_own_data_in_the_output_folder_is_not_replaced(cellprev, cohort):
    save(cohort, "result.h5ad")
    assert "would be lost" in cellprev("run result.h5ad --label-key cell_type --out .")[1]
    assert ad.read_h5ad("result.h5ad").shape == cohort.shape


@pytest.mark.parametrize(
    ("line", "missing"), [("run a.h5ad --out out", "--label-key"), ("run a.h5ad --label-key cell_type", "--out")]
)
def test_bad_usage_exits_with_2(cellprev, line, missing):
    code, error = cellprev(line)
    assert code == 2
    assert missing in error


def test_messages_name_only_flags_that_exist():
    commands = typer.main.get_command(app).commands.values()
    assert set(FLAGS.values()) <= {flag for command in commands for option in command.params for flag in option.opts}


def test_python_names_arguments_again_after_a_command(cellprev, cohort):
    save(cohort, "a.h5ad")
    assert "`--sample-key='biopsy'`" in cellprev("run a.h5ad --label-key cell_type --sample-key biopsy --out out")[1]
    with pytest.raises(ValueError, match="`sample_key='biopsy'`"):
        cpv.tl.prevalence(cohort, sample_key="biopsy", label_key="cell_type")


def facts(tmp_path, content):
    save(ad.AnnData(obs=pd.DataFrame({"sample": ["007", "b"]}, ["c1", "c2"])), str(tmp_path / "a.h5ad"))
    (tmp_path / "facts.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    options = {
        "sample_key": "sample",
        "labels": None,
        "cell_keys": [],
        "sample_keys": ["arm"],
        "covariates": {"age": False},
    }
    return (
        load([tmp_path / "a.h5ad"], samples=tmp_path / "facts.csv", **options)[0]
        .obs[["arm", "age"]]
        .to_numpy()
        .tolist()
    )


@pytest.mark.parametrize(
    "content",
    [
        'sample,arm,age\n007,"é, x",1.5\nb,y,2\n',
        "\ufeffsample;arm;age\r\n007;é, x;1.5\r\nb;y;2\r\n",
        "sample\tarm\tage\rb\ty\t2\r007\té, x\t1.5",
        'My cohort, by arm\n\nSample, Arm ,age,,\n,,,,\n007 , "é, x",1.5,,\n\nb,y,2\nb,y,2\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    assert facts(tmp_path, content) == [["é, x", 1.5], ["y", 2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sample;arm;age\n007;x;1,5\nb;y;2\n", "looks numeric, but holds '1,5'"),
        ("sample,arm,age\n7,x,1\nb,y,2\n", "no row for '007'"),
        ("sample,arm,age\n007,x,1\nb,y,2\nb,x,2\n", "conflicting rows for 'b'"),
        ("sample,arm,age\n007,x,z,1\nb,y,2\n", "Line 2"),
        ('sample,arm,age\n007,"x,1\nb,y,2\n', "quotes"),
        ("id,arm,age\n007,x,1\n", "no header row with 'sample'"),
        ("sample,arm,age\n007,é,1\n".encode("latin-1"), "not UTF-8"),
    ],
)
def test_ambiguous_tables(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        facts(tmp_path, content)


def test_sample_sheet_is_adapted_as_one_call(cellprev, tmp_path):
    atlas, query = two_studies([[70, 50, 90, 40]] * 3, [[20, 120, 40, 20], [90, 10, 30, 70]] * 2, separation=1.2)
    reference = cpv.tl.fit_reference(atlas, **KEYS)
    reference.save("atlas.ref.h5")
    for number, name in enumerate(query.obs["sample"].unique()):
        biopsy = query[query.obs["sample"] == name][:, np.roll(query.var_names, number)].copy()
        biopsy.obs = pd.DataFrame(index=[f"cell{i}" for i in range(biopsy.n_obs)])
        biopsy.X = biopsy.X.log1p() if number == 1 else biopsy.X.tocsc()
        save(biopsy, f"{name}.h5ad")
    rows = [f"q{number},q{number}.h5ad,run {number // 2}" for number in range(4)]
    (tmp_path / "sheet.csv").write_text("\n".join(["sample,path,batch", *rows]))
    query.obs["batch"] = query.obs["sample"].cat.codes // 2
    for flags, batch_key in ("", None), ("--batch-key batch", "batch"):
        assert cellprev(f"run sheet.csv --reference atlas.ref.h5 --out out --no-report {flags}")[0] == 0
        result = ad.read_h5ad("out/result.h5ad")
        expected = estimated(query, reference=reference, batch_key=batch_key)
        assert_allclose(cpv.get.prevalence(result)["estimate"], expected["estimate"], atol=2e-3)
        assert cpv.get.adaptation(result)["adapted"].tolist() == [True] * (2 if batch_key else 1)
