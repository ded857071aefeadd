"""The windows of many recordings share batches."""

from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
import soundfile
import torch

from seldkit.config.schema import DecodeOptions
from seldkit.inference import batches
from seldkit.inference.batches import Window, group_windows
from seldkit.inference.shards import decoded_in_shards
from seldkit.inference.windows import audio_excerpt, plan_windows, run_on_audio, run_on_set, run_together
from seldkit.io.audio import Audio
from tests.scenes import RATE, scene
from tests.systems import untrained

SECONDS = [2.35, 0.4, 1.0, 0.05, 0.4, 1.7]  # a window is one second


def windows_of(lengths):
    return [Window(index, frames) for index, length in enumerate(lengths) for frames in plan_windows(length, 50, 0.5)]


@pytest.mark.parametrize("workers", [1, 3, 8])
@pytest.mark.parametrize("most_frames", [1, 120, 10_000])
def test_each_window_is_in_one_group_of_its_length_and_keeps_its_order(most_frames, workers):
    lengths = [613, 7, 50, 7, 1, 49, 130, 7, 51]
    windows = windows_of(lengths)
    groups = group_windows(windows, most_frames, workers)
    for group in groups:
        (length,) = {len(window.frames) for window in group}
        assert len(group) == 1 or len(group) * length <= most_frames
    in_order = [window for group in groups for window in group]
    assert sorted(in_order, key=lambda window: window.recording) == windows


def test_workers_get_equal_shares_and_no_windows_give_no_groups():
    assert [len(group) for group in group_windows(windows_of([50] * 12), 10_000, 3)] == [4, 4, 4]
    assert [len(group) for group in group_windows(windows_of([50] * 12), 250, 2)] == [3, 3, 3, 3]
    assert group_windows([], 100, 2) == []


@pytest.fixture
def audios(tmp_path):
    for seed, seconds in enumerate(SECONDS):
        soundfile.write(tmp_path / f"{seed}.wav", scene(seed, seconds)[0], RATE)
    with ExitStack() as stack:
        yield [stack.enter_context(Audio(path)) for path in sorted(tmp_path.glob("*.wav"))]


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("system", "threads", "options"),
    [
        ("steernet", 1, {}),
        ("steernet", 2, {"overlap": 0.5}),
        ("seldnet", 2, {"swaps": 8}),
        ("seldnet", 1, {"last_window": "padded"}),
    ],
    ids=str,
)
def test_sharing_batches_changes_no_output(audios, set_threads, monkeypatch, system, threads, options):
    model, options, sizes = untrained(system, "--train.crop_seconds 1"), DecodeOptions(**options), []
    model.network.eval().register_forward_hook(lambda _, features, output: sizes.append(len(output)))
    with monkeypatch.context() as patch:
        patch.setattr(batches, "_FEATURE_VALUES_PER_CPU_BATCH", 1)
        alone = [run_on_audio(model, audio, options) for audio in audios]
    assert set(sizes) == {1}

    set_threads(threads)
    together = list(run_together(model, [audio_excerpt(model, audio) for audio in audios], options))
    assert max(sizes) > 1 and sorted(index for index, _ in together) == list(range(len(audios)))
    for index, output in together:
        np.testing.assert_allclose(output, alone[index], atol=1e-4)


def test_parts_in_one_batch_are_as_in_the_whole_recordings(audios):
    model, options = untrained("seldnet", "--train.crop_seconds 1"), DecodeOptions(overlap=0.5)
    model.network.eval()
    parts = [(audios[0], range(17, 24)), (audios[5], range(3, 4)), (audios[2], range(10))]
    together = dict(run_together(model, [audio_excerpt(model, *part) for part in parts], options))
    for index, (audio, frames) in enumerate(parts):
        np.testing.assert_allclose(together[index], run_on_audio(model, audio, options)[frames], atol=1e-4)


def test_short_clips_share_batches_and_get_the_same_bits_from_any_number_of_jobs(dumped, tmp_path):
    dump = dumped(tmp_path, {f"clip{index}": scene(index, 0.3) for index in range(100)})
    model = untrained("steernet", "--model.width 4 --model.hidden 8")
    batch_sizes = []
    model.network.eval().register_forward_pre_hook(lambda _, inputs: batch_sizes.append(len(inputs[0])))
    runner = partial(run_on_set, model, dump, options=model.config.decode)
    names = list(dump.data.audio)
    expected = list(map(runner(names), names))
    assert batch_sizes == [3] * 33 + [1]

    model.network._forward_pre_hooks.clear()  # a job is pickled, which a lambda cannot be
    with decoded_in_shards(runner, dump, 3, tmp_path) as output_of:
        np.testing.assert_array_equal(list(map(output_of, names)), expected)
