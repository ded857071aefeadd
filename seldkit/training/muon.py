"""The Muon optimizer, which SteerNet uses. Unlike torch's own, it takes all parameters of a network."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_MUON_MOMENTUM = 0.9
_MUON_MIN_WIDTH = 16  # a matrix with a shorter side is left to AdamW; chosen by hand
# These are the values of Jordan et al. (2024). Five rounds of the polynomial bring singular values near 1.
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_ROUNDS = 5
_WIDE = 4  # a matrix with this many times more columns than rows is orthogonalized through its Gram matrix


class Muon(torch.optim.AdamW):
    """The Muon optimizer (Jordan et al. 2024), which orthogonalizes the momentum of each weight matrix.

    Biases, gains, narrow matrices, and layers with `uses_adamw = True` are updated by AdamW. Muon's steps are scaled to
    the size of AdamW's, so that one learning rate serves both. `groups` are parameter groups, as in any optimizer.
    """

    def __init__(self, network: nn.Module, weight_decay: float, groups: Iterable[dict[str, Any]] | None = None) -> None:
        super().__init__(groups or network.parameters(), weight_decay=weight_decay, fused=True)
        self._matrices = {
            weight
            for name, weight in network.named_parameters()
            if "weight" in name and weight.ndim > 1 and min(weight.flatten(1).shape) >= _MUON_MIN_WIDTH
        }
        for layer in network.modules():
            if getattr(layer, "uses_adamw", False):
                self._matrices -= set(layer.parameters())

    def step(self, closure: Any = None) -> Any:
        """Update the matrices by Muon, and then all other parameters by AdamW."""
        with torch.enable_grad():  # Lightning computes the gradients in the closure
            loss = closure() if closure else None
        for group in self.param_groups:
            self._update_matrices(group)
        super().step()
        return loss

    @torch.no_grad()
    def _update_matrices(self, group: dict[str, Any]) -> None:
        """Update the matrices of one parameter group. They are small, so each call of torch takes several at once."""
        weights = [weight for weight in group["params"] if weight in self._matrices and weight.grad is not None]
        if not weights:
            return
        for weight in weights:
            if not self.state[weight]:  # AdamW expects a count of steps in every state that it loads
                self.state[weight].update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        gradients = [weight.grad for weight in weights]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MUON_MOMENTUM)
        nesterov = torch._foreach_lerp(gradients, momenta, _MUON_MOMENTUM)
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])

        by_shape = defaultdict(list)
        for weight, direction in zip(weights, nesterov):
            by_shape[weight.shape].append((weight, direction))
            weight.grad = None  # so that AdamW skips this weight
        for shape, pairs in by_shape.items():
            same_shape, directions = zip(*pairs)
            updates = orthogonalize(torch.stack(directions).flatten(2))
            # This gives the update a root mean square of about 0.2, as "match_rms_adamw" does in torch.optim.Muon.
            scale = 0.2 * max(updates.shape[1:]) ** 0.5
            torch._foreach_sub_(same_shape, updates.unflatten(2, shape[1:]).unbind(), alpha=group["lr"] * scale)


def orthogonalize(matrices: Tensor) -> Tensor:
    """Return matrices (count, row, column) with the same shape and singular vectors, and with singular values near 1.

    This is the Newton-Schulz iteration X <- P X, with P = a + b G + c G G. The Gram matrix G is X times its transpose.
    """
    count, rows, columns = matrices.shape
    if rows > columns:  # G is smaller for the transpose
        return orthogonalize(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    # The iteration needs singular values of at most 1.
    matrices = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-7)
    if columns < _WIDE * rows or not matrices.is_cpu:
        for _ in range(_NEWTON_SCHULZ_ROUNDS):
            gram = matrices.bmm(matrices.mT)
            matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), matrices, beta=a)
        return matrices

    # The next G is P G P. So the rounds need only small square matrices, and their product is applied to X at the end.
    # This form amplifies rounding errors, and so does not suit the TF32 products of a GPU.
    gram = matrices.bmm(matrices.mT)
    product = identity = torch.eye(rows).expand(count, -1, -1)
    for _ in range(_NEWTON_SCHULZ_ROUNDS):
        polynomial = gram.baddbmm(gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        product = polynomial.bmm(product)
        gram = polynomial.bmm(gram).bmm(polynomial)
    return product.bmm(matrices)
