"""`Predictor.predict_files`, against each file predicted alone."""

import gc
import multiprocessing
import os
import resource
import signal
import sys
import threading
import tracemalloc

import numpy as np
import pytest
import soundfile
import torch

import seldkit
from seldkit.errors import UserError
from seldkit.inference import batches
from seldkit.predict import predictor
from tests.predict.conftest import tone
from tests.scenes import RATE, scene
from tests.systems import untrained

needs_forks = pytest.mark.skipif(sys.platform != "linux", reason="processes are forked only on Linux")


@pytest.fixture
def model(ear):
    """Return a predictor that has two cores. It is loaded on one, because torch's threads spin on busy cores."""
    loaded, before = seldkit.load(ear, device="cpu"), torch.get_num_threads()
    torch.set_num_threads(2)
    yield loaded
    torch.set_num_threads(before)


@pytest.fixture
def small_groups(monkeypatch):
    """Let three seconds fill a batch, so that a few short files make enough groups for forking."""
    monkeypatch.setattr(batches, "_FEATURE_VALUES_PER_CPU_BATCH", 30 * 5 * 7 * 64)


@pytest.fixture
def clips(tmp_path):
    """Return files of mixed lengths, rates and formats. Each has a tone from its own direction."""
    kinds = [("wav", 24000, "PCM_16"), ("flac", 44100, "PCM_16"), ("wav", 16000, "FLOAT"), ("caf", 24000, "PCM_24")]
    files = []
    for number in range(40):
        suffix, rate, subtype = kinds[number % 4]
        seconds = [1.0, 0.45, 1.0, 1.62, 0.7][number % 5]
        files.append(tmp_path / f"{number}.{suffix}")
        soundfile.write(files[-1], tone(seconds, 0.1, 0.4, 8 * number - 160, 20, rate=rate), rate, subtype)
    return files


@pytest.fixture
def bad_files(tmp_path):
    """Return files that fail when they are opened, checked, or decoded."""
    audio = scene(0, 1.0)[0]
    (tmp_path / "text.wav").write_text("no audio")
    soundfile.write(tmp_path / "stereo.wav", audio[:, :2], RATE)
    soundfile.write(tmp_path / "cut.flac", audio, RATE)
    os.truncate(tmp_path / "cut.flac", (tmp_path / "cut.flac").stat().st_size // 2)
    audio[-100] = np.nan
    soundfile.write(tmp_path / "nan.wav", audio[RATE // 2 :], RATE, "FLOAT")
    return [tmp_path / name for name in ("missing.wav", "text.wav", "stereo.wav", "cut.flac", "nan.wav")]


def on_each_batch(model, action):
    """Call `action` with the output of each batch of the first network."""

    def hook(network, features, output):
        action(output)

    model.models[0].network.register_forward_hook(hook)


def assert_as_alone(model, files, results, **options):
    for file, result in zip(files, results, strict=True):
        try:
            alone = model.predict(file, **options)
        except UserError as error:
            assert isinstance(result, UserError) and str(result) == str(error)
            continue
        assert (result.recording, result.seconds, result.rate) == (alone.recording, alone.seconds, alone.rate)
        assert [(e.name, e.onset, e.offset) for e in result] == [(e.name, e.onset, e.offset) for e in alone]
        np.testing.assert_allclose(result.frames.vectors, alone.frames.vectors, atol=1e-3)
        np.testing.assert_allclose(result.confidence, alone.confidence, atol=1e-4)


@pytest.mark.parametrize("check", [True, False])  # without the check, damage is found only inside a shared batch
@pytest.mark.parametrize("processes", [False, pytest.param(True, marks=needs_forks)])
def test_results_come_in_order_and_bad_files_fail_alone(
    model, small_groups, clips, bad_files, tmp_path, processes, check
):
    files = [*bad_files[:2], *clips[:9], *bad_files[2:], *clips[9:], clips[0]]
    on_each_batch(model, lambda output: (tmp_path / f"{os.getpid()}.pid").touch())
    results = list(model.predict_files(files, processes=processes, check=check))
    assert (tmp_path / f"{os.getpid()}.pid").exists() != processes and not multiprocessing.active_children()
    assert torch.get_num_threads() == 2
    torch.set_num_threads(1)

    assert [file for file, result in zip(files, results) if isinstance(result, UserError)] == bad_files
    good = [result for result in results if not isinstance(result, UserError)]
    assert [round(event.azimuth) for result in good for event in result] == [*range(-160, 160, 8), -160]
    assert_as_alone(model, files, results, check=check)
    np.testing.assert_allclose(good[0].events[0].audio(), model.predict(clips[0]).events[0].audio(), atol=1e-5)


def test_short_files_share_a_batch_and_get_the_options(ear, clips):
    model, sizes = seldkit.load(ear), []
    on_each_batch(model, lambda output: sizes.append(len(output)))
    files, options = clips[::5], {"order": "WXYZ", "normalization": "sn3d", "check": False}
    results = list(model.predict_files(map(str, files), **options))
    assert sizes == [len(files)]
    assert_as_alone(model, files, results, **options)
    assert not any(len(result) for result in model.predict_files(files, min_seconds=0.5))
    assert list(model.predict_files([], processes=True)) == []


def test_an_ensemble_with_tta_and_overlap(ear, tmp_path):
    seldnet = untrained("seldnet", "--train.crop_seconds 1")
    seldnet.classes[:] = seldkit.load(ear).classes
    seldnet.save(tmp_path / "seldnet.pt")
    model = seldkit.load(ear, tmp_path / "seldnet.pt", device="cpu", swaps=8, overlap=0.5, threshold=0.2)
    files = [tmp_path / f"{number}.wav" for number in range(3)]
    for number, (file, seconds) in enumerate(zip(files, [1.5, 0.6, 1.0])):
        soundfile.write(file, tone(seconds, 0.1, 0.5, 50 * number, 20), RATE)
    results = list(model.predict_files(files))
    assert all(len(result) for result in results)
    assert_as_alone(model, files, results)


def test_the_check_changes_no_sample_that_the_model_gets(ear, tmp_path):
    soundfile.write(tmp_path / "a.wav", scene(0, 3.0)[0], RATE)
    model, features = seldkit.load(ear), []
    model.models[0].network.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0].clone()))
    for check in (True, False):
        list(model.predict_files([tmp_path / "a.wav"], check=check))
    torch.testing.assert_close(*features)


def test_hundreds_of_files_need_no_more_than_256_open_at_once(ear, tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(0.1, 0, 0.1, 30), RATE)
    model, limits = seldkit.load(ear, ear), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        results = list(model.predict_files([tmp_path / "a.wav"] * 150, check=False))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert [result for result in results if isinstance(result, UserError)] == []


@pytest.mark.parametrize("processes", [False, pytest.param(True, marks=needs_forks)])
def test_stopping_early_and_a_bug_in_a_network_both_end_the_workers(model, small_groups, clips, processes):
    divisors = [1]
    on_each_batch(model, lambda output: 1 / divisors[-1])
    results = model.predict_files(clips, processes=processes)
    next(results)
    results.close()
    assert not multiprocessing.active_children()

    divisors.append(0)
    with pytest.raises(ZeroDivisionError):
        list(model.predict_files(clips, processes=processes))
    assert not multiprocessing.active_children()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("ThreadPoolExecutor")]


@needs_forks
def test_a_killed_process_is_reported(model, small_groups, clips):
    parent = os.getpid()
    on_each_batch(model, lambda output: os.getpid() != parent and os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(UserError, match="a worker process was killed"):
        list(model.predict_files(clips, processes=True))


def test_errors_do_not_keep_the_audio_in_memory(ear, tmp_path):
    samples = scene(0, 5.0)[0][:, [0, 0, 0, 0]].astype(np.float32)
    soundfile.write(tmp_path / "mono.wav", samples, RATE)
    model = seldkit.load(ear)
    tracemalloc.start()
    try:
        errors = list(model.predict_files([tmp_path / "mono.wav"] * 4))
        gc.collect()
        kept_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert all("channels are identical" in str(error) for error in errors)
    assert kept_bytes < samples.nbytes


def test_ctrl_c_does_not_wait_for_the_end_of_long_files(model, tmp_path, monkeypatch):
    monkeypatch.setattr(predictor, "_CHUNK_FRAMES", 50)
    soundfile.write(tmp_path / "long.wav", np.zeros((150 * RATE, 4), np.int16), RATE)
    frames = []
    first_batch, interrupted = threading.Lock(), threading.Event()

    def interrupt(*_):
        interrupted.set()
        raise KeyboardInterrupt

    def press_ctrl_c_once(output):
        frames.append(output.shape[0] * output.shape[1])
        if first_batch.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        interrupted.wait(60)

    on_each_batch(model, press_ctrl_c_once)
    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            list(model.predict_files([tmp_path / "long.wav"] * 2, check=False))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert sum(frames) < 1000  # each file has 1500
