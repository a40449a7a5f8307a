"""Every pipeline's report, and the index, in a real browser."""

import os
import re
import shutil
from xml.etree import ElementTree

import anndata as ad
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from cellweave.methods.compare.simulation import simulate_study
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


MARKUP = "<img src=x onerror=alert(1)></script>"


def test_the_explorer_colours_names_and_saves(page, run, small, source, output, tmp_path):
    small.obs["<b>"] = MARKUP + small.obs["batch"].astype(str)
    small.write_h5ad(source)
    run(pipeline=None)
    page.goto((output / "index.html").as_uri())
    page.get_by_text("explore.html").click()
    page.select_option("#column", "<b>")
    expect(page.locator(".legendtext").first).to_contain_text("<img src=x")
    page.fill("#gene", small.var_names[0].lower())
    expect(page.locator(".cbtitle")).to_contain_text(small.var_names[0])
    cells, levels = page.evaluate("[map.data[0].customdata, map.data[0].marker.color]")
    counts = small.X[cells].toarray()
    np.testing.assert_allclose(levels, np.log1p(1e4 * counts[:, 0] / counts.sum(1)), atol=0.041)

    obs = ad.read_h5ad(output / "cells.h5ad").obs
    cell = int(np.flatnonzero(obs["clusters"] == "1")[0])
    place = """cell => {
        const {xaxis, yaxis} = map._fullLayout, box = map.getBoundingClientRect();
        return [box.x + xaxis._offset + xaxis.l2p(data.x[cell]),
                box.y + yaxis._offset + yaxis.l2p(data.y[cell])];
    }"""
    page.mouse.move(*page.evaluate(place, cell))
    page.wait_for_selector(".hovertext")
    page.mouse.click(*page.evaluate(place, cell))
    expect(page.locator("#cluster")).to_have_value("1")
    assert page.locator("#markers tr").count() > 1 and page.locator("#samples tr").count() == 3
    page.fill("#name", name := f'="é", {MARKUP}')
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(table := tmp_path / "names.csv")
    assert "'=" in table.read_text()
    run(f"cluster_names={table}", pipeline="rename", quick=False)
    assert ad.read_h5ad(output / "cells.h5ad").obs["cluster_name"].iloc[cell] == name
    page.reload()
    expect(page.locator(".legend")).to_contain_text('="é", <img')


def test_a_report_bears_long_labels_narrow_windows_and_frames(page, run, small, source, output):
    small.obs["label"] = [f"{'a very long label ' * 6}{n % 28}" for n in range(240)]
    small.write_h5ad(source)
    run("hvae.latent_dim=7")
    page.goto((report := output / "hvae" / "report.html").as_uri())
    assert "hvae.latent_dim7" in page.locator(".links").text_content()
    for link in page.locator(".links a").all():
        assert (report.parent / link.get_attribute("href")).exists()
    figure = page.locator(".plotly-graph-div").nth(1)
    assert figure.locator(".nsewdrag").first.bounding_box()["width"] > 350
    shown = figure.locator(".textpoint").count()
    name = figure.locator(".textpoint").first.text_content()
    figure.evaluate(
        "(f, n) => Plotly.restyle(f, {visible: 'legendonly'}, f.data.flatMap("
        "(t, i) => t.legendgroup === f.data.find(u => u.name === n).legendgroup ? [i] : []))",
        name,
    )
    assert figure.locator(".textpoint").count() < shown
    figure.hover()
    with page.expect_download() as download:
        figure.locator(".modebar-btn").first.click()
    picture = ElementTree.parse(download.value.path())
    assert [part.get("class") for part in picture.iter()].count("legendtext") == 28
    assert float(picture.getroot().get("height")) > 28 * 20

    page.set_viewport_size({"width": 380, "height": 700})
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.set_viewport_size({"width": 1250, "height": 900})
    frame = '<iframe sandbox="allow-scripts" src="report.html" width="1200" height="850"></iframe>'
    report.with_name("framed.html").write_text(frame)
    page.goto(report.with_name("framed.html").as_uri())
    page.frame_locator("iframe").locator(".modebar-btn").first.dispatch_event("click")
    expect(page.frame_locator("iframe").locator("dialog img")).to_be_visible()


def test_the_report_of_a_comparison(page, run, source, output):
    simulate_study(3, 100, 60).write_h5ad(source)
    run("condition_key=condition,compare.covariates=donor", pipeline="compare")
    check_folder(page, output, ["compare"])
