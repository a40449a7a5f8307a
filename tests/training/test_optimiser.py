import pytest
import torch

from cellweave.training.optimiser import orthogonalised


@pytest.mark.parametrize("shape", [(8, 50), (50, 8)])
def test_muon_evens_the_singular_values_and_keeps_the_vectors(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    result = orthogonalised(left * torch.logspace(0, -1.5, 8) @ right)
    torch.testing.assert_close(
        left.T @ result @ right.T / (0.2 * 50**0.5), torch.eye(8), rtol=0.35, atol=1e-3
    )
