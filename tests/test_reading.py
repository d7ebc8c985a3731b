"""A cohort reads the same from every form that its files come in."""

import gc
import gzip
import tracemalloc
import zipfile
from contextlib import nullcontext
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import KEYS, OWN, black_box, estimated, noisy, save, shared, write_10x
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io, sparse

import cellprev as cpv
from cellprev._read import stores


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    monkeypatch.chdir(tmp_path / "lab")


def barcodes(n_cells, suffix="-1"):
    return ["".join("ACGT"[number // 4**place % 4] for place in range(12)) + suffix for number in range(n_cells)]


@pytest.fixture
def parts(query):
    """Two simulated samples without `obs`, which have the same barcodes."""
    return {
        name: ad.AnnData(query.X[rows], obs=pd.DataFrame(index=barcodes(160)), var=query.var[[]])
        for name, rows in (("P1", slice(160)), ("P2", slice(160, None)))
    }


def assert_holds(cohort, parts):
    assert cohort.obs_names.is_unique
    assert list(cohort.obs["sample"].unique()) == list(parts)
    for name, part in parts.items():
        assert_array_equal(
            cohort.to_memory()[cohort.obs["sample"] == name, part.var_names].X.toarray(), part.X.toarray()
        )
    assert cohort.n_vars == part.n_vars


def write_h5(adata, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        x = adata.X.astype(np.int32)
        arrays = {"data": x.data, "indices": x.indices, "indptr": x.indptr, "shape": x.shape[::-1]}
        arrays["barcodes"] = np.array(adata.obs_names, "S")
        arrays["features/id"] = arrays["features/name"] = np.array(adata.var_names, "S")
        arrays["features/feature_type"] = np.array(["Gene Expression"] * adata.n_vars, "S")
        arrays["features/genome"] = np.array(["GRCh38"] * adata.n_vars, "S")
        for name, values in arrays.items():
            file[f"matrix/{name}"] = values


def cell_ranger(adata, name):
    write_10x(adata, f"{name}/outs/filtered_feature_bc_matrix")
    write_10x(adata[:7], f"{name}/outs/raw_feature_bc_matrix")
    for kind in "filtered", "raw":
        write_h5(adata if kind == "filtered" else adata[:7], f"{name}/outs/{kind}_feature_bc_matrix.h5")
    with h5py.File(f"{name}/outs/molecule_info.h5", "w") as file:
        file["umi"] = [1]
    Path(name, "outs/metrics_summary.csv").write_text("Cells,Reads\n1,2\n")
    save(adata[:9], f"{name}/processed.h5ad")


def cell_ranger_multi(adata, name):
    write_10x(adata, f"pool/outs/per_sample_outs/{name}/count/sample_filtered_feature_bc_matrix")
    write_10x(adata[:7], "pool/outs/multi/count/raw_feature_bc_matrix")


def starsolo(adata, name):
    for folder, cells in ("Gene/filtered", adata), ("Gene/raw", adata[:7]), ("GeneFull/filtered", adata[:9]):
        write_10x(cells, f"{name}_Solo.out/{folder}", ending="")
    io.mmwrite(f"{name}_Solo.out/Gene/raw/UniqueAndMult-EM.mtx", adata[:7].X.T)


def one_list_of_genes(adata, name):
    write_10x(adata, ".", prefix=f"GSM{name[1]}_{name}.")
    Path(f"GSM{name[1]}_{name}.features.tsv.gz").replace("GSE1_features.tsv.gz")


def role_before_name(adata, name):
    write_10x(adata, ".")
    for role, ending in ("matrix", "mtx"), ("features", "tsv"), ("barcodes", "tsv"):
        Path(f"{role}.{ending}.gz").rename(f"GSM{name[1]}_{role}_{name}.{ending}.gz")


LAYOUTS = {
    "Cell Ranger": cell_ranger,
    "Cell Ranger 2": lambda a, name: write_10x(
        a, f"{name}/outs/filtered_gene_bc_matrices/hg19", ending="", genes="genes"
    ),
    "Cell Ranger multi": cell_ranger_multi,
    "STARsolo": starsolo,
    "a folder each": lambda a, name: write_10x(a, f"batch{name[1]}/{name}"),
    "GEO triplets": lambda a, name: write_10x(a, ".", prefix=f"GSM{name[1]}_{name}_", genes="genes"),
    "GEO long names": lambda a, name: write_10x(a, ".", prefix=f"GSM{name[1]}_{name}_filtered_feature_bc_matrix_"),
    "GEO one list of genes": one_list_of_genes,
    "GEO role before name": role_before_name,
    "GEO h5": lambda a, name: write_h5(a, f"GSM{name[1]}_{name}_filtered_feature_bc_matrix.h5"),
    "GEO tables": lambda a, name: a.to_df().T.to_csv(f"GSM{name[1]}_{name}.dge.txt.gz", sep="\t"),
    "plain tables": lambda a, name: a.to_df().to_csv(f"{name}.csv"),
    "h5ad": lambda a, name: save(a, f"{name}.h5ad"),
    "zarr": lambda a, name: save(a, f"{name}.zarr"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_folders(parts, layout):
    for name, part in parts.items():
        LAYOUTS[layout](part, name)
    Path("README.txt").write_text("Two patients.\n")
    Path("._P1.csv").write_bytes(b"\0\5\26\7\xff")
    assert_holds(cpv.read_cohort("."), parts)


@pytest.mark.parametrize(
    "path",
    [
        "",
        "outs",
        "outs/filtered_feature_bc_matrix",
        "outs/filtered_feature_bc_matrix.h5",
        "outs/filtered_feature_bc_matrix/matrix.mtx.gz",
    ],
)
def test_a_sample_is_named_after_its_run(parts, path):
    cell_ranger(parts["P1"], "P1")
    assert_holds(cpv.read_cohort(Path("P1", path)), {"P1": parts["P1"]})


@pytest.mark.parametrize("ending", [".h5ad", ".counts.csv"])
def test_words_in_a_samples_name_are_kept(parts, ending):
    named = dict(zip(["P1", "P1_meta", "T_cells"], [*parts.values(), parts["P1"]], strict=True))
    for name, part in named.items():
        save(part, name + ending) if ending == ".h5ad" else part.to_df().to_csv(name + ending)
    assert_holds(cpv.read_cohort("."), named)


def test_runs_of_one_name_and_lists_of_paths(parts):
    for folder, part in zip(["day1/rep", "day2/rep"], parts.values(), strict=True):
        write_10x(part, folder)
    expected = dict(zip(["day1", "day2"], parts.values(), strict=True))
    assert_holds(cpv.read_cohort("."), expected)
    assert_holds(cpv.read_cohort(["day1", "day2/rep"]), expected)


def test_pipeline_output_loses_antibodies_and_barcodes_without_counts(parts):
    part = parts["P1"]
    x = sparse.block_array([[part.X, np.ones((160, 1))], [None, sparse.csr_matrix((5, 1))]], format="csr")
    var = pd.DataFrame(
        {"feature_types": ["Gene Expression"] * part.n_vars + ["Antibody Capture"]}, [*part.var_names, "CD3"]
    )
    assert_holds(cpv.read_cohort(write_10x(ad.AnnData(x, pd.DataFrame(index=barcodes(165)), var), "P1")), {"P1": part})


@pytest.mark.parametrize(
    ("spell", "table", "names"),
    [
        ("{barcode}-{number}", None, ["all-1", "all-2"]),
        ("{barcode}-{number}", "sample_id,molecule_h5,arm\nP1,a.h5,x\nP2,b.h5,y", ["P1", "P2"]),
        ("{barcode}-{number}", "library_id,molecule_h5\nP1,a.h5\nP2,b.h5", ["P1", "P2"]),
        ("P{number}_{barcode}-1", None, ["P1", "P2"]),
        ("{barcode}-1_{number}", None, ["1_1", "1_2"]),
    ],
)
def test_merged_matrices_are_split(parts, spell, table, names):
    for number, part in enumerate(parts.values(), start=1):
        part.obs_names = [spell.format(barcode=barcode, number=number) for barcode in barcodes(160, "")]
    write_10x(ad.concat(parts.values()), "all/outs/count/filtered_feature_bc_matrix")
    if table:
        Path("all/outs/aggregation.csv").write_text(table)
    assert_holds(cpv.read_cohort("all"), dict(zip(names, parts.values(), strict=True)))
    assert set(cpv.read_cohort("all", sample_name="one").obs["sample"]) == {"one"}


def test_plates_of_one_name_in_two_files_are_not_pooled(parts):
    for name, part in parts.items():
        part.obs_names = [f"plate{number // 80}_{barcode}" for number, barcode in enumerate(part.obs_names)]
        write_10x(part, name)
    assert list(cpv.read_cohort(".").obs["sample"].unique()) == ["P1_plate0", "P1_plate1", "P2_plate0", "P2_plate1"]


def test_two_genomes_of_one_run_are_ambiguous(parts):
    for genome in "hg19", "mm10":
        write_10x(parts["P1"], f"P1/outs/filtered_gene_bc_matrices/{genome}")
    with pytest.raises(ValueError, match=r"hg19.*mm10.*of one sample"):
        cpv.read_cohort(".")


def zipped(text, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("counts.csv", text)


TABLES = {
    "P1.csv": lambda t, path: t.to_csv(path),
    "P1.cells.csv": lambda t, path: t.T.to_csv(path),
    "P1.tsv.gz": lambda t, path: t.to_csv(path, sep="\t", index_label=False),
    "P1.csv.zip": lambda t, path: zipped(t.to_csv(), path),
    "P1.r.txt": lambda t, path: t.to_csv(path, sep=" ", index_label=False, quoting=2),
    "P1.excel.csv": lambda t, path: Path(path).write_text(
        "\ufeffCounts of P1;;\r\n;;\r\n" + t.to_csv(sep=";", lineterminator="\n").replace("\n", ";;\r\n") + ";;;\r\n",
        "utf-8",
        newline="",
    ),
    "P1.ids.tsv": lambda t, path: t.set_index("ID" + t.index, append=True).to_csv(path, sep="\t"),
    "P1.last.csv": lambda t, path: t.assign(gene=t.index).to_csv(path, index=False),
    "P1.numbered.csv": lambda t, path: t.rename_axis("gene").reset_index().to_csv(path),
    "P1.htseq.txt": lambda t, path: pd.concat([t, t[:1].set_axis(["__no_feature"])]).to_csv(path, sep="\t"),
    "P1.fc.txt": lambda t, path: Path(path).write_text(
        "# Program:featureCounts v2; Command:x\n" + t.assign(Chr="chr1", Start=5, Length=90).to_csv(sep="\t")
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_of_counts(parts, name):
    part = parts["P1"]
    TABLES[name](pd.DataFrame(part.X.toarray().T.astype(int), part.var_names, part.obs_names), name)
    assert_holds(cpv.read_cohort(name, sample_name="P1"), {"P1": parts["P1"]})


@pytest.mark.parametrize("transposed", [False, True])
def test_genes_are_told_from_cells_by_their_values(parts, transposed):
    part = parts["P1"]
    part.obs_names, part.var_names = [f"a{i}" for i in range(160)], [f"b{i}" for i in range(250)]
    (part.to_df().T if transposed else part.to_df()).to_csv("P1.csv")
    assert_holds(cpv.read_cohort("P1.csv"), {"P1": part})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("gene;a;b\nX;1,5;2\nY;1;2\n", "row 'X' and column 'a' have '1,5'"),
        ("gene,a,b\nX,1,2\nY,1,2\nZ,1", "row 'Z' and column 'b' have no value"),
        ("gene,a,b\nX,1,2\nY,1,two\nZ,1,2\n", "have 'two'"),
        (",a,b\nX,1,2\nY,2,1\n", "unclear whether the rows"),
        ("X,0,0\nY,2,1\nZ,2,1\n", "no header"),
        ("a,b,c\n0,1,2\n0,2,1\n", "have no names"),
        ("sample,file\nP1,a.h5ad\n", "nor a sample sheet"),
        ("", "neither a table of counts"),
    ],
)
def test_ambiguous_tables_of_counts(content, message):
    Path("t.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        cpv.read_cohort("t.csv")


@pytest.mark.parametrize("name", ["P1/matrix.mtx.gz", "P1/barcodes.tsv.gz", "P2.counts.csv.gz", "P3.h5", "P4.h5ad"])
def test_a_file_that_is_cut_short_is_named(parts, name):
    write_10x(parts["P1"], "P1")
    parts["P2"].to_df().to_csv("P2.counts.csv.gz")
    write_h5(parts["P2"], "P3.h5")
    save(parts["P2"], "P4.h5ad")
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: len(content) // 2])
    with pytest.raises(ValueError, match=f"{name}.*cut short"):
        cpv.read_cohort(".")


def test_folders_that_cannot_be_read(parts):
    with pytest.raises(ValueError, match="no cells in"):
        cpv.read_cohort(".")
    Path("cells.h5seurat").touch()
    with pytest.raises(ValueError, match="Export it from R"):
        cpv.read_cohort(".")
    (write_10x(parts["P1"], "P1") / "barcodes.tsv.gz").unlink()
    with pytest.raises(ValueError, match=r"no barcodes\.tsv"):
        cpv.read_cohort(".")


def test_files_keep_their_own_samples_and_are_not_read_twice(query):
    save(query, "both.h5ad")
    assert list(cpv.read_cohort("both.h5ad").obs["sample"].unique()) == ["s4", "s5"]
    save(query[:160], "first.h5ad")
    with pytest.raises(ValueError, match="'s4' are in two files"):
        cpv.read_cohort(".")


def test_samples_under_another_name_are_not_pooled(query):
    query.obs = query.obs[["sample"]].rename(columns={"sample": "orig.ident"})
    save(query, "both.h5ad")
    with pytest.raises(ValueError, match=r"'orig\.ident' may name its samples"):
        cpv.read_cohort("both.h5ad")
    with pytest.raises(ValueError, match=r"`sample_key='ident'` is not a column.*orig\.ident"):
        cpv.read_cohort("both.h5ad", sample_key="ident")
    assert list(cpv.read_cohort("both.h5ad", sample_key="orig.ident").obs["sample"].unique()) == ["s4", "s5"]


def test_sheet_of_files_with_other_genes_and_scales(parts, query, reference):
    first, second = parts.values()
    write_10x(first[:, ::-1], "runs/first")
    second = second[:, 100:].copy()
    cpv.pp.log_tpm(second, target_sum=1e4)
    save(second, "second.h5ad")
    Path("sheet.tsv").write_text("Sample\tPath\tage\tdonor\ns4\truns\\first\t61\t007\ns5\tsecond.h5ad\t45.5\t7\n")
    cohort = cpv.read_cohort("sheet.tsv")
    assert cohort.obs.drop_duplicates().to_numpy().tolist() == [["s4", 61, "007"], ["s5", 45.5, "7"]]
    expected = pd.concat([estimated(part.copy(), reference=reference) for part in (query[:160], query[160:, 100:])])
    assert_allclose(estimated(cohort, reference=reference), expected, atol=0.015)


def test_options_for_joining_are_not_ignored_in_silence(query):
    save(query, "a.h5ad")
    with pytest.warns(cpv.CellprevWarning, match="Pass them to `tl.prevalence`"):
        cpv.read_cohort("a.h5ad", values="log2")


def test_files_whose_genes_have_other_kinds_of_name(parts):
    parts["P2"].var_names = [f"ENSG{i:011}" for i in range(250)]
    for name, part in parts.items():
        save(part, f"{name}.h5ad")
    with pytest.raises(ValueError, match=r"P2\.h5ad.*ENSG.*GENE0"):
        cpv.read_cohort(".")


def test_3ca_in_parts_with_other_spellings(parts):
    for number, (name, part) in enumerate(parts.items(), start=1):
        io.mmwrite(f"Exp_data_UMIcounts{number}.mtx", part.X.T)
        part.obs.assign(SAMPLE=name, CELL_TYPE="B").to_csv(f"Cells{number}.csv", index_label="CELL_NAME")
    Path("genes.txt").write_text("\n".join(part.var_names))
    Path("Samples.csv").write_text("sample,age\nP1,5\n")
    cohort = cpv.datasets.read_3ca(".")
    assert_holds(cohort, parts)
    assert set(cohort.obs["cell_type"]) == {"B"}


def test_mudata(parts):
    with h5py.File("P1.h5mu", "w") as file, ad.settings.override(allow_write_nullable_strings=True):
        modalities = file.create_group("mod")
        ad.io.write_elem(modalities, "rna", parts["P1"])
        ad.io.write_elem(modalities, "prot", parts["P2"][:, :5].copy())
        ad.io.write_elem(file, "obs", parts["P1"].obs.assign(age=5))
    cohort = cpv.read_cohort("P1.h5mu")
    assert_holds(cohort, {"P1": parts["P1"]})
    assert set(cohort.obs["age"]) == {5}


LABEL_TABLES = {
    "with samples": lambda t: t.to_csv(),
    "without -1": lambda t: t.set_axis(t.index.str.removesuffix("-1")).to_csv(sep="\t"),
    "with .1": lambda t: t.set_axis(t.index.str.replace("-", ".")).to_csv(),
    "sample in front": lambda t: t.set_axis(t["sample"] + "_" + t.index)[["cell_type"]].to_csv(),
    "sample behind": lambda t: t.set_axis(t.index + "-" + t["sample"])[["cell_type"]].to_csv(),
    "write.table": lambda t: t.to_csv(sep=" ", index_label=False, quoting=1, na_rep="NA").replace('"NA"', "NA"),
    "write.table, tabs": lambda t: t.to_csv(sep="\t", index_label=False, na_rep="NA"),
    "write.table, one column": lambda t: t.set_axis(t["sample"] + "_" + t.index)[["cell_type"]].to_csv(
        sep=" ", index_label=False, quoting=1
    ),
    "write.csv": lambda t: t.to_csv(quoting=1, na_rep="NA").replace('"NA"', "NA"),
    "capitals, under notes": lambda t: "Made by,me\nDate,today\n\n" + t.rename(columns={"sample": "Sample"}).to_csv(),
    "labelled only": lambda t: t.dropna().to_csv(),
    "title, and barcodes last": lambda t: "My labels\n\n" + t.assign(barcode=t.index).to_csv(index=False, sep=";"),
}


@pytest.mark.parametrize("form", LABEL_TABLES)
@pytest.mark.parametrize("zipped", [False, True])
def test_tables_of_labels(parts, query, form, zipped):
    for name, part in parts.items():
        write_10x(part, f"runs/{name}")
    labels = query.obs["truth"].astype(object).where(np.arange(320) % 3 > 0).to_numpy()
    text = LABEL_TABLES[form](
        pd.DataFrame({"sample": np.repeat(list(parts), 160), "cell_type": labels}, barcodes(160) * 2)
    )
    path = Path("labels.txt.gz" if zipped else "labels.txt")
    path.write_bytes(gzip.compress(text.encode()) if zipped else text.encode())
    cohort = cpv.read_cohort("runs", labels=path)
    assert_holds(cohort, parts)
    assert cohort.obs["cell_type"].astype(object).equals(pd.Series(labels, cohort.obs_names, object))


def test_labels_that_fit_two_samples_are_refused(parts):
    for name, part in parts.items():
        write_10x(part, f"runs/{name}")
    part.obs.assign(cell_type="B").to_csv("labels.csv")
    with pytest.raises(ValueError, match=r"repeat, so .* is ambiguous"):
        cpv.read_cohort("runs", labels="labels.csv")


@pytest.mark.parametrize("form", ["no column of samples", "an absent sample too", "aggr"])
def test_barcodes_that_other_samples_have_by_chance(parts, form):
    parts["P2"].obs_names = barcodes(315, "-2" if form == "aggr" else "-1")[155:]  # five are those of P1
    table = pd.DataFrame({"sample": "P2", "cell_type": "B"}, barcodes(315, "")[155:])
    if form == "aggr":
        write_10x(ad.concat(parts.values()), "runs")
        Path("runs/aggregation.csv").write_text("sample_id,molecule_h5\nP1,a\nP2,b")
    else:
        for name, part in parts.items():
            write_10x(part, f"runs/{name}")
    if form == "an absent sample too":
        table = pd.concat([table, pd.DataFrame({"sample": "P3", "cell_type": "T"}, barcodes(3, ""))])
    table[["cell_type"] if form == "no column of samples" else ["sample", "cell_type"]].to_csv("labels.csv")
    with pytest.warns(cpv.CellprevWarning, match="3 rows") if len(table) > 160 else nullcontext():
        cohort = cpv.read_cohort("runs", labels="labels.csv")
    assert_holds(cohort, parts)
    assert cohort.obs["cell_type"].notna().tolist() == [False] * 160 + [True] * 160


def test_tables_beside_their_matrices(parts):
    for number, (name, part) in enumerate(parts.items()):
        part.to_df().T.to_csv(f"GSM{2 * number}_{name}.dem.txt.gz", sep="\t")
        part.obs.assign(CellType=name.lower(), n=range(160))[::-1].to_csv(
            f"GSM{2 * number + 1}_{name}.anno.txt.gz", sep="\t"
        )
    cohort = cpv.read_cohort(".")
    assert_holds(cohort, parts)
    assert cohort.obs["CellType"].tolist() == ["p1"] * 160 + ["p2"] * 160
    assert cohort.obs["n"].tolist() == list(range(160)) * 2


@pytest.mark.parametrize("form", ["folder", "h5ad", "layer", "zarr"])
def test_large_cohorts_stay_on_disk(cellprev, query, reference, monkeypatch, form):
    monkeypatch.setattr(stores, "IN_MEMORY_BYTES", 1000)
    expected = estimated(query.copy(), reference=reference)
    layer = "counts" if form in ("layer", "folder") else None
    if layer:
        query.layers[layer], query.X = query.X, query.X[::-1]
    path = Path({"folder": "runs", "zarr": "a.zarr"}.get(form, "a.h5ad"))
    if form == "folder":
        path.mkdir()
        for name in "s4", "s5":
            save(query[query.obs["sample"] == name], path / f"{name}.h5ad")
    else:
        save(query, path)
    cohort = cpv.read_cohort(path, layer=layer if form == "folder" else None)
    assert not sparse.issparse(cohort.X)
    assert_allclose(
        estimated(cohort, reference=reference, layer=layer if form == "layer" else None), expected, atol=1e-6
    )
    assert sparse.issparse(cohort.to_memory().X)

    reference.save("a.ref.h5")
    flags = f"--layer {layer}" if layer else ""
    assert cellprev(f"run {path} --reference a.ref.h5 --out out --no-report {flags}") == (0, "")
    assert_allclose(cpv.get.prevalence(ad.read_h5ad("out/result.h5ad"))["estimate"], expected["estimate"], atol=1e-6)


def test_joining_holds_one_file_at_a_time_and_clears_up(monkeypatch):
    monkeypatch.setattr(stores, "IN_MEMORY_BYTES", 2**20)
    part = ad.AnnData(sparse.csr_matrix(np.ones((100, 1000), np.float32)))
    for number in range(40):
        save(part, f"P{number}.h5ad")
    cpv.read_cohort(["P0.h5ad", "P1.h5ad"])  # which imports and compiles
    tracemalloc.start()
    cohort = cpv.read_cohort(".")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 40 * part.X.nnz / 2
    scratch = Path(cohort.filename).parent
    with ad.settings.override(allow_write_nullable_strings=True):
        cohort.write_h5ad("../saved.h5ad")
    del cohort
    gc.collect()
    assert not scratch.exists()
    assert ad.read_h5ad("../saved.h5ad").X.sum() == 40 * part.X.nnz


@pytest.mark.parametrize("opened", ["backed", "lazy", "lazy zarr"])
def test_results_that_are_opened_lazily(opened, monkeypatch):
    monkeypatch.setattr("cellprev.report._page.render", lambda *_: {})  # which only reads the same tables
    adata = black_box(noisy(3), np.random.default_rng(0).dirichlet([9, 9, 9], 6), 4, n_cells=200)
    adata.obs["arm"] = np.where(adata.obs["sample"].cat.codes % 2, "a", "b")
    cpv.tl.prevalence(adata, **OWN)
    cpv.tl.validate(adata, **OWN, n_folds=2)
    cpv.tl.compare(adata, group_key="arm")
    path = "a.zarr" if "zarr" in opened else "a.h5ad"
    save(adata, path)
    other = ad.read_h5ad(path, backed="r") if opened == "backed" else ad.experimental.read_lazy(path)
    for read in cpv.get.prevalence, cpv.get.diagnostics, cpv.get.comparison, cpv.get.validation, cpv.get.confusion:
        assert read(other).equals(read(adata))
    assert_array_equal(cpv.get.probabilities(other), cpv.get.probabilities(adata))
    assert_array_equal(cpv.get.samples(cpv.tl.gather([other])).X, cpv.get.samples(adata).X)
    assert cpv.report.html(other) == cpv.report.html(adata)
    with pytest.raises(ValueError, match="There is no `X`"):
        cpv.tl.prevalence(other, **KEYS)


@pytest.mark.slow
def test_from_geo_files_to_a_report(cellprev):
    Path("geo").mkdir()
    for path in shared("vangalen2019_geo").glob("*_BM*"):
        Path("geo", path.name).symlink_to(path)
    assert cellprev("run geo --label-key CellType --query-sample BM2 --no-validate --out out") == (0, "")
    theirs = ad.read_h5ad(shared("vangalen2019_aml.h5ad"), backed="r").obs.query("sample == 'BM2'")
    found = cpv.get.composition(ad.read_h5ad("out/result.h5ad")).loc["BM2"]
    assert found.sub(theirs["cell_type"].value_counts(normalize=True), fill_value=0).abs().sum() / 2 < 0.15
    assert "BM3" in Path("out/report.html").read_text("utf-8")
