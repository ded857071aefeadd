"""Complex tensors for tracing. ONNX has no complex arithmetic, and torch's exporter translates only a part of it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

# These methods of a tensor do the same to the real part and to the imaginary part.
_LINEAR_METHODS = ("diagonal", "flatten", "narrow", "sum", "transpose")


class ComplexPair:
    """A complex tensor that is kept as two real tensors. While a model is traced, `torch.complex` returns this.

    For an operation that is not written here, it becomes a complex tensor of torch.
    """

    def __init__(self, real: Tensor, imag: Tensor) -> None:
        self.real = real
        self.imag = imag

    def _map(self, function: Callable[[Tensor], Tensor]) -> "ComplexPair":
        return ComplexPair(function(self.real), function(self.imag))

    def _as_tensor(self) -> Tensor:
        return torch.view_as_complex(torch.stack([self.real, self.imag], -1))

    def __getattr__(self, name: str) -> Any:
        if name in _LINEAR_METHODS:
            return lambda *args, **kwargs: self._map(lambda part: getattr(part, name)(*args, **kwargs))
        return getattr(self._as_tensor(), name)

    @classmethod
    def __torch_function__(cls, function: Callable, types: Any, args: Sequence = (), kwargs: Any = None) -> Any:
        def as_tensors(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(as_tensors, value))
            return value._as_tensor() if isinstance(value, cls) else value

        return function(*as_tensors(args), **(kwargs or {}))

    def __len__(self) -> int:
        return self.real.shape[0]

    def __getitem__(self, index: Any) -> "ComplexPair":
        return self._map(lambda part: part[index])

    def __add__(self, other: Any) -> "ComplexPair":
        return ComplexPair(self.real + other.real, self.imag + other.imag if _is_complex(other) else self.imag)

    def __sub__(self, other: Any) -> "ComplexPair":
        return ComplexPair(self.real - other.real, self.imag - other.imag if _is_complex(other) else self.imag)

    def __mul__(self, other: Any) -> "ComplexPair":
        if not _is_complex(other):
            return self._map(lambda part: part * other)
        real = self.real * other.real - self.imag * other.imag
        return ComplexPair(real, self.real * other.imag + self.imag * other.real)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> "ComplexPair":
        if not _is_complex(other):
            return self._map(lambda part: part / other)
        return self * other.conj() / (other.real**2 + other.imag**2)

    def addcmul_(self, first: "ComplexPair", second: "ComplexPair") -> "ComplexPair":
        """Add the product of two tensors to this one."""
        total = self + first * second
        self.real, self.imag = total.real, total.imag
        return self

    def angle(self) -> Tensor:
        """Return the phase in radians."""
        return atan2(self.imag, self.real)

    def conj(self) -> "ComplexPair":
        """Return the complex conjugate."""
        return ComplexPair(self.real, -self.imag)

    conj_physical = conj

    def unbind(self, dim: int) -> list["ComplexPair"]:
        """Return the slices along an axis."""
        return [ComplexPair(*parts) for parts in zip(self.real.unbind(dim), self.imag.unbind(dim))]


def atan2(input: Tensor, other: Tensor) -> Tensor:
    """Return the angle of the points (`other`, `input`). It is zero at the origin, which digital silence gives."""
    y, x = input, other
    is_steep = y.abs() > x.abs()
    ratio = torch.where(is_steep, -x, y) / torch.where(is_steep, y, torch.where(x == 0, 1, x))
    side = torch.where(y < 0, -torch.pi, torch.pi)
    return ratio.atan() + torch.where(is_steep, side / 2, side * (x < 0))


def _is_complex(value: Any) -> bool:
    return isinstance(value, ComplexPair | complex) or (isinstance(value, Tensor) and value.is_complex())
