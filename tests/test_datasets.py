import gzip
import hashlib
import http.server
import io
import tarfile
import threading

import anndata as ad
import pandas as pd
import pytest
from helpers import ROOT, shared
from numpy.testing import assert_array_equal

import cellprev as cpv
from cellprev.datasets import _download

CONTENT = gzip.compress(b"counts" * 1000)


def tar(name, content):
    buffer, info = io.BytesIO(), tarfile.TarInfo(name)
    info.size = len(content)
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def serve(monkeypatch, tmp_path):
    """Offer one download on loopback, and make it the manifest's only data set."""
    offered = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(offered["faults"].pop() if offered["faults"] else offered["status"])
            self.send_header("Content-Length", str(len(offered["body"]) + offered["withheld"]))
            self.end_headers()
            self.wfile.write(offered["body"])

        def log_message(self, *_):
            pass

    def offer(name, body, *, known=True, status=200, withheld=0, faults=()):
        offered.update(faults=list(faults), body=body, status=status, withheld=withheld)
        files = {"a.gz": "sha256:" + hashlib.sha256(CONTENT).hexdigest() if known else None}
        entry = {"files": files, "downloads": {name: f"http://127.0.0.1:{server.server_port}/{name}"}, "source": "here"}
        monkeypatch.setattr(_download, "manifest", lambda: {"toy": entry})

    monkeypatch.setattr(_download, "RETRY_SECONDS", (0, 0))
    monkeypatch.setenv("CELLPREV_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield offer
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "body"), [("a.gz", CONTENT), ("all.tar", tar("../../a.gz", CONTENT))], ids=["file", "archive"]
)
def test_download_is_cached_and_mended(serve, tmp_path, name, body):
    serve(name, body)
    path = _download.fetch("toy", None) / "a.gz"
    path.write_text("spoiled")
    assert (_download.fetch("toy", None) / "a.gz").read_bytes() == CONTENT
    serve(name, b"", status=404)
    _download.fetch("toy", None)
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]


@pytest.mark.parametrize(
    ("name", "body", "options"),
    [
        ("a.gz", gzip.compress(b"other"), {}),
        ("a.gz", CONTENT[:20], {"known": False}),
        ("a.gz", CONTENT[:20], {"withheld": 9}),
        ("a.gz", b"", {"status": 404}),
        ("all.tar", tar("a.gz", b"other"), {}),
        ("all.tar", b"<html>", {}),
        ("a.gz", b"", {"known": False}),
        ("a.gz", gzip.compress(b"<!DOCTYPE html>"), {"known": False}),
        ("a.gz", CONTENT, {"faults": [503] * 3}),
        ("a.gz", CONTENT, {"faults": [403]}),
    ],
    ids=range(10),
)
def test_bad_download_leaves_nothing(serve, tmp_path, name, body, options):
    serve(name, body, **options)
    with pytest.raises(ValueError, match="by hand"):
        _download.fetch("toy", None)
    assert not list((tmp_path / "toy").iterdir())


def test_passing_faults_are_retried(serve):
    serve("a.gz", CONTENT, faults=[503, 429])
    assert (_download.fetch("toy", None) / "a.gz").read_bytes() == CONTENT


def test_files_that_must_be_fetched_by_hand(tmp_path, query):
    with pytest.raises(ValueError, match=r"by hand.*weizmann"):
        cpv.datasets.darmanis2017()
    with pytest.raises(ValueError, match=r"lacks 'Cells\.csv'"):
        cpv.datasets.darmanis2017(tmp_path)
    for name in cpv.datasets.manifest()["darmanis2017_3ca"]["files"]:
        (tmp_path / name).write_text("other")
    with pytest.raises(ValueError, match="wrong checksum"):
        cpv.datasets.darmanis2017(tmp_path)


def test_read_3ca(tmp_path):
    (tmp_path / "Exp_data_TPM.mtx").write_text("%%MatrixMarket matrix coordinate real general\n3 2 2\n1 2 5.5\n3 1 7\n")
    (tmp_path / "Genes.txt").write_text('"A1BG"\nNA\n"TP53"\n')
    (tmp_path / "Cells.csv").write_text(
        '"cell_name","sample","cell_type","complexity"\n"x",007,"T_cell",10\n"y",12,,NA\n'
    )
    adata = cpv.datasets.read_3ca(tmp_path)
    assert_array_equal(adata.X.toarray(), [[0, 0, 7], [5.5, 0, 0]])
    assert list(adata.var_names) == ["A1BG", "NA", "TP53"]
    assert adata.obs["sample"].tolist() == ["007", "12"]
    assert adata.obs["cell_type"].isna().tolist() == [False, True]
    assert adata.obs["complexity"].sum() == 10
    (tmp_path / "Genes.txt").write_text("A1BG\n")
    with pytest.raises(ValueError, match=r"3 genes by 2 cells, but Genes\.txt has 1"):
        cpv.datasets.read_3ca(tmp_path)


def test_darmanis_in_geos_layout_simulated(tmp_path):
    (tmp_path / "GSE84465_GBM_All_data.csv.gz").write_bytes(
        gzip.compress(b'"1.A1" "2.B2"\n"EGFR" 3 0\n"no_feature" 9 9\n')
    )
    facts = {"plate id": (2, 1), "well": ("B2", "A1"), "patient id": ("BT_S2", "BT_S1"), "cell type": ("OPC", "Neuron")}
    lines = [f'!Sample_characteristics_ch1\t"{key}: {a}"\t"{key}: {b}"\n' for key, (a, b) in facts.items()]
    (tmp_path / "GSE84465_series_matrix.txt.gz").write_bytes(gzip.compress("".join(lines).encode()))
    adata = cpv.datasets.darmanis2017(tmp_path, source="geo")
    assert adata.obs.to_numpy().tolist() == [["BT_S1", "Neuron"], ["BT_S2", "OPC"]]
    assert_array_equal(adata.X.toarray(), [[3], [0]])


@pytest.mark.slow
@pytest.mark.long
def test_van_galen_from_geo_files():
    ours, theirs = cpv.datasets.vangalen2019(shared("vangalen2019_geo")), ad.read_h5ad(shared("vangalen2019_aml.h5ad"))
    assert list(ours.obs_names) == list(theirs.obs_names)
    assert list(ours.var_names) == list(theirs.var_names)
    assert (ours.X != theirs.X).nnz == 0
    assert_array_equal(ours.obs[list(theirs.obs)].to_numpy(str), theirs.obs.to_numpy(str))


def test_one_manifest():
    assert (ROOT / "data_manifest.yaml").resolve() == ROOT.resolve() / "src/cellprev/datasets/data_manifest.yaml"
    assert all(
        {"source", "citation", "terms", "files", "units", "samples"} <= set(e) for e in cpv.datasets.manifest().values()
    )


def test_simulated_glioblastoma_has_the_published_counts():
    adata = cpv.datasets.simulated_glioblastoma()
    counts = pd.crosstab(adata.obs["sample"], adata.obs["true_type"])
    assert counts.loc["BT_S4"].tolist() == [51, 1121, 163, 1, 179, 12, 13]
    assert adata.obs["cell_type"].isna().sum() == counts.loc["BT_S6"].sum() == 388


def test_papers_analysis_merges_neurons_with_vascular_cells():
    adata = cpv.datasets.simulated_glioblastoma()
    adata.obs["cell_type"] = adata.obs["true_type"]
    table = cpv.paper.glioblastoma.run(adata, roles=cpv.datasets.manifest()["darmanis2017_3ca"]["samples"], seed=0)
    merge = cpv.get.merges(adata).query("method == 'bbs'").squeeze()
    assert merge["cell_type"] == "Other"
    assert merge["members"] == "Neuron + Vascular"
    assert table.groupby(["view", "method"])["truth"].sum().round(9).eq(1).all()


def test_sample_sheet(tmp_path):
    path = tmp_path / "sheet.csv"
    path.write_text("Sample;Path\n007;a/b.h5ad\n")
    assert cpv.datasets.read_sample_sheet(path).at["007", "path"] == str(tmp_path / "a" / "b.h5ad")
    for row, message in ("Total;", "row with 'Total'"), ("008;a/b.h5ad", "more than one row"):
        path.write_text(f"sample;path\n007;a/b.h5ad\n{row}\n")
        with pytest.raises(ValueError, match=message):
            cpv.datasets.read_sample_sheet(path)
