import pytest

from cellweave import InputError
from cellweave.io.tables.names import read_cluster_names, read_type_markers


@pytest.fixture
def file(tmp_path):
    def written(text):
        (path := tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return path

    return written


@pytest.mark.parametrize(
    "text",
    [
        "cluster,name\n0,T\n10,=B\n3,\n",
        "\ufeffMy names;\r\n\r\nCluster;Cell type\r\n0,0;T\r\n10;'=B\r\n;\r\n",
        "note\tName\tcluster\n\tT\tcluster 0\nsure\t=B\t10.0\n",
    ],
)
def test_names_are_read_as_people_save_them(file, text):
    assert read_cluster_names(file(text)) == ({"0": "T", "10": "=B"}, None)


def test_a_blank_type_is_the_one_above_and_a_field_may_list_genes(file):
    table = read_type_markers(file('Cell type,Markers\nT,"CD3D, CD2"\n,LCK\nB,CD79A\n'))
    assert table.values.tolist() == [["T", "CD3D"], ["T", "CD2"], ["T", "LCK"], ["B", "CD79A"]]


@pytest.mark.parametrize(
    "text, message",
    [("0,T\n1,B\n", "needs the headings"), ("cluster,name\n0,T\n0,B\n", "cluster 0 two names")],
)
def test_an_ambiguous_table_is_refused(file, text, message):
    with pytest.raises(InputError, match=message):
        read_cluster_names(file(text))
