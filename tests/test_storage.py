import dataclasses
import io
import warnings
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import AWKWARD, KEYS, OWN, black_box, cell_intervals, estimated, noisy, width
from numpy.testing import assert_allclose

import cellprev as cpv
from cellprev._reference import file as reference_file
from cellprev._reference import schema

FORMAT_1 = Path(__file__).parent / "data" / "format1"
FORMAT_2 = Path(__file__).parent / "data" / "format2"
FORMAT_3 = Path(__file__).parent / "data" / "format3"
FORMAT_4 = Path(__file__).parent / "data" / "format4"


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_results_survive_two_round_trips(kind, tmp_path):
    rates = noisy(7)
    rates[1] = rates[0]
    adata = black_box(rates, np.random.default_rng(0).dirichlet(np.full(7, 9), 6), 3, n_cells=3000, types=AWKWARD)
    adata.obs["sample"] = adata.obs["sample"].cat.rename_categories(AWKWARD[:6])
    adata.obs["group"] = pd.Categorical(np.where(adata.obs["sample"].cat.codes % 2, "a/b", "é"))
    cpv.tl.prevalence(
        adata, **OWN, method=["hierarchical", "rir"], merge_within={"left/right": AWKWARD[:3]}, n_draws=50
    )
    cpv.tl.confusion(adata, label_key="cell_type", prediction_key="predicted")
    cpv.tl.validate(adata, **OWN)
    cpv.tl.compare(adata, group_key="group")
    assert len(cpv.get.merges(adata))
    again = adata
    for name in "first", "second":
        with ad.settings.override(allow_write_nullable_strings=True):
            getattr(again, f"write_{kind}")(tmp_path / f"{name}.{kind}")
        again = getattr(ad, f"read_{kind}")(tmp_path / f"{name}.{kind}")
    get = cpv.get
    for read in get.prevalence, get.diagnostics, get.merges, get.confusion, get.validation, get.comparison:
        pd.testing.assert_frame_equal(read(again), read(adata))
    assert list(get.probabilities(again)) == AWKWARD
    assert get.settings(again) == get.settings(adata)


def test_saved_reference_gives_the_same_result(reference, query, tmp_path):
    reference.save(tmp_path / "a.ref.h5")
    methods = {"method": ["hierarchical", "rir_soft", "em"]}
    assert estimated(query, reference=cpv.read_reference(tmp_path / "a.ref.h5"), **methods).equals(
        estimated(query, reference=reference, **methods)
    )


def test_saved_reference_of_own_predictions_and_evidence(tmp_path):
    adata = black_box(noisy(7), np.ones((3, 7)), 2, types=AWKWARD)
    adata.obs["cnv"] = adata.obs["truth"] == "T/NK"
    reference = cpv.tl.fit_reference(adata, **OWN, evidence_key="cnv")
    query = adata[1200:].copy()
    reference.save(tmp_path / "a.ref.h5")
    assert estimated(query, reference=cpv.read_reference(tmp_path / "a.ref.h5")).equals(
        estimated(query, reference=reference)
    )


@pytest.mark.parametrize("written_on", ["oldest", "newest"])
def test_format_1_keeps_opening(written_on):
    """These simulated files were written once, with the oldest and the newest dependencies. Never write them again."""
    adata = ad.read_h5ad(FORMAT_1 / f"{written_on}.h5ad")
    expected = pd.read_csv(FORMAT_1 / f"{written_on}.csv")
    pd.testing.assert_frame_equal(cpv.get.prevalence(adata), expected, check_dtype=False, atol=1e-5)
    assert len(cpv.get.diagnostics(adata)) == 12
    comparison = cpv.get.comparison(adata)
    assert_allclose(comparison["lower"], [-0.41657, -1.22209, -0.64921, -1.44764], atol=1e-5)
    assert_allclose(comparison["p_value"], [0.39178, 0.39517, 0.85933, 0.14594], atol=1e-5)
    assert_allclose(comparison["q_value"], [0.52689, 0.52689, 0.85933, 0.52689], atol=1e-5)
    assert_allclose(cpv.get.validation(adata)["error"], [0.17161, 0.16875], atol=1e-5)
    cpv.tl.classify(adata, cpv.read_reference(FORMAT_1 / f"{written_on}.ref.h5"), key_added="now")
    assert_allclose(
        cpv.get.probabilities(adata, key="now"), cpv.get.probabilities(adata, key="predicted_type"), atol=1e-4
    )


@pytest.mark.parametrize("written_on", ["oldest", "newest"])
def test_format_1_still_estimates_and_can_be_saved_again(written_on, tmp_path):
    adata = ad.read_h5ad(FORMAT_1 / f"{written_on}.h5ad")
    assert not cpv.get.adaptation(adata)["adapted"].any()
    assert cpv.get.not_in_reference(adata).empty
    old = cpv.read_reference(FORMAT_1 / f"{written_on}.ref.h5")
    old.save(tmp_path / "again.ref.h5")
    query = adata[adata.obs["cell_type"].isna()].copy()
    expected = cpv.get.composition(query, method="hierarchical")
    expected_width = width(cell_intervals(query, method="hierarchical"))
    tables = [estimated(query, reference=one) for one in (old, cpv.read_reference(tmp_path / "again.ref.h5"))]
    assert tables[0].equals(tables[1])
    assert_allclose(cpv.get.composition(query), expected, atol=0.03)
    assert width(cell_intervals(query)) == pytest.approx(expected_width, rel=0.3)
    with pytest.raises(ValueError, match="validate` again"):
        cpv.get.validation(adata, groups={})


@pytest.mark.parametrize("written_on", ["oldest", "newest"])
def test_format_2_keeps_opening(written_on):
    """The same holds for these. Their query is of another simulated study, and has a type that the reference lacks."""
    adata = ad.read_h5ad(FORMAT_2 / f"{written_on}.h5ad")
    expected = pd.read_csv(FORMAT_2 / f"{written_on}.csv")
    pd.testing.assert_frame_equal(cpv.get.prevalence(adata), expected, check_dtype=False, atol=1e-5)
    assert cpv.get.adaptation(adata)["adapted"].all()
    assert cpv.get.not_in_reference(adata)["genes"].str.startswith("GENE").tolist() == [True]
    assert len(cpv.get.comparison(adata)) == 4
    stored = cpv.get.composition(adata)
    cpv.tl.prevalence(adata, sample_key="sample", reference=cpv.read_reference(FORMAT_2 / f"{written_on}.ref.h5"))
    assert_allclose(cpv.get.composition(adata), stored, atol=0.03)


@pytest.mark.parametrize("written_on", ["oldest", "newest"])
def test_format_3_keeps_opening(written_on):
    """The same holds for these. Two of their biopsies have checked cells."""
    adata = ad.read_h5ad(FORMAT_3 / f"{written_on}.h5ad")
    expected = pd.read_csv(FORMAT_3 / f"{written_on}.csv")
    pd.testing.assert_frame_equal(cpv.get.prevalence(adata), expected, check_dtype=False, atol=1e-5)
    assert cpv.get.flags(adata)["n_checked"].tolist() == [0, 0, 0, 20, 20]
    summed = cpv.get.validation(adata, by="cell_type", groups={"Lymphoid": ["B", "T/NK"]})
    assert summed["cell_type"].tolist() == ["Lymphoid", "Mono"] * 2
    query = adata[adata.obs["cell_type"].isna()].copy()
    stored = cpv.get.composition(query)
    reference = cpv.read_reference(FORMAT_3 / f"{written_on}.ref.h5")
    cpv.tl.prevalence(query, sample_key="sample", reference=reference, checked_key="checked")
    assert_allclose(cpv.get.composition(query), stored, atol=0.03)


@pytest.mark.parametrize("written_on", ["oldest", "newest"])
def test_format_4_keeps_opening(written_on):
    """The same holds for these, which have a comparison of two arms' changes. References have no format 4."""
    adata = ad.read_h5ad(FORMAT_4 / f"{written_on}.h5ad")
    expected = pd.read_csv(FORMAT_4 / f"{written_on}.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(cpv.get.comparison(adata), expected, check_dtype=False, rtol=1e-4)
    assert len(cpv.get.group_shares(adata)) == 12
    cpv.tl.compare(adata, design="~ arm * visit", test="arm:visit", donor_key="donor")
    assert_allclose(cpv.get.comparison(adata)["effect"], expected["effect"], atol=0.1)


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_2], ids=["1", "2"])
def test_an_old_comparison_is_reported_and_can_be_made_again(folder):
    adata = ad.read_h5ad(folder / "newest.h5ad")
    assert cpv.get.comparison(adata)["share"].isna().all()
    assert "How to read this" in cpv.report.html(adata)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cpv.CellprevWarning)
        cpv.tl.compare(adata, group_key=cpv.get.settings(adata, key="comparison")["group_key"])
    assert cpv.get.comparison(adata)["share"].between(0, 1).all()


def test_saved_reference_holds_no_cells_expression(cohort):
    tumour = np.flatnonzero(cohort.obs["cell_type"] == "Tumour")
    reference = cpv.tl.fit_reference(cohort[np.setdiff1d(np.arange(cohort.n_obs), tumour[2:])], **KEYS)
    assert reference.types[reference.profiles.types].tolist() == ["B", "Mono", "T/NK"]


def test_schema_stores_every_attribute():
    for record in schema.RECORDS.values():
        assert sorted(record.fields.values()) == sorted(field.name for field in dataclasses.fields(record.cls))


def test_older_files_pass_through_each_migration_in_turn(monkeypatch):
    version = schema.FORMAT_VERSION
    for module in schema, reference_file:
        monkeypatch.setattr(module, "FORMAT_VERSION", version + 2)
    monkeypatch.setitem(schema.MIGRATIONS, version, lambda tree: tree | {"sizes": np.array([1])})
    monkeypatch.setitem(schema.MIGRATIONS, version + 1, lambda tree: tree | {"sizes": tree["sizes"] + 1})
    assert cpv.read_reference(FORMAT_1 / "oldest.ref.h5").sizes.tolist() == [2]


def test_damaged_and_newer_files(reference, tmp_path):
    path = tmp_path / "a.ref.h5"
    reference.save(path)
    whole = path.read_bytes()
    edited = io.BytesIO(whole)
    with h5py.File(edited, "r+") as file:
        file["arrays/0"][0] += 1
    for content in whole[: len(whole) // 2], b"", b"text", edited.getvalue():
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            cpv.read_reference(path)
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] += 1
    with pytest.raises(ValueError, match="newer cellprev"):
        cpv.read_reference(path)


def test_newer_result_is_refused(query, reference):
    cpv.tl.prevalence(query, sample_key="sample", reference=reference)
    query.uns["prevalence"]["format_version"] += 1
    with pytest.raises(ValueError, match="newer cellprev"):
        cpv.get.prevalence(query)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_failed_write_leaves_the_old_file(reference, tmp_path, monkeypatch, failure):
    def fail(*_, **__):
        raise failure

    (tmp_path / "a.ref.h5").write_text("old")
    monkeypatch.setattr(h5py.Group, "create_dataset", fail)
    with pytest.raises(type(failure)):
        reference.save(tmp_path / "a.ref.h5")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.ref.h5", "old")]
