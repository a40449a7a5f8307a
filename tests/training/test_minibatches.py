from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellweave.training.minibatches import (
    domain_aware,
    hold_out,
    shuffled,
    stratified,
    stratified_sample,
)


@given(st.integers(1, 600), st.integers(4, 200))
def test_an_epoch_holds_each_cell_once_in_even_parts(n_cells, size):
    minibatches = shuffled(np.arange(n_cells), size, np.random.default_rng(0))
    epoch = list(islice(minibatches, -(-n_cells // size)))
    assert sorted(np.concatenate(epoch)) == list(range(n_cells))
    assert max(map(len, epoch)) <= min(size, min(map(len, epoch)) + 1)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=60), st.floats(0, 0.5))
def test_holding_out_leaves_every_group_a_training_cell(groups, fraction):
    groups = np.array(groups)
    training, held = hold_out(groups, fraction, np.random.default_rng(0))
    assert sorted([*training, *held]) == list(range(len(groups)))
    assert set(groups[training]) == set(groups)


def test_each_domain_anchors_its_share_of_minibatches():
    domains = np.repeat([0, 1, 2], [1100, 600, 200])
    minibatches = domain_aware(np.arange(1900), domains, 255, np.random.default_rng(0))
    tallies = np.array(
        [np.bincount(domains[cells], minlength=3) for cells in islice(minibatches, 7)]
    )
    assert (tallies.max(1) == 178).all()
    assert (tallies.sum(1) == 255).all()
    assert np.bincount(tallies.argmax(1)).tolist() == [4, 2, 1]


@pytest.mark.parametrize("balance, expected", [(0, [900, 90, 10]), (1, [333, 333, 333])])
def test_stratified_minibatches_fill_quotas_and_reach_every_cell(balance, expected):
    classes = np.repeat([0, 1, 2], [900, 90, 10])
    minibatches = stratified(classes, 100, balance, np.random.default_rng(0))
    epochs = [np.concatenate([next(minibatches) for _ in range(10)]) for _ in range(3)]
    assert np.bincount(classes[epochs[0]]).tolist() == expected
    assert len(np.unique(np.concatenate(epochs))) == 1000


def test_a_stratified_sample_misses_no_class():
    classes = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [900, 9, 1]))
    sample = stratified_sample(classes, 0.1, 2, np.random.default_rng(0))
    assert np.bincount(classes[np.unique(sample)]).tolist() == [90, 2, 1]
