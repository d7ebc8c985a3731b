"""The report in a real browser: on a desktop, on a phone and on paper."""

import io
import os
import re
import shutil

import numpy as np
import pytest
from helpers import AWKWARD, OWN, black_box, noisy
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

import cellprev as cpv

CHROMIUM = shutil.which(os.environ.get("CHROMIUM", "chromium")) or shutil.which("google-chrome")
SCRIPTED = ["</script><script>window.ran = 1</script>", "<img src=x onerror='window.ran = 1'>", "');window.ran = 1;//"]
TYPES = [
    *AWKWARD,
    *SCRIPTED,
    "CD4-positive, alpha-beta memory T cell of the lamina propria",
    *(f"G{i}x" for i in range(34)),
]
SAMPLES = [*SCRIPTED, "Patient_0017_bone_marrow_aspirate_day_28_replicate_2", *(f"P{i}s" for i in range(44))]

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Return a simulated result of 48 samples and 45 types, and its page."""
    adata = black_box(noisy(45), np.random.default_rng(0).dirichlet(np.full(45, 2), 48), 6, n_cells=300, types=TYPES)
    adata.obs["sample"] = adata.obs["sample"].cat.rename_categories(SAMPLES)
    adata.obs["group"] = np.where(adata.obs["sample"].cat.codes % 2, SCRIPTED[0], "control")
    cpv.tl.prevalence(adata, **OWN, n_draws=100)
    cpv.tl.compare(adata, group_key="group", among=TYPES[:6])
    path = tmp_path_factory.mktemp("report") / "report.html"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cellprev.report._figures.DRAWN_SAMPLES", 3)  # which spares the time to draw them
        path.write_text(cpv.report.html(adata, lineages={SCRIPTED[1]: TYPES[:9]}, title=SCRIPTED[0]), "utf-8")
    return adata, path


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=CHROMIUM)
        yield launched
        launched.close()


@pytest.fixture
def page(browser, report):
    """Open the report offline. It must ask for nothing, raise no error and run no name."""
    context = browser.new_context(offline=True, viewport={"width": 1200, "height": 800})
    opened = context.new_page()
    faults = []
    opened.on("pageerror", lambda error: faults.append(error))
    opened.on("console", lambda message: faults.append(message.text))
    opened.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
    opened.goto(report[1].as_uri())
    yield opened
    assert opened.evaluate("window.ran") is None
    assert not faults
    context.close()


def printed(page):
    """Return the text of each page of the PDF, without spaces."""
    sheets = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    return ["".join(sheet.extract_text().split()) for sheet in sheets]


def test_paper_has_every_number_and_no_blank_page(page, report):
    sheets = printed(page)
    text = "".join(sheets)
    assert all(sheets)
    for name in SAMPLES:
        assert "".join(name.split()) in text
    for row in cpv.get.prevalence(report[0]).itertuples():
        assert "".join(f"{row.cell_type}{row.estimate:.1%}{row.lower:.1%}to{row.upper:.1%}".split()) in text


@pytest.mark.parametrize("view", ["", "#sample-4"])
def test_nothing_is_wider_than_a_phone(page, view):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(page.url + view)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    # A figure scrolls in its box, and its labels keep their size.
    scales = page.evaluate("[...document.images].filter(i => i.offsetWidth).map(i => i.offsetWidth / i.naturalWidth)")
    assert all(scale > 0.85 for scale in scales)


def test_both_names_stay_in_view(page):
    cell = page.locator("#shares tbody tr").nth(40).locator("td").nth(40)
    cell.scroll_into_view_if_needed()
    box = page.locator(".grid:has(#shares)").bounding_box()
    assert page.locator("#shares thead th").nth(41).bounding_box()["y"] == pytest.approx(box["y"], abs=2)
    assert page.locator("#shares tbody th").nth(40).bounding_box()["x"] == pytest.approx(box["x"], abs=2)


def test_search_and_sorting(page, report):
    page.fill("#find-type", "g33X")
    page.locator("#shares thead th:visible").last.click()
    assert page.locator("#shares .name").first.text_content() == cpv.get.composition(report[0])["G33x"].idxmax()
    page.fill("#find-sample", "<img src")
    assert page.locator("#shares tbody .name:visible").all_text_contents() == [SCRIPTED[1]]
    assert page.locator("#shares thead th:visible").all_text_contents() == ["Sample", "Cells", "G33x"]


def test_a_sample_is_printed_and_saved_alone(page):
    page.locator("#shares").get_by_role("link", name="P30s").click()
    text = "".join(printed(page))
    with page.expect_download() as download:
        page.get_by_role("button", name="Save it as a file").click()
    assert download.value.suggested_filename == "P30s.html"
    for alone in text, download.value.path().read_text("utf-8"):
        assert set(re.findall(r"P\d+s", alone)) == {"P30s"}
        assert "G33x" in alone
