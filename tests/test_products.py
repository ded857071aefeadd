"""The faster matrix products and transpositions give torch's own values, and leave no setting changed."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from seldkit.compute.products import fast_products
from seldkit.features.filters import transposed


@pytest.mark.parametrize("shapes", [((3600, 80), (80, 80)), ((3, 1200, 240), (3, 240, 80)), ((1024, 1024),) * 2])
def test_products_keep_the_precision_of_float32(shapes):
    generator = torch.Generator().manual_seed(0)
    first, second = (torch.rand(shape, generator=generator) for shape in shapes)
    with fast_products():
        product = first @ second
    # Rounding the factors to bfloat16 gives errors of more than 1e-4.
    torch.testing.assert_close(product.double(), first.double() @ second.double(), rtol=1e-5, atol=0)


def test_the_setting_is_restored_after_errors_and_overlapping_threads():
    before = torch.get_float32_matmul_precision()

    def multiply(size):
        with fast_products():
            return (torch.ones(size, size) @ torch.ones(size, size))[0, 0].item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(multiply, range(100, 200))) == list(range(100, 200))
    with pytest.raises(KeyError), fast_products():
        raise KeyError
    assert torch.get_float32_matmul_precision() == before


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 7), (2, 7, 1), (1, 1000, 2), (4, 125, 1026), (3, 17, 33)])
def test_transposing_equals_that_of_torch_for_any_memory_layout(shape):
    values = torch.randn(shape)
    for matrices in (values, values.mT, values[:, ::2], values[..., ::2], values.transpose(0, 1), values.double()):
        result = transposed(matrices)
        assert torch.equal(result, matrices.mT)
        assert result.shape[2] == 1 or result.stride(2) == 1
