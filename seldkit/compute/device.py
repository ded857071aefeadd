"""Choosing the CPU or GPU on which torch computes, checking that torch can use it, and copying arrays to it."""

import ctypes
import os
import platform
import re
import shutil
import subprocess
import sys
import warnings

import numpy as np
import torch
from torch import Tensor

from seldkit.errors import UserError

CPU = torch.device("cpu")
_MIN_DRIVER = {"12": 525, "13": 580}
"""The oldest NVIDIA driver that each major version of CUDA supports."""
_CPU_ADVICE = "--ngpu 0, or device='cpu' in Python, runs on the CPU"
# These are parameters of mallopt, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_MAX = -4


def choose_device(gpus: int | None) -> torch.device:
    """Return the device for a command, and tune the settings of this process for speed.

    `gpus` is the value of --ngpu. None means a GPU if there is one. Under torchrun, each process gets its own GPU.
    """
    if gpus != 0:
        _require_compatible_driver()
    require_gpus(gpus)
    torch.set_flush_denormal(True)  # a softmax gives many denormal (tiny) floats, which are slow on a CPU
    _keep_freed_memory()
    if gpus == 0 or not torch.cuda.is_available():
        return CPU
    index = int(os.environ.get("LOCAL_RANK", 0))
    require_gpus(index + 1)
    _require_kernels(index)
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def default_device() -> torch.device:
    """Return the GPU if there is one, or else the CPU. Unlike `choose_device`, this changes no settings."""
    _require_compatible_driver()
    if not torch.cuda.is_available():
        return CPU
    _require_kernels(torch.cuda.current_device())
    return torch.device("cuda")


def require_gpus(gpus: int | None) -> None:
    """Stop unless torch finds at least this many GPUs. None and 0 always pass."""
    if not gpus:
        return
    _require_compatible_driver()
    count = torch.cuda.device_count()
    if gpus > count:
        found = f"only {count}" if count else "no GPU"
        raise UserError(f"--ngpu {gpus}: torch {torch.__version__} finds {found}")


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Return an array of any shape as a tensor on the device, with the same shape and type.

    The copy to a GPU goes through pinned memory. A plain copy would wait until the GPU has finished its queued work.
    """
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def cpu_has_bfloat16() -> bool:
    """Return True if the CPU has the AVX-512 instructions for bfloat16. Without them, bfloat16 is slow."""
    has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)  # torch may drop this name
    return torch.backends.mkldnn.is_available() and has_instructions()


def _keep_freed_memory() -> None:
    """Make glibc keep freed memory. Otherwise each large tensor needs new memory from the system, which is slow."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TOP_PAD, 2**26)  # other threads have heaps of this size, which would be given back when empty


def _require_compatible_driver() -> None:
    """Stop if the driver is too old for torch's CUDA. Torch would only warn, and then compute on the CPU."""
    with warnings.catch_warnings(action="ignore"):
        if not torch.version.cuda or torch.cuda.is_available():
            return
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):  # the user has hidden the GPUs
        return
    driver = _driver_version()
    needed = _MIN_DRIVER.get(torch.version.cuda.split(".")[0], 0)
    if driver is None or driver >= needed:
        return
    advice = "update the driver"
    if driver >= _MIN_DRIVER["12"]:
        advice += f", or {_install_advice('cu126')}"
    raise UserError(
        f"torch {torch.__version__} is built for CUDA {torch.version.cuda}, which needs NVIDIA's driver {needed} or "
        f"newer, and this machine has {driver}; {advice}; {_CPU_ADVICE}"
    )


def _driver_version() -> int | None:
    """Return the major version of NVIDIA's driver, or None if no GPU is found."""
    if not shutil.which("nvidia-smi"):
        return None
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    major = subprocess.run(command, capture_output=True, text=True).stdout.split(".")[0]
    return int(major) if major.isdecimal() else None


def _require_kernels(index: int) -> None:
    """Stop if this build of torch has no code for the GPU. The first operation on it would end in a traceback."""
    # "sm_86" is machine code for compute capability 8.6, and "compute_120" is portable code (PTX) for 12.0.
    matches = re.findall(r"\b(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    targets = [(kind, (int(major), int(minor))) for kind, major, minor in matches]
    if not targets:  # as in a build for AMD's GPUs
        return
    with warnings.catch_warnings(action="ignore"):
        capability = torch.cuda.get_device_capability(index)
    for kind, version in targets:
        # Machine code also runs on later GPUs of the same generation. PTX runs on all later GPUs.
        same_generation = version[0] == capability[0]
        if version <= capability and (kind == "compute" or same_generation):
            return
    is_too_old = capability < min(version for _, version in targets)
    advice = _install_advice("cu126" if is_too_old else "cu130")
    raise UserError(
        f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(index)} (compute capability "
        f"{capability[0]}.{capability[1]}); {advice}; {_CPU_ADVICE}"
    )


def _install_advice(build: str) -> str:
    """Return the advice to install torch for another version of CUDA.

    The command names the build, as in +cu126, because otherwise pip would keep the installed torch.
    """
    version = torch.__version__.partition("+")[0]
    index = f"https://download.pytorch.org/whl/{build}"
    return f"install another build: {sys.executable} -m pip install torch=={version}+{build} --index-url {index}"


def named_device(name: str | torch.device | None) -> torch.device:
    """Return the device that the argument `device` names. Stop if torch does not know it, or finds no such GPU."""
    if name is None:
        return default_device()
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UserError(f"device: expected a name such as 'cpu', 'cuda' or 'cuda:1', got {name!r}") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(f"device: torch {torch.__version__} does not find {device}; device='cpu' runs on the CPU")
    return device
