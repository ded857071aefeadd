"""A faster way to train SELDnet's first convolution, batch normalization and max pooling on a CPU.

You do not need this file to understand SELDnet: it gives the same values and gradients as the three plain layers.
The plain layers are slow because they store and read the large map between the convolution and the pooling. Three facts
let us avoid storing that map:

1. Batch normalization is monotonic in each channel, so the pooling can come before it.
2. A convolution is a matrix product with the 3 x 3 patches of its input. So the mean and the variance of its output
   follow from the mean and the covariance of the patches.
3. The gradient of max pooling passes only through the patches that gave a maximum.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def convolve_pool_normalize(inputs: Tensor, convolution: nn.Conv2d, norm: nn.BatchNorm2d, pool: nn.MaxPool2d) -> Tensor:
    """Return `pool(norm(convolution(inputs)))` as in training mode, and update the running statistics of `norm`.

    The inputs are (batch, plane, frame, band), and get no gradient. The convolution must be 3 x 3, with a padding of 1
    and a bias. The result is (batch, channel, pooled frame, pooled band).
    """
    assert convolution.bias is not None
    # The weight is (channel, 1 + 9 * plane). Its first column is the bias, as every patch starts with a 1.
    weight = torch.cat([convolution.bias[:, None], convolution.weight.permute(0, 2, 3, 1).flatten(1)], dim=1)
    # Where the normalization has a negative scale, the minimum becomes the maximum. So those channels are negated
    # before the max pooling, and negated again after it.
    sign = torch.where(norm.weight < 0, -1.0, 1.0)
    pooled, patch_mean, patch_covariance = _ConvolveAndPool.apply(inputs, weight * sign[:, None], pool.kernel_size)

    mean = weight @ patch_mean
    variance = (weight @ patch_covariance * weight).sum(1).clamp_min(0)
    _update_running_statistics(norm, mean, variance, count=inputs[:, 0].numel())
    scale = norm.weight * (variance + norm.eps).rsqrt()
    return torch.addcmul(norm.bias - mean * scale, pooled, scale * sign).permute(0, 3, 1, 2)


class _ConvolveAndPool(torch.autograd.Function):
    """This function convolves and pools one crop at a time, so that the crop's large map stays in the CPU's cache."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, window: tuple[int, int]) -> tuple[Tensor, ...]:
        """Convolve inputs (batch, plane, frame, band) with a weight (channel, patch size), and pool over `window`.

        Returns:
            The pooled maps (batch, pooled frame, pooled band, channel).
            The mean of the patches (patch size,).
            The covariance of the patches (patch size, patch size).
        """
        batch, planes, frames, bands = inputs.shape
        # torch's convolution is faster than a matrix product with the patches, above all on AMD's processors.
        bias = weight[:, 0].contiguous()
        kernel = weight[:, 1:].contiguous().unflatten(1, (3, 3, planes)).permute(0, 3, 1, 2)
        pooled = inputs.new_empty(batch, math.ceil(frames / window[0]), math.ceil(bands / window[1]), len(weight))
        # For each crop, these are the indices of the patches that gave the maxima (channel, pooled cell).
        winners = torch.empty_like(pooled.flatten(1, 2).mT, dtype=torch.int32, memory_format=torch.contiguous_format)
        for index, crop in enumerate(inputs.split(1)):
            full_map = F.conv2d(crop, kernel, bias, padding=1)
            maxima, indices = F.max_pool2d(full_map, window, ceil_mode=True, return_indices=True)
            pooled[index] = maxima[0].permute(1, 2, 0)
            winners[index] = indices[0].flatten(1)

        products = _sum_of_products(inputs) / (batch * frames * bands)
        mean = products[0]  # every patch starts with a 1, so the first row of the mean products is the mean patch
        covariance = products - mean.outer(mean)
        statistics = mean.to(weight), covariance.to(weight)
        context.save_for_backward(inputs, winners)
        context.mark_non_differentiable(*statistics)
        return pooled, *statistics

    @staticmethod
    def backward(context: Any, gradients: Tensor, *_: Tensor) -> tuple[None, Tensor, None]:
        """Return the gradient of the weight (channel, patch size).

        `gradients` are those of the pooled maps (batch, pooled frame, pooled band, channel).
        """
        inputs, all_winners = context.saved_tensors
        by_channel = gradients.flatten(1, 2).mT  # (batch, channel, pooled cell)
        per_crop = []
        for patches, winners, gradient in zip(_patches(inputs), all_winners, by_channel):
            # For each channel, `embedding_bag` sums the patches that gave a maximum, each multiplied by its gradient.
            per_crop.append(F.embedding_bag(winners, patches, mode="sum", per_sample_weights=gradient.contiguous()))
        return None, torch.stack(per_crop).sum(0), None


def _patches(inputs: Tensor) -> Iterator[Tensor]:
    """Yield the patches (frame * band, 1 + 9 * plane) of each crop in the inputs (batch, plane, frame, band).

    A patch is a 1, for the bias, followed by three rows: for the frame before, the frame itself and the frame after.
    A row holds the planes of three bands. All crops use the same buffer, so each result overwrites the one before.
    """
    _, planes, frames, bands = inputs.shape
    row_size = 3 * planes
    padded = inputs.new_zeros(frames + 2, bands + 2, planes)
    rows = padded.flatten(1).unfold(1, row_size, planes)  # a view (frame + 2, band, row size) of `padded`
    patches = inputs.new_ones(frames, bands, 1 + 3 * row_size)
    for crop in inputs:
        padded[1:-1, 1:-1] = crop.permute(1, 2, 0)
        for shift, patch_rows in enumerate(patches[..., 1:].split(row_size, -1)):
            patch_rows.copy_(rows[shift : shift + frames])
        yield patches.flatten(0, 1)


def _sum_of_products(inputs: Tensor) -> Tensor:
    """Return the sum of the outer products (patch size, patch size) of all patches of (batch, plane, frame, band).

    Only a third of the matrix is computed directly. The last two rows of a patch are the first two rows of the patch in
    the next frame. So the sums of their products are the same, except for the first frame and the last frame.
    """
    _, planes, _, bands = inputs.shape
    row_size = 3 * planes
    first_rows = slice(1, 1 + 2 * row_size)
    last_rows = slice(1 + row_size, None)
    products = torch.zeros(1 + 3 * row_size, 1 + 3 * row_size, dtype=torch.float64)
    edge_difference = torch.zeros_like(products[last_rows, last_rows])
    for patches in _patches(inputs):
        products[: 1 + row_size] += patches[:, : 1 + row_size].T @ patches
        start = patches[:bands, first_rows]
        end = patches[-bands:, last_rows]
        edge_difference += end.T @ end - start.T @ start
    for _ in range(2):  # each round completes one more row of the patch, on and above the diagonal
        products[last_rows, last_rows] = products[first_rows, first_rows] + edge_difference
    return products.triu() + products.triu(1).T


@torch.no_grad()
def _update_running_statistics(norm: Any, mean: Tensor, variance: Tensor, count: int) -> None:
    """Update `norm` as `nn.BatchNorm2d` does, with the mean and the variance (channel,) of `count` values."""
    norm.running_mean.lerp_(mean, norm.momentum)
    norm.running_var.lerp_(variance * count / (count - 1), norm.momentum)
    norm.num_batches_tracked += 1
