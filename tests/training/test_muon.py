"""The Muon optimizer, compared with the SVD and with the optimizers of torch."""

import copy

import pytest
import torch
from torch import nn

from seldkit.training.muon import Muon, orthogonalize


@pytest.mark.parametrize("shape", [(16, 40), (40, 16), (16, 100), (100, 16)])
def test_singular_values_come_near_one_and_their_vectors_stay(shape):
    matrix = 7 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    torch.testing.assert_close(left.T @ orthogonalize(matrix[None])[0] @ right.T, torch.eye(16), rtol=0.35, atol=1e-4)


@pytest.mark.parametrize("rank", [1, 5, 32])
def test_a_wide_matrix_of_any_rank_gets_the_polynomial_of_its_singular_values(rank):
    torch.manual_seed(0)
    matrices = (torch.randn(2, 32, rank) * torch.logspace(0, -4, rank)) @ torch.randn(2, rank, 300)
    left, values, right = torch.linalg.svd(matrices.double(), full_matrices=False)
    values = values / values.norm(dim=1, keepdim=True)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    expected = left * values[:, None] @ right
    assert (orthogonalize(matrices) - expected).norm() < 0.005 * expected.norm()


def test_steps_are_those_of_torchs_muon_for_a_matrix_and_of_adamw_for_its_bias():
    torch.manual_seed(0)
    ours = nn.Linear(48, 16)
    theirs, before, optimizer = copy.deepcopy(ours), ours.weight.detach().clone(), Muon(ours, 0.1)
    peers = [
        torch.optim.Muon([theirs.weight], 1e-3, 0.1, 0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([theirs.bias], weight_decay=0.1),
    ]
    for _ in range(3):
        for own, other in zip(ours.parameters(), theirs.parameters()):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.clone()
        for each in (optimizer, *peers):
            each.step()
    torch.testing.assert_close(ours.bias, theirs.bias)
    assert (ours.weight - theirs.weight).norm() < 0.03 * (ours.weight - before).norm()  # theirs rounds to bfloat16
