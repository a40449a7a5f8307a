import pytest
import torch

from cellweave.nn.layers import ByteDropout, Linear


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropout, x = ByteDropout(0.25), torch.ones(401, 499)
    dropped = dropout(x)
    assert (dropped == 0).float().mean().item() == pytest.approx(0.25, abs=0.005)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)
    assert torch.equal(dropout.eval()(x), x)


def test_a_wide_layer_is_close_while_training_and_exact_afterwards():
    torch.manual_seed(0)
    layer, x = Linear(2000, 128), torch.randn(16, 2000)
    exact = torch.nn.functional.linear(x, layer.weight, layer.bias)
    torch.testing.assert_close(layer(x), exact, atol=0.02, rtol=0)
    assert torch.equal(layer.eval()(x), exact)
