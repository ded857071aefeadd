"""The shortcuts of train.fast_cpu, compared with plain training."""

import itertools
import signal
import threading

import pytest
import torch

from seldkit.bin import train
from seldkit.compute import products
from seldkit.models.steernet import SteerNet, inputs
from seldkit.training import stage, update
from seldkit.training.distributed import SINGLE_PROCESS
from seldkit.training.logger import Logger
from seldkit.training.sampler import CropSampler
from seldkit.training.stage import build_data_loader
from seldkit.training.update import Updater
from tests.scenes import scene
from tests.systems import CONF, untrained

SMALL = "--model.width 8 --model.hidden 16 --train.batch_size 9 --train.crop_seconds 5"


@pytest.fixture(scope="module")
def dump(dumped, tmp_path_factory):
    return dumped(tmp_path_factory.mktemp("set"), {"a": scene(0, 9), "b": scene(1, 7)})


@pytest.fixture(autouse=True)
def one_thread():
    """Start each test with one thread for torch, because its threads waste much time on a busy machine."""
    previous = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(previous)


def model_and_batch(dump, options="", system="steernet"):
    model = untrained(system, f"{SMALL} {options}")
    loader = build_data_loader(CropSampler([dump], 2023, 50), model)
    features, target, _ = next(loader.batches(0))
    return model, loader.augmented(features, target, 0)


def gradient(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.network.parameters() if parameter.requires_grad])


@pytest.mark.parametrize("options", ["", "--train.frozen_until middle=1"])
def test_two_threads_give_the_loss_and_the_gradient_of_two_micro_batches(dump, monkeypatch, options):
    monkeypatch.setattr(update, "cpu_has_bfloat16", lambda: False)
    monkeypatch.setattr(inputs, "vary_microphone", lambda level, intensity, _: (level, intensity))
    results = []
    for piece_size, threads in [(5, 1), (0, 2)]:
        model, batch = model_and_batch(dump, f"{options} --train.optimizer adamw --train.piece_size {piece_size}")
        torch.set_num_threads(threads)
        updater = Updater(model, SINGLE_PROCESS)
        assert updater.in_halves == (threads == 2)
        updater.step(*batch, 0)
        # The second thread must see statistics that change later, as they do when a checkpoint is loaded.
        model.network.middle[1].running_mean.fill_(0.5)
        results.append((updater.step(*batch, 0), gradient(model)))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-5)
    assert torch.get_num_threads() == 2  # the step has given all cores back


@pytest.mark.parametrize("system", ["steernet", "steernet_causal"])
def test_mixed_precision_keeps_the_loss_and_the_direction_of_the_gradient(dump, monkeypatch, system):
    monkeypatch.setattr(update, "cpu_has_bfloat16", lambda: True)  # a CPU without the instructions is only slower
    results = []
    for is_fast in (False, True):
        model, batch = model_and_batch(dump, f"--model.distance yes --train.fast_cpu {is_fast}", system)
        results.append((float(Updater(model, SINGLE_PROCESS).accumulate_gradients(*batch)), gradient(model)))
    (loss, exact), (rough_loss, rough) = results
    assert rough_loss == pytest.approx(loss, rel=0.005)
    assert not torch.equal(rough, exact) and torch.cosine_similarity(rough, exact, dim=0) > 0.99


def test_leaving_out_the_unused_levels_changes_neither_the_augmentation_nor_the_output(dump):
    model = untrained("steernet", f"{SMALL} --augment.gain_db 6 --augment.time_masks 1")
    loader = build_data_loader(CropSampler([dump], 2023, 50), model)
    features, target, _ = next(loader.batches(0))
    torch.manual_seed(0)
    fewer, _ = loader.augmented(features, target, 0)
    torch.manual_seed(0)
    whole, _ = loader.augmenter.finish(features, target, loader.planner.overlays(0), 9)
    torch.testing.assert_close(fewer, whole[:, [0, 4, 5, 6]])
    network = model.network.eval()
    torch.testing.assert_close(network(whole[:2, [0, 4, 5, 6]]), network(whole[:2]))


@pytest.mark.parametrize("system", ["steernet", "steernet_causal"])
def test_a_resumed_run_ends_with_the_bytes_of_an_unbroken_one(dump, tmp_path, monkeypatch, system):
    monkeypatch.setattr(Logger, "draw_curves", lambda *_: None)  # drawing takes longer than this training
    monkeypatch.setattr(stage, "final_error", lambda _: None)
    torch.set_num_threads(2)
    options = f"--conf {CONF}/{system}.yaml {SMALL} --train.epochs 1 --train.passes 10 --train.ema_decay 0.5 --ngpu 0"
    words = [*options.split(), "--train", str(dump.data.folder), str(dump.folder)]
    step = Updater.step
    steps = itertools.count()

    def stop_after_two_steps(updater, *arguments):
        if next(steps) == 1:
            signal.raise_signal(signal.SIGINT)
        return step(updater, *arguments)

    monkeypatch.setattr(Updater, "step", stop_after_two_steps)
    with pytest.raises(KeyboardInterrupt):
        train.main([*words, str(tmp_path / "resumed")])
    for name in ("resumed", "unbroken"):
        train.main([*words, str(tmp_path / name)])
    log = (tmp_path / "resumed/train.log").read_text()
    assert "resuming after epoch 0.5" in log and "two half batches at once" in log
    assert (tmp_path / "resumed/model.pt").read_bytes() == (tmp_path / "unbroken/model.pt").read_bytes()


@pytest.mark.parametrize("is_fast", [True, False])
def test_the_option_chooses_the_matrix_products_of_any_network(dump, tmp_path, monkeypatch, is_fast):
    for module in (products, update):
        monkeypatch.setattr(module, "has_fast_products", lambda: True)  # so that any CPU can run this test
    monkeypatch.setattr(Logger, "draw_curves", lambda *_: None)
    step = Updater.step
    uses_onednn = set()

    def observed(*arguments):
        uses_onednn.add(torch.backends.mkldnn.matmul.fp32_precision == "bf16")
        return step(*arguments)

    monkeypatch.setattr(Updater, "step", observed)
    options = f"--conf {CONF}/seldnet.yaml --train.batch_size 2 --train.epochs 1 --train.fast_cpu {is_fast} --ngpu 0"
    train.main([*options.split(), "--train", str(dump.data.folder), str(dump.folder), str(tmp_path / "exp")])
    assert uses_onednn == {is_fast}
    assert ("oneDNN's matrix products" in (tmp_path / "exp/train.log").read_text()) == is_fast


def test_an_error_in_the_second_thread_reaches_the_caller(dump, monkeypatch):
    loss = SteerNet.loss

    def failing(*arguments):
        if threading.current_thread() is not threading.main_thread():
            raise MemoryError
        return loss(*arguments)

    monkeypatch.setattr(SteerNet, "loss", failing)
    model, batch = model_and_batch(dump)
    torch.set_num_threads(2)
    with pytest.raises(MemoryError):
        Updater(model, SINGLE_PROCESS).step(*batch, 0.01)
    assert torch.get_num_threads() == 2
