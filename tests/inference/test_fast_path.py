"""Batch norm folding, batches and threads must give the output of the plain network on one window at a time."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch import nn

from seldkit.config.schema import DecodeOptions
from seldkit.inference import folding
from seldkit.inference.folding import for_inference
from seldkit.inference.windows import run_on_dump, run_on_set, run_windows
from seldkit.inference.workers import map_in_threads
from tests.scenes import scene
from tests.systems import CONF, features_of, untrained

TOLERANCE = 1e-5  # on outputs of size up to 1


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    assert torch.get_num_threads() == 2
    torch.set_num_threads(before)


@pytest.mark.parametrize("system", ["seldnet", "steernet", "dcma_narrow", "conformer_narrow", "einv2_conformer_narrow"])
@torch.no_grad()
def test_gives_the_plain_networks_output_and_leaves_it_as_it_was(two_threads, device, system):
    model = untrained(system, "--train.crop_seconds 1").to(device)
    network, features = model.network.eval(), features_of(model.extractor, scene(0, 4.0)[0])
    network.mean.copy_(features.mean(2, keepdim=True)[0])
    network.deviation.copy_(features.std(2, keepdim=True)[0] + 1e-3)
    for norm in (layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)):
        for values in (norm.running_mean, norm.running_var, norm.weight, norm.bias):
            values += 0.3 * torch.rand_like(values)
    step = model.extractor.options.frames_per_label
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    plain = torch.cat([network.format.to_multi_accdoa(network(window))[0] for window in features.chunk(4, 2)])

    def read_features(span, _):
        return [features[:, :, step * span.start : step * span.stop]]

    fast = run_windows(model, read_features, 40, DecodeOptions())
    assert np.abs(fast - plain.cpu().numpy()).max() < TOLERANCE * (1 if device.type == "cpu" else 500)  # TF32
    assert not any(type(layer) is nn.BatchNorm2d for layer in for_inference(network).modules())
    torch.testing.assert_close(dict(network.state_dict()), before, rtol=0, atol=0)


def test_clips_side_by_side_get_their_own_outputs_from_one_folding(two_threads, dumped, tmp_path, monkeypatch):
    model, options = untrained("seldnet"), DecodeOptions()
    model.network.eval()
    dump = dumped(tmp_path, {f"c{n}": scene(n, 0.5 + n / 10) for n in range(5)}, conf=CONF / "seldnet.yaml")
    torch.set_num_threads(2)  # dumping took one
    fold = Mock(wraps=folding._fold)
    monkeypatch.setattr(folding, "_fold", fold)
    names = list(dump.data.audio)
    output_of = run_on_set(model, dump, names, options)
    outputs = [output_of(name) for name in names]
    assert fold.call_count == sum(type(layer) is nn.BatchNorm2d for layer in model.network.modules())
    for name, output in zip(names, outputs):
        np.testing.assert_allclose(output, run_on_dump(model, dump, name, options), atol=TOLERANCE)


def test_a_norm_that_uses_the_batch_is_not_folded():
    for norm in (nn.BatchNorm2d(2).train(), nn.BatchNorm2d(2, track_running_stats=False).eval()):
        layers = nn.Sequential(nn.Conv2d(1, 2, 1), norm)
        assert for_inference(layers) is layers


def test_workers_keep_the_order_and_pass_on_a_failure(two_threads):
    assert list(map_in_threads(lambda job: (job, torch.get_num_threads()), range(9), 2)) == [(n, 1) for n in range(9)]
    with pytest.raises(ZeroDivisionError):
        list(map_in_threads(lambda job: 1 / job, [1, 0, 2, 3], 2))
