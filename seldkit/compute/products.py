"""Faster matrix products in float32 on AMD's Zen 4 and later.

Torch multiplies matrices with Intel's library MKL, which leaves the widest instructions of those CPUs unused. The
library oneDNN uses them, and is twice as fast for large matrices. Torch turns to oneDNN only if it is allowed to round
to bfloat16. But oneDNN rounds only on a CPU with AMX or AVX10.2. On the others, the products stay in float32.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from seldkit.compute.device import cpu_has_bfloat16

_lock = threading.Lock()
_open_blocks = 0  # the setting belongs to the whole process, so the last thread that leaves its block restores it
_previous_precision = ""


@contextmanager
def fast_products(enabled: bool = True) -> Iterator[None]:
    """Let oneDNN compute the CPU's matrix products during the block, on a CPU where they then stay in float32."""
    global _open_blocks, _previous_precision
    with _lock:
        enabled = enabled and has_fast_products()
        if enabled:
            if not _open_blocks:
                _previous_precision = _set_precision("bf16")
            _open_blocks += 1
    try:
        yield
    finally:
        with _lock:
            if enabled:
                _open_blocks -= 1
                if not _open_blocks:
                    _set_precision(_previous_precision)


@cache
def has_fast_products() -> bool:
    """Return True if torch would turn to oneDNN on this CPU, and oneDNN would not round."""
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()  # older versions of torch lack this function
    if not cpu_has_bfloat16() or capabilities.get("amx_bf16", True) or capabilities.get("avx10_2", True):
        return False
    # A later version of oneDNN might round here too. That would turn these values into 1.
    values = torch.full((256, 256), 1 + 2**-20, dtype=torch.float32, device="cpu")
    previous = _set_precision("bf16")
    try:
        return torch.equal(values @ torch.eye(256).to(values), values)
    finally:
        _set_precision(previous)


def _set_precision(precision: str) -> str:
    """Set the precision to which torch may round the CPU's float32 products, and return the previous setting."""
    matmul: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    previous = matmul.fp32_precision
    matmul.fp32_precision = precision
    return previous
