"""The fast first block of SELDnet computes what the three plain layers compute."""

from copy import deepcopy

import pytest
import torch

from seldkit.models.pooled_block import convolve_pool_normalize
from tests.systems import untrained


@pytest.mark.parametrize("frames, bands", [(20, 64), (13, 30), (1, 3)])
def test_pooling_first_gives_the_values_gradients_and_statistics_of_the_plain_layers(frames, bands):
    plain = untrained("seldnet", "--model.width 6").network.convolutions[0][:3].train()
    torch.nn.init.normal_(plain[1].weight)
    assert (plain[1].weight < 0).any() and (plain[1].weight > 0).any()
    fast, inputs = deepcopy(plain), torch.randn(3, 7, frames, bands) + 2
    expected, found = plain(inputs), convolve_pool_normalize(inputs, *fast)
    weights = torch.randn_like(expected)
    for output in (expected, found):
        (output * weights).mean().backward()

    def results(output, layers):
        return output, [parameter.grad for parameter in layers.parameters()], layers.state_dict()

    torch.testing.assert_close(results(found, fast), results(expected, plain), rtol=1e-4, atol=1e-5)
