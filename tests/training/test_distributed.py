"""Processes under torchrun and gloo, which talk through files and the loopback interface."""

import json
import os
import signal
import subprocess
import sys
from unittest.mock import Mock, call

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from seldkit.bin import train
from seldkit.errors import UserError
from seldkit.models.model import load_tensors
from seldkit.training import torchrun
from seldkit.training.distributed import ProcessGroup
from seldkit.training.stage import hold_corpus_if_it_fits
from tests.scenes import scene

# No batch norm and no dropout, which differ between processes; and a layer that is never used.
NETWORK = """
import os, pathlib, torch
from seldkit.errors import UserError
from seldkit.plugin import MultiAccdoaHead, Network

class Plain(Network):
    def __init__(self, options, extractor, classes):
        super().__init__(options, extractor, classes)
        self.hidden, self.spare = torch.nn.Linear(7 * 64, 8), torch.nn.Linear(1, 1)
        self.head = MultiAccdoaHead(8, self.format)
        (pathlib.Path(__file__).parent / f"{os.getpid()}.{os.environ.get('RANK', 'alone')}").touch()

    def forward(self, features):
        if os.environ.get("FAILING_RANK", "none") == os.environ.get("RANK"):
            raise UserError("a fault in one process")
        frames = self.standardized(features)[:, :, ::5].transpose(1, 2).flatten(2)
        return self.head(5 * self.hidden(frames).tanh())
"""
CONF = """
model: {name: plain}
augment: {swaps: 16, mixup: 0.5}
train: {epochs: 2, batch_size: 5, piece_size: 2, crop_seconds: 1, clip_norm: 1}
"""


@pytest.fixture(scope="module")
def sets(dumped, tmp_path_factory):
    training = dumped(tmp_path_factory.mktemp("train"), {f"s{seed}": scene(seed, 4) for seed in range(3)})
    valid = dumped(tmp_path_factory.mktemp("valid"), {f"v{n}": scene(n, n - 3) for n in (5, 6, 7)}, name="valid")
    return ["--train", training.data.folder, training.folder, "--valid", valid.data.folder, valid.folder]


@pytest.fixture
def words(sets, tmp_path, monkeypatch):
    (tmp_path / "plain.py").write_text(NETWORK)
    (tmp_path / "plain.yaml").write_text(CONF)
    monkeypatch.setenv("SELDKIT_PLUGINS", str(tmp_path))
    common = ["--conf", tmp_path / "plain.yaml", "--ngpu", 0, *sets]
    return lambda name, *more: [str(word) for word in (*common, *more, tmp_path / name)]


def process_ids(folder):
    """Return the ID of each rank's process, from the files that the plug-in network leaves."""
    return {int(path.suffix[1:]): int(path.stem) for path in folder.glob("[0-9]*.[0-9]")}


def assert_ended(processes):
    assert len(processes) == 2
    for process in processes.values():
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)


def test_two_processes_give_the_updates_and_scores_of_one(words, seldkit, tmp_path):
    odd = "it's $$ ${local_rank}"
    said = seldkit("train", *words(odd, "--processes", 2))
    train.main(words("one"))
    two, one = (load_tensors(tmp_path / name / "checkpoint.pt", "checkpoint") for name in (odd, "one"))
    torch.testing.assert_close(two["weights"], one["weights"], rtol=0, atol=1e-5)
    torch.testing.assert_close(two["optimizer"]["state"], one["optimizer"]["state"], rtol=1e-3, atol=1e-7)
    for ours, theirs in zip(two["state"]["history"], one["state"]["history"], strict=True):
        assert ours | {"seconds": 0} == pytest.approx(theirs | {"seconds": 0}, rel=1e-3) and ours["LR"] > 0
    assert said.stderr == "" and said.stdout.count("\nepoch ") == 2 and "; 2 x " in said.stdout
    assert (tmp_path / odd / "train.log").read_text().count("\nepoch ") == 2
    assert not torch.equal(*(generators["cpu"] for generators in two["random"]))

    board = EventAccumulator(str(tmp_path / odd / "tensorboard")).Reload()
    assert [event.step for event in board.Scalars("step/loss")] == [1, 2, 3, 4, 5, 6]
    scores = [row["SELD"] for row in one["state"]["history"]]
    assert [event.value for event in board.Scalars("valid/SELD")] == pytest.approx(scores, rel=1e-3)


def test_a_signal_to_one_process_stops_and_saves_all_and_one_goes_on(words, tmp_path):
    command = [sys.executable, "-m", "seldkit", "train", *words("exp", "--processes", 2, "--train.max_minutes", 9)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as running:
        next(line for line in running.stdout if line.startswith("epoch"))
        os.kill(process_ids(tmp_path)[1], signal.SIGTERM)
        _, complaint = running.communicate(timeout=120)
    assert running.returncode == 75 and len(complaint.splitlines()) == 1 and "told to stop, and saved" in complaint
    assert_ended(process_ids(tmp_path))
    epochs = load_tensors(tmp_path / "exp/checkpoint.pt", "checkpoint")["state"]["step"] // 3 + 1
    train.main(words("exp", "--train.epochs", epochs))
    assert json.loads((tmp_path / "exp/run.json").read_text())["epochs"] == epochs
    assert "resuming after" in (tmp_path / "exp/train.log").read_text()


def test_a_fault_in_one_process_is_one_line_and_ends_all(words, refusal, tmp_path, monkeypatch):
    monkeypatch.setenv("FAILING_RANK", "1")
    assert refusal("train", *words("exp", "--processes", 2)) == "seldkit train: a fault in one process\n"
    assert_ended(process_ids(tmp_path))


def test_every_process_needs_a_crop(words):
    with pytest.raises(UserError, match="5 is the whole batch, and too small for 6 processes"):
        train.main(words("exp", "--processes", 3, "--nodes", 2))


@pytest.mark.parametrize(("fits_here", "fits_on_other_rank"), [(True, True), (True, False), (False, True)])
def test_all_hold_the_corpus_and_wait_or_none_does(fits_here, fits_on_other_rank, monkeypatch):
    calls = Mock()
    calls.loader.fits_device.return_value = fits_here
    calls.loader.files.bytes = 1
    monkeypatch.setattr(ProcessGroup, "all_reduce_max", lambda _, value: [max(value, not fits_on_other_rank)])
    monkeypatch.setattr(ProcessGroup, "barrier", calls.barrier)
    hold_corpus_if_it_fits(calls.loader, ProcessGroup(0, 2), print)
    expected = [call.loader.hold_on_device(), call.barrier()] if fits_here and fits_on_other_rank else []
    assert calls.mock_calls[1:] == expected


def test_one_machine_keeps_both_backends_on_loopback(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    torchrun._local_rendezvous("scratch")
    assert os.environ["NCCL_SOCKET_IFNAME"] == os.environ["GLOO_SOCKET_IFNAME"] in ("lo", "lo0")


LIST_THREADS_AT_EXIT = """
import atexit

@atexit.register
def list_threads():
    names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
    (pathlib.Path(__file__).parent / f"threads_{os.environ.get('RANK')}.txt").write_text("".join(names))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the names of threads from /proc")
def test_no_thread_of_gloo_is_left_to_abort_a_process_that_exits(words, seldkit, tmp_path):
    (tmp_path / "plain.py").write_text(NETWORK + LIST_THREADS_AT_EXIT)
    seldkit("train", *words("exp", "--processes", 2, "--train.ema_decay", 0.5, "--train.frozen_until", "hidden=0.3"))
    for rank in range(2):
        names = (tmp_path / f"threads_{rank}.txt").read_text()
        assert names and "gloo" not in names
