"""The torch functions that our models use, and that torch's exporter cannot translate well for any length.

While a model is traced inside `ExportableOperators`, each of them is replaced by a function from this file, which takes
the same arguments. So the features and the networks need no second version for export, and plug-ins profit too.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from seldkit.export.complex_numbers import ComplexPair, atan2

# For each gate in ONNX's order, its place in torch's order.
_GATE_ORDER = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2)}


class ExportableOperators(TorchFunctionMode):
    """Inside a `with` block of this class, the functions in `_REPLACEMENTS` are replaced. Use it only for tracing."""

    def __torch_function__(self, function: Callable, types: Any, args: Sequence = (), kwargs: Any = None) -> Any:
        return _REPLACEMENTS.get(function, function)(*args, **(kwargs or {}))


def _dft(signal: Tensor, bins: int) -> Tensor:
    """Return the first bins of the DFT (..., bins, 2) of signals (..., sample, 1 or 2).

    The last axis holds the real part and the imaginary part. ONNX's own operator is used only if the length can vary,
    because ONNX Runtime computes it slowly, and exactly enough only in float64.
    """
    rows = signal.reshape(-1, *signal.shape[-2:])
    if isinstance(rows.shape[1], int):
        spectra = _dft_by_matrices(rows, bins)
    else:
        shape = (*rows.shape[:2], 2)
        spectra = torch.onnx.ops.symbolic("DFT", [rows.double()], {"axis": 1}, dtype=torch.float64, shape=shape)
    return spectra.narrow(1, 0, bins).to(signal.dtype).reshape(*signal.shape[:-2], bins, 2)


def _dft_by_matrices(rows: Tensor, bins: int) -> Tensor:
    """Return at least `bins` bins of the DFT (row, bin, 2) of signals (row, sample, 1 or 2), by two matrix products.

    This is one step of the Cooley-Tukey algorithm. The samples are arranged in a table that is about square. The first
    product transforms its columns, and the second its lines.
    """
    _, size, parts = rows.shape
    lines = max(factor for factor in range(1, math.isqrt(size) + 1) if size % factor == 0)
    columns = size // lines

    def matrices(bin_numbers: np.ndarray, sample_numbers: np.ndarray) -> Tensor:
        """Return complex DFT matrices in real form (..., 2, bin, 2, sample)."""
        angles = 2 * np.pi / size * bin_numbers[..., None] * sample_numbers
        cosines, sines = np.cos(angles), np.sin(angles)
        blocks = np.stack([np.stack([cosines, sines], -2), np.stack([-sines, cosines], -2)], -4)
        return torch.tensor(blocks, dtype=rows.dtype)

    line = np.arange(lines)
    first = matrices(line, line * columns)[:, :, :parts].transpose(0, 1).reshape(2 * lines, parts * lines)
    second = matrices(line[:, None] + np.arange(0, bins, lines), np.arange(columns)).flatten(3).flatten(1, 2)
    table = rows.permute(2, 1, 0).reshape(parts * lines, -1)
    spectra = second @ (first @ table).reshape(lines, 2 * columns, -1)
    # The spectra are (line, part, column, row). Two simple transpositions are faster than one general permutation.
    spectra = spectra.reshape(2 * lines, -1).T.reshape(-1, rows.shape[0], 2 * lines).transpose(0, 1)
    return spectra.reshape(rows.shape[0], -1, 2)


def _rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return the spectra of real signals, as `torch.fft.rfft` does."""
    signal = input.movedim(dim, -1)
    if n is not None:
        signal = F.pad(signal, (0, n - signal.shape[-1]))
    size = signal.shape[-1]
    parts = _dft(signal[..., None], size // 2 + 1)
    if norm in ("forward", "ortho"):
        parts = parts / (size if norm == "forward" else size**0.5)
    return torch.view_as_complex(parts.movedim(-2, dim % input.ndim).clone(memory_format=torch.contiguous_format))


def _irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """Return real signals for their spectra, as `torch.fft.irfft` does."""
    parts = torch.view_as_real(input).movedim(dim % input.ndim, -2)
    size = 2 * (parts.shape[-2] - 1) if n is None else n
    # Each bin also stands for its mirror image, except at 0 Hz and at half the rate. Higher bins are left out.
    index = torch.arange(size)
    copies = (2 * index <= size).float() + ((index > 0) & (2 * index < size)).float()
    # The inverse DFT has the same real part as the DFT of the complex conjugate.
    factors = torch.stack([copies, -copies], -1)
    signal = _dft(F.pad(parts, (0, 0, 0, size - parts.shape[-2])) * factors, size)[..., 0]
    if norm != "forward":
        signal = signal / (size**0.5 if norm == "ortho" else size)
    return signal.movedim(-1, dim)


def _recurrent(
    kind: str,
    sequence: Tensor,
    state: Tensor | Sequence[Tensor],
    parameters: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    """Return what `torch.lstm` or `torch.gru` returns, from one ONNX operator of that `kind` for each layer.

    torch's exporter would trace the steps of the loop, which takes far longer than all the rest of a network.
    """
    states = [state] if isinstance(state, Tensor) else list(state)  # an LSTM also has a cell state
    directions = 2 if bidirectional else 1
    hidden = states[0].shape[-1]
    attributes: dict[str, Any] = {"hidden_size": hidden, "direction": "bidirectional" if bidirectional else "forward"}
    if kind == "GRU":
        attributes["linear_before_reset"] = 1

    def in_onnx_order(parameter: Tensor) -> Tensor:
        return torch.cat([parameter.narrow(0, gate * hidden, hidden) for gate in _GATE_ORDER[kind]])

    # Each direction of each layer has two matrices, and perhaps two biases.
    count = 4 if has_biases else 2
    if batch_first:
        sequence = sequence.transpose(0, 1)
    final_states = []
    for layer in range(layers):
        own = [in_onnx_order(parameter) for parameter in parameters[layer * directions * count :][: directions * count]]
        input_weights, state_weights, *biases = (torch.stack(own[index::count]) for index in range(count))
        initial = [values.narrow(0, layer * directions, directions) for values in states]
        steps, batch, _ = sequence.shape
        outputs, *final = torch.onnx.ops.symbolic_multi_out(
            kind,
            [sequence, input_weights, state_weights, torch.cat(biases, 1) if biases else None, None, *initial],
            attributes,
            dtypes=[sequence.dtype] * (1 + len(states)),
            shapes=[(steps, directions, batch, hidden), *(values.shape for values in initial)],
        )
        sequence = outputs.transpose(1, 2).flatten(2)
        final_states.append(final)
    if batch_first:
        sequence = sequence.transpose(0, 1)
    return sequence, *(torch.cat(values) for values in zip(*final_states))


def _searchsorted(sorted_sequence: Tensor, values: Tensor) -> Tensor:
    """Return how many entries of each sorted row (..., entry) lie below each of its values (..., value)."""
    return (sorted_sequence[..., None, :] < values[..., None]).sum(-1)


def _adaptive_average(input: Tensor, output_size: int) -> Tensor:
    """Average (..., step) to (..., `output_size`), over the same ranges of steps as `F.adaptive_avg_pool1d`."""
    steps = input.shape[-1]
    step = torch.arange(steps)[:, None]
    place = torch.arange(output_size)
    overlaps = ((step + 1) * output_size > place * steps) & (step * output_size < (place + 1) * steps)
    return input @ (overlaps / overlaps.sum(0))


def _matmul(input: Tensor, other: Tensor) -> Tensor:
    """Return the matrix product. ONNX Runtime gives wrong values for a transposed matrix times a plain vector."""
    if input.ndim > 1 and other.ndim == 1:
        return torch.matmul(input, other[:, None])[..., 0]
    return torch.matmul(input, other)


_REPLACEMENTS: dict[Callable, Callable] = {
    torch.fft.rfft: _rfft,
    torch.fft.irfft: _irfft,
    torch.complex: ComplexPair,
    torch.lstm: partial(_recurrent, "LSTM"),
    torch.gru: partial(_recurrent, "GRU"),
    torch.matmul: _matmul,
    Tensor.matmul: _matmul,
    torch.searchsorted: _searchsorted,
    torch.atan2: atan2,
    F.adaptive_avg_pool1d: _adaptive_average,
}
