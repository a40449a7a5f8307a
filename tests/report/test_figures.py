import numpy as np

from cellweave.report.figures import PALETTE, group_styles, maps_by_group, with_names


def looks(groups, known=()):
    points = np.random.default_rng(0).normal(size=(len(groups), 2))
    figure = maps_by_group({"": points}, np.array(groups), "Label", known)
    return {trace.name: (trace.marker.color, trace.marker.symbol) for trace in figure.data}


def test_a_group_looks_the_same_whichever_others_are_shown():
    known = ["", "B", "NK", "T"]
    whole, part = looks(known), looks(["T", "Alien", "unknown"], known)
    assert part["T"] == whole["T"]
    assert len({*whole.values(), *part.values()}) == 6
    assert whole["B"][0] == PALETTE[0]


def test_many_groups_differ_and_numbers_sort_as_numbers():
    styles = group_styles(map(str, range(96)))
    assert list(group_styles(["d10", "d2"]))[:2] == ["d2", "d10"]
    assert list(styles)[:12] == list(map(str, range(12)))
    assert len({tuple(style.values()) for style in styles.values()}) == len(styles)


def test_names_lie_on_their_groups_and_never_on_one_another():
    # The median of the first group falls between its two islands; the last two coincide.
    points = np.array([[0, 0], [10, 0], [5, 10], [5, 10], [np.nan, np.nan]])
    groups = np.array(["split", "split", "x<y", "z", "dropped"])
    figure = with_names(maps_by_group({"Map": points}, groups, "Label"))
    places = {t.text[0]: (*t.x, *t.y) for t in figure.select_traces({"mode": "text"})}
    assert places == {"split": (0, 0), "x&lt;y": (5, 10)}
