"""Drivers and GPUs that the installed torch cannot use. They are imitated, so no GPU is needed."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest
import torch

from seldkit.common.files import SHARE
from seldkit.compute.device import choose_device, default_device
from seldkit.config import load_config
from seldkit.errors import UserError
from seldkit.inference.batches import frames_per_batch
from seldkit.models.model import Model
from seldkit.training.update import has_bfloat16

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def imitate(driver, capability):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{driver}, {capability[0]}.{capability[1]}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        answers = {"is_available": driver >= "580", "get_arch_list": CUDA_13, "get_device_capability": capability}
        answers |= {"device_count": 1, "current_device": 0, "get_device_name": "GPU", "set_device": None}
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)

    return imitate


@pytest.mark.parametrize(
    ("driver", "capability", "cause"),
    [("550.54.15", (8, 0), "driver 580 or newer, and this machine has 550"), ("580.65", (7, 0), "no kernels")],
)
def test_a_gpu_that_torch_cannot_use_stops_the_run_with_the_remedy(machine, driver, capability, cause):
    machine(driver, capability)
    for choose in (lambda: choose_device(None), lambda: choose_device(1), default_device):
        with pytest.raises(UserError, match=rf"{cause}.*pip install torch==[\d.]+\+cu126 --index-url .*--ngpu 0"):
            choose()
    assert choose_device(0).type == "cpu"


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (13, 0)])
def test_a_gpu_that_has_kernels_is_used(machine, capability):
    machine("580.65", capability)
    assert choose_device(None).type == default_device().type == "cuda"
    assert has_bfloat16(torch.device("cuda")) == (capability != (7, 5))


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    ("driver", "capability", "older"),
    [("550.54.15", (8, 0), True), ("580.65", (7, 0), True), ("580.65", (9, 0), False)],
)
def test_the_makefile_installs_the_build_that_fits(machine, tmp_path, driver, capability, older):
    machine(driver, capability)
    command = ["make", "--dry-run", "--file", SHARE / "tools/Makefile", "venv/.torch"]
    assert ("whl/cu126" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout) == older


@pytest.fixture
def seldnet():
    return Model.create(load_config(None, ["--model.name", "seldnet"]), ["a"])


def test_a_gpu_of_another_make_gets_the_batches_of_a_gpu(seldnet):
    models = [
        SimpleNamespace(extractor=seldnet.extractor, device=torch.device(name)) for name in ("mps", "cuda", "cpu")
    ]
    mps, cuda, cpu = map(frames_per_batch, models)
    assert mps == cuda != cpu


def test_the_gru_stays_in_float32_under_mixed_precision(seldnet):
    seen = []
    seldnet.network.gru.register_forward_pre_hook(
        lambda _, inputs: seen.append((inputs[0].dtype, torch.is_autocast_enabled("cpu")))
    )
    seldnet.network.eval().output(torch.zeros(1, 7, 10, 64), bfloat16=True)
    assert seen == [(torch.float32, False)]
