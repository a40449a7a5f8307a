import numpy as np

from cellweave.methods.cleanup.sampling import representatives


def test_a_rare_type_is_sampled_whole():
    rng = np.random.default_rng(0)
    types = np.append(rng.integers(1, 6, 40_000), np.zeros(10, int))
    points = 3 * rng.normal(size=(6, 20))[types] + rng.normal(size=(len(types), 20))
    rows = representatives(points, np.arange(5, len(types)), 2000, rng)
    assert len(set(rows)) == 2000 and rows.min() >= 5 and (types[rows] == 0).sum() == 10
    assert np.bincount(types[rows])[1:].min() > 250
