from copy import deepcopy
from itertools import repeat

import numpy as np
import pytest
import torch
from torch import nn

from cellweave.core.errors import DivergenceError, InputError
from cellweave.training.device import choose_device
from cellweave.training.loop import Data, fit
from cellweave.training.optimiser import Adam, Group
from cellweave.training.schedule import Schedule

TRAINING, HELD_OUT = np.array([0]), np.array([1])


def schedule(**changes):
    values = {"steps": 200, "steps_per_epoch": 10, "check_every": 5, "settled_at": 0}
    return Schedule(**values | {"patience": 3, "decay": "cosine"} | changes)


def descend(module, plan, extra=lambda step: 0.0, held_out=(HELD_OUT,)):
    """Training pulls the weight from 0 to 2; the held-out cell is best served by 1."""
    nn.init.zeros_(module.weight)

    def objective(cells, step):
        terms = {"error": (module.weight.sum() - (2 - cells[0])) ** 2}
        terms["extra"] = torch.tensor(extra(step))
        return terms | {"loss": sum(terms.values())}

    optimiser = Adam([Group([module.weight], 0.03, 0)], clip=10, decoupled=True, beta2=0.99)
    data = Data(repeat(TRAINING), np.random.default_rng(0), list(held_out), ())
    return fit(module, optimiser, objective, data, plan)


def test_stops_early_and_keeps_the_best_weights():
    module = nn.Linear(1, 1)
    outcome = descend(module, schedule())
    assert module.weight.item() == pytest.approx(1, abs=0.08)
    assert outcome.steps == outcome.best_step + 3 * 5 < 200
    assert not module.training


@pytest.mark.parametrize(
    "plan, held_out", [(schedule(), []), (schedule(settled_at=200), [HELD_OUT])]
)
def test_uses_the_whole_budget_while_there_is_no_loss_to_compare(plan, held_out):
    module = nn.Linear(1, 1)
    assert descend(module, plan, held_out=held_out).best_step == 200
    assert module.weight.item() > 1.8


def test_divergence_names_the_epoch_and_term_and_restores_good_weights():
    module = nn.Linear(1, 1)
    with pytest.raises(DivergenceError, match=r"epoch 3 \(step 23\): the extra term became nan"):
        descend(module, schedule(), extra=lambda step: np.nan if step >= 22 else 0.0)
    assert 0.2 < module.weight.item() < 0.6


def test_the_published_rate_halves_every_seven_epochs():
    plan = schedule(decay="halving")
    assert [plan.rate_factor(step) for step in (0, 69, 70, 140)] == [1, 1, 0.5, 0.25]


@pytest.mark.parametrize("decoupled", [True, False])
def test_adam_with_clipping_matches_torch(decoupled):
    torch.manual_seed(0)
    ours, x = nn.Linear(3, 2), torch.randn(8, 3)
    theirs = deepcopy(ours)
    group = Group(list(ours.parameters()), 0.1, 0.2)
    optimiser = Adam([group], clip=0.5, decoupled=decoupled, beta2=0.99)
    kind = torch.optim.AdamW if decoupled else torch.optim.Adam
    reference = kind(theirs.parameters(), 0.05, betas=(0.9, 0.99), weight_decay=0.2)
    for scale in (1, 100, 0.01):
        for module in (ours, theirs):
            (scale * module(x).square().sum()).backward()
        optimiser.step(0.5)
        nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_an_absent_device_is_refused_by_name():
    with pytest.raises(InputError, match=r"no device 'cuda:99'.*cpu"):
        choose_device("cuda:99")
