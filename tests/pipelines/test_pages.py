"""Every pipeline's report, and the index, in a real browser."""

import os
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from cellweave.methods.splicing.simulation import simulate_splicing
from cellweave.methods.velocity.simulation import simulate_velocity

pytestmark = pytest.mark.slow

QUIET = "--disable-background-networking --disable-component-update --disable-sync --no-first-run"
PAGE_HEIGHT = (481 - 2 * 12) * 96 / 25.4  # what the page's own paper holds, in pixels
# A figure counts as drawn if each of its panels shows some mark.
UNDRAWN = """figures => figures.filter(figure => {
    const panels = [...figure.querySelectorAll('.cartesianlayer > .subplot')];
    const marks = '.point, .js-line, .box, image';
    return !panels.length || panels.filter(panel => !panel.querySelector(marks)).length
        > (figure.textContent.includes('Dropped cells') ? 1 : 0);
}).map(figure => figure.textContent)"""


@pytest.fixture
def page():
    """A tab that fails the test on a console error, or a request for anything but a local file."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed.")
    faults = []

    def note_request(request):
        if not request.url.startswith(("file:", "blob:", "data:")):
            faults.append(request.url)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET.split())
        tab = browser.new_page(offline=True, viewport={"width": 1250, "height": 900})
        tab.on("request", note_request)
        tab.on("pageerror", faults.append)
        tab.on("console", lambda said: said.type == "error" and faults.append(said.text))
        yield tab
        browser.close()
    assert faults == []


def check_folder(page, folder, pipelines):
    """Follow each link of the index, as a reader would."""
    for number, pipeline in enumerate(pipelines):
        page.goto((folder / "index.html").as_uri())
        assert page.locator("a.verdict > span").all_inner_texts() == pipelines
        link = page.locator("a.verdict").nth(number)
        headline = link.locator("strong").inner_text()
        link.click()
        page.wait_for_url(f"**/{pipeline}/report.html")
        assert page.locator(".verdict strong").inner_text() == headline
        assert page.locator(".verdict").bounding_box()["y"] < 200
        figures = page.locator(".plotly-graph-div")
        assert figures.count() and figures.evaluate_all(UNDRAWN) == [], pipeline
        check_svg(page, figures.first)
        check_pdf(page)


def check_svg(page, figure):
    figure.hover()
    with page.expect_download() as download:
        figure.locator(".modebar-btn").first.click()
    assert download.value.suggested_filename.endswith(".svg")
    picture = ElementTree.parse(download.value.path())
    assert {"point", "box", "heatmap-label"} & {part.get("class") for part in picture.iter()}


def check_pdf(page):
    """No pages are blank or missing, to judge by their number, and nothing is wider than one."""
    filled = page.evaluate("document.body.scrollHeight") / PAGE_HEIGHT
    pages = len(re.findall(rb"/Type\s*/Page\b", page.pdf(prefer_css_page_size=True)))
    assert filled <= pages <= 1.5 * filled + 1
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_reports_on_counts(page, run, output, tmp_path):
    run(pipeline=None)
    run(pipeline="supervised")
    check_folder(page, output, ["preprocess", "hvae", "cleanup", "supervised"])
    predicting = ["hvae_predict", "supervised_predict"]
    params = f"reference={output},output={tmp_path / 'new'}"
    run(params, "--pipelines", ",".join(predicting), pipeline=None)
    check_folder(page, tmp_path / "new", predicting)


def islands():
    """Cells on a map that is empty but for two far corners."""
    cells = simulate_velocity(300, 50)
    time = cells.obs["true_time"].to_numpy()
    points = np.column_stack([time / time.max(), np.random.default_rng(0).random(300)])
    cells.obsm["X_umap"] = points + 3 * (time > np.median(time))[:, None]
    return cells


@pytest.mark.parametrize(
    "pipeline, simulate",
    [("velocity", islands), ("splice_vae", lambda: simulate_splicing(120, 40, effect=2.5))],
)
def test_the_reports_of_a_model_and_its_new_cells(
    page, run, source, output, tmp_path, pipeline, simulate
):
    simulate().write_h5ad(source)
    run(f"{pipeline}.max_steps=30", pipeline=pipeline)
    check_folder(page, output, [pipeline])
    run(f"reference={output},output={tmp_path / 'new'}", pipeline=f"{pipeline}_predict")
    check_folder(page, tmp_path / "new", [f"{pipeline}_predict"])
