import re

import pytest

from cellweave.report.page import render_page
from cellweave.report.reading import verdict_of
from cellweave.report.verdict import Verdict
from cellweave.shell import index
from cellweave.shell.output_folder import locked, staged_results
from cellweave.shell.provenance import Provenance

MARKUP = "<img src=x> & 'more'"


def publish(output, names, headline="Fine.", source="a"):
    planned = {
        name: Provenance(input=source, input_sha256=source, fingerprints={name: "1"})
        for name in names
    }
    with locked(output), staged_results(output, planned, overwrite=True) as staging:
        for name in names:
            page = render_page(name, source, Verdict("care", headline, f"Of\n{name}."), [])
            (staging / name).mkdir(parents=True)
            (staging / name / "report.html").write_text(page, encoding="utf-8")


def listed(output):
    page = (output / "index.html").read_text(encoding="utf-8")
    return page, re.findall(r'href="([^"]+)/report.html"', page)


def test_reports_are_listed_in_pipeline_order_with_their_verdicts(tmp_path):
    names = ["preprocess", "hvae", "cleanup", "supervised", "cleanup_supervised", "hvae_predict"]
    publish(tmp_path, names[3:], "Earlier.")
    publish(tmp_path, names[:3], "Later.")
    page, links = listed(tmp_path)
    assert links == names
    assert re.findall("<strong>(.*)</strong>", page) == ["Later."] * 3 + ["Earlier."] * 3
    assert page.count('class="verdict care"') == 6


def test_a_stored_report_keeps_its_middle_grade():
    page = '<div class="verdict mixed">\n<strong>So so.</strong>\n<p>Look.</p>'
    assert verdict_of(page) == Verdict("care", "So so.", "Look.")


def test_results_that_move_or_go_are_followed(tmp_path):
    publish(tmp_path, ["preprocess", "hvae"])
    publish(tmp_path, ["preprocess"], source="b")
    _, links = listed(tmp_path)
    assert [link.split("-")[0] for link in links] == [
        *("preprocess", "outdated/hvae", "outdated/preprocess")
    ]
    assert all((tmp_path / link / "report.html").exists() for link in links)
    (tmp_path / "preprocess" / "report.html").unlink()
    with locked(tmp_path):
        assert not (tmp_path / "index.html").exists()


def test_text_stays_text(tmp_path):
    publish(tmp_path, ["cleanup_<i>#1"], MARKUP, source=MARKUP)
    page, links = listed(tmp_path)
    assert links == ["cleanup_%3Ci%3E%231"]
    assert page.count("&lt;img src=x&gt; &amp; &#39;more&#39;") == 2
    assert "<i" not in page


def test_the_users_own_index_is_kept(tmp_path):
    (tmp_path / "index.html").write_bytes(b"mine \xff")
    publish(tmp_path, ["hvae"])
    assert (tmp_path / "index.html").read_bytes() == b"mine \xff"
    assert index.own_index(tmp_path) is None


@pytest.mark.parametrize("fault", [OSError("The disk is full"), ValueError("A bug")])
def test_a_fault_costs_only_the_index(tmp_path, monkeypatch, caplog, fault):
    def failing(path):
        raise fault

    publish(tmp_path, ["hvae"])
    monkeypatch.setattr(index, "replacing", failing)
    publish(tmp_path, ["hvae"], "Newer.")
    assert "Newer." in (tmp_path / "hvae" / "report.html").read_text(encoding="utf-8")
    assert not (tmp_path / "index.html").exists()
    assert f"could not be written: {fault}" in caplog.text
