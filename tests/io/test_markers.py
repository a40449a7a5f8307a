import pandas as pd
import pytest

from cellweave.core.errors import InputError
from cellweave.data.markers import MarkerPanel, match_markers
from cellweave.io.markers import read_markers

VAR = pd.DataFrame(index=["CD3E", "MS4A1", "LYZ", "CAT", "T"])


def match(names, var=VAR, ignore_case=False):
    return match_markers(MarkerPanel(tuple(names)), var, ignore_case=ignore_case)


@pytest.mark.parametrize(
    "text",
    [
        "CD3E\nMS4A1\nLYZ",
        "\ufeffCD3E\r\n\r\n MS4A1 \r\nLYZ\r\n,,\r\n",
        "CD3E, MS4A1;LYZ\n",
        "CD3E MS4A1 LYZ\n",
        "cd3e\nms4a1\nlyz\n",
        "CD3E\nMs4a1\nLYZ\nLYZ\n",
        'Markers for the cat study\n\n"gene"\n"CD3E"\n"MS4A1"\n"LYZ"\n',
        "My panel;\nCell type;Gene symbol\nT;CD3E\n;\nB;MS4A1\nmono;LYZ\n",
        'cell_type,markers\nT,"CD3E,MS4A1"\nCAT,LYZ\n',
        '"cluster"\t"gene"\n"1"\t"T"\t"CD3E"\n"2"\t"T"\t"MS4A1"\n"3"\t"T"\t"LYZ"\n',
        "name,colour,feature\nT,#ff0000,CD3E\n#2,#00ff00,MS4A1\nM,,LYZ\n",
        "T cells: CD3E\nB cells: MS4A1, LYZ\n",
        "# T\nCD3E  # not CAT\nMS4A1\nLYZ\n",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    path = tmp_path / "markers.txt"
    path.write_bytes(text.encode())
    assert match(read_markers(path).names).genes == ["CD3E", "MS4A1", "LYZ"]


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"\n# none\n", "lists no genes"),
        ("CD3E".encode("utf-16"), "UTF-8"),
        (b"A\n" * 600_000, "larger"),
    ],
    ids=["empty", "utf-16", "huge"],
)
def test_an_unusable_file_is_refused(tmp_path, content, cause):
    path = tmp_path / "markers.txt"
    path.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_markers(path)


def test_symbols_and_versioned_ids_both_match():
    var = pd.DataFrame({"symbol": ["CD3E", "LYZ", "X"]}, index=["ENSG01.4", "ENSG02.1", "ENSG03.1"])
    found = match(["CD3E", "ENSG02.9", "ABSENT"], var)
    assert sorted(found.genes) == ["ENSG01.4", "ENSG02.1"]
    assert "'symbol'" in found.note
    assert "'ABSENT'" in found.note


def test_another_species_spelling_is_opt_in():
    with pytest.raises(InputError, match="another letter case"):
        match(["Cd3e", "Lyz", "T"])
    assert match(["Cd3e", "Lyz"], ignore_case=True).genes == ["CD3E", "LYZ"]


def test_a_users_list_that_matches_nothing_stops():
    with pytest.raises(InputError, match="None of the markers"):
        match(["INS", "GCG"])


@pytest.mark.parametrize(
    "rename",
    [str.title, lambda name: f"ENSG{name}", lambda name: name if name < "CD3" else f"x{name}"],
)
def test_a_default_panel_that_does_not_fit_is_set_aside(rename):
    panel = read_markers()
    found = match_markers(panel, pd.DataFrame(index=map(rename, panel.names)), ignore_case=False)
    assert found.genes == []
    assert "without the marker head" in found.note
