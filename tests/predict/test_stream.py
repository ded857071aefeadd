"""Live audio: what a stream finds, when it says so, and what its results may depend on."""

import json
import signal
import subprocess
import sys
import tracemalloc
from itertools import count, cycle
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import seldkit as library
from benchmarks.export import lively_model
from seldkit.errors import UserError
from seldkit.io.labels import read_output
from seldkit.predict import stream as stream_module
from seldkit.predict.frames import as_events
from tests.guides import write_files
from tests.predict.conftest import tone
from tests.scenes import CLASSES, HOP, RATE, scene

SMALL = "--model.width=4 --model.hidden=8"
SYSTEMS = {
    "causal": f"steernet_causal {SMALL} --model.distance=true",
    "patient": f"steernet_causal {SMALL} --model.lookahead=3 --decode.other_class=high",
    "windowed": f"steernet {SMALL} --decode.window_seconds=1",
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, system in SYSTEMS.items():
        lively_model(system, CLASSES).save(folder / name)
    return {name: library.load(folder / name, device="cpu", threshold=0.3) for name in SYSTEMS}


def run(stream, audio, sizes=(10**9,)):
    """Feed the audio in blocks of these sizes, again and again, and return all frames."""
    frames = []
    start = 0
    for size in cycle(sizes):
        frames += stream.feed(audio[start : start + size])
        start += size
        if start >= len(audio):
            break
    return frames + stream.finish()


@pytest.mark.parametrize("name, rate", [("causal", RATE), ("causal", 11025), ("windowed", 44100)])
def test_the_results_do_not_depend_on_the_size_of_the_blocks(models, name, rate):
    audio = scene(0, 5)[0][: round(1.57 * rate)]
    whole = run(models[name].stream(rate, check=False), audio)
    assert [frame.index for frame in whole] == list(range(16)) and all(frame.sources for frame in whole[3:])
    assert run(models[name].stream(rate, check=False), audio, [1, 0, 333, 7001]) == whole


@pytest.mark.parametrize(
    "name, asked, delay", [("causal", None, 2), ("causal", 0.55, 5), ("patient", None, 4), ("windowed", None, 5)]
)
def test_a_frame_comes_within_the_delay_and_does_not_depend_on_later_audio(models, name, asked, delay):
    rate = 48000  # the filters of the resampler and of the array's encoder both reach into the future
    audio = scene(1, 4)[0]
    changed = audio.copy()
    changed[12 * 4800 :] = scene(2, 4)[0][12 * 4800 :]
    streams = [models[name].stream(rate, delay=asked, array="mic", check=False) for _ in range(2)]
    assert streams[0].delay == delay / 10

    frames = []
    for heard, block in enumerate(np.split(audio, 20), 1):
        frames += streams[0].feed(block)
        assert len(frames) > heard - delay
    other = streams[1].feed(changed)
    assert other[: 13 - delay] == frames[: 13 - delay] and other != frames


@pytest.mark.parametrize("delay", [None, 0.8])
def test_a_causal_stream_gives_the_results_of_the_whole_recording(models, delay):
    audio = scene(3, 2.95)[0]
    audio[np.arange(len(audio)) % HOP < 40] = 0  # a stream does not wait for the 32 samples after a frame
    expected = models["causal"].predict(audio, check=False).frames
    found = as_events(run(models["causal"].stream(delay=delay, check=False), audio), CLASSES)
    assert len(found) > 50 and np.array_equal([found.frame, found.label], [expected.frame, expected.label])
    np.testing.assert_allclose(found.vectors, expected.vectors, atol=1e-3)
    np.testing.assert_allclose(found.distance, expected.distance, rtol=1e-3)


def test_a_source_keeps_its_identity_while_it_moves_and_through_a_short_pause(ear):
    moving = tone(5, 0, 2, lambda time: 30 * time) + tone(5, 2.2, 3, lambda time: 30 * time)
    audio = moving + tone(5, 4, 5, 90) + tone(5, 1, 5, -120, 30, hertz=1500)
    by_id = {}
    for frame in run(library.load(ear).stream(), audio, [1000]):
        for source in frame.sources:
            by_id.setdefault(source.id, []).append((frame.index, source.name, source.azimuth, source.elevation))
    first, second, third = (list(zip(*rows)) for rows in by_id.values())
    assert first[0] == (*range(20), *range(22, 30)) and set(first[1]) == {"middle"}
    np.testing.assert_allclose(first[2], 3 * np.array(first[0]) + 1.2, atol=1)
    assert second[0] == tuple(range(10, 50)) and set(second[1]) == {"high"}
    np.testing.assert_allclose(np.median(second[2:], axis=1), [-120, 30], atol=1)
    assert third[0] == tuple(range(40, 50))


def test_a_refused_block_changes_nothing_and_integers_use_their_whole_range(models):
    samples = (scene(0, 1)[0] * 2**15).astype(np.int16)
    expected = run(models["causal"].stream(check=False), samples / 2**15)
    stream = models["causal"].stream(check=False)
    frames = stream.feed(samples[:5000])
    bad_blocks = {"shape": samples[:, 0], "channels": samples[:, :2], "NaN": np.full((9, 4), np.nan)}
    for message, block in bad_blocks.items():
        with pytest.raises(UserError, match=message):
            stream.feed(block)
    assert frames + run(stream, samples[5000:].astype(np.int32) << 16) == expected
    with pytest.raises(UserError, match="has been finished"):
        stream.feed(samples)


@pytest.mark.parametrize("delay", [0.1, 61, float("nan")])
def test_an_impossible_delay_is_refused(models, delay):
    with pytest.raises(UserError, match=r"^delay: this model needs a delay from 0\.2 to 60 seconds"):
        models["causal"].stream(delay=delay)


@pytest.mark.parametrize("step_seconds, warnings", [(0.29, 0), (0.8, 3)])
def test_a_slow_stream_says_how_far_behind_it_is(ear, monkeypatch, capsys, step_seconds, warnings):
    ticks = count()
    monkeypatch.setattr(stream_module, "time", SimpleNamespace(perf_counter=lambda: step_seconds * next(ticks)))
    stream = library.load(ear).stream()
    stream.feed(tone(6, 0, 6, 0))  # these are 20 steps, each for 0.3 s
    assert stream.behind == pytest.approx(max(20 * (step_seconds - 0.3), 0))
    assert capsys.readouterr().err.count("cannot keep up") == warnings


def test_a_stream_keeps_no_more_as_it_goes_on(models):
    audio = scene(0, 11)[0]
    stream = models["causal"].stream(check=False)
    stream.feed(audio[:RATE])
    sizes = []
    tracemalloc.start()
    for _ in range(2):
        stream.feed(audio)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 50_000 < audio.nbytes / 50


def test_the_wrong_format_is_found_after_a_silent_start(ear):
    audio = np.vstack([np.zeros((11 * RATE, 4)), scene(0, 12)[0]])
    predictor = library.load(ear, window_seconds=0.5)
    assert len(run(predictor.stream(delay=2), audio)) == 230
    stream = predictor.stream(delay=2)
    with pytest.raises(UserError, match="the stream: "):
        stream.feed(audio[:, [1, 0, 2, 3]])
    with pytest.raises(UserError, match="has failed"):
        stream.feed(audio[:HOP])


def test_elevations_come_even_if_the_first_sounds_lay_on_the_horizon(ear):
    level = scene(0, 11)[0] * [1, 1, 0, 1]
    frames = run(library.load(ear, window_seconds=0.5).stream(delay=2), np.vstack([level, tone(1, 0, 1, 0, 30)]))
    assert frames[-1].sources[0].elevation == pytest.approx(30, abs=1)


def test_the_command_answers_before_its_input_ends_and_ctrl_c_loses_no_frame(ear):
    options = ["--raw", "f32le", "--rate", str(RATE), "--channels", "4"]
    command = [sys.executable, "-m", "seldkit", "stream", ear, "-", *options]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        process.stdin.write(tone(0.6, 0.1, 1, 40, -20).tobytes())
        process.stdin.flush()
        lines = [json.loads(process.stdout.readline()) for _ in range(4)]
        process.send_signal(signal.SIGINT)
        rest, messages = process.stdout.read(), process.stderr.read()
    source = {"id": 0, "class": "middle", "confidence": 0.9, "azimuth": 40, "elevation": -20}
    assert lines[:2] == [{"frame": 0, "time": 0, "sources": []}, {"frame": 1, "time": 0.1, "sources": [source]}]
    assert process.returncode in (130, -signal.SIGINT) and len(rest.splitlines()) == 2
    assert b"with a delay of 0.5 s" in messages


def test_the_scorer_reads_the_dcase_format(ear, seldkit, tmp_path):
    soundfile.write(tmp_path / "in.wav", tone(1.5, 0.3, 1.5, -70, 10, rate=48000), 48000, "PCM_24")
    (tmp_path / "out.csv").write_text(seldkit("stream", ear, tmp_path / "in.wav", "--format", "dcase2023").stdout)
    rows = read_output(tmp_path / "out.csv", 2023, 3)
    assert rows.frame.tolist() == list(range(3, 15)) and set(rows.label) == {1}
    np.testing.assert_allclose([rows.azimuth, rows.elevation], [[-70] * 12, [10] * 12], atol=1)


def test_a_wrong_type_of_raw_samples_is_named_first(ear, seldkit, tmp_path):
    soundfile.write(tmp_path / "in.raw", scene(0, 1)[0], RATE, "PCM_16")
    done = seldkit("stream", ear, tmp_path / "in.raw", "--raw=f32le", f"--rate={RATE}", "--channels=4", check=False)
    assert done.returncode == 1 and done.stderr.splitlines()[-1].startswith("seldkit stream: check --raw")


def test_raw_samples_need_all_three_options(refusal):
    assert "all of --raw, --rate and --channels" in refusal("stream", "everyday", "-", "--raw", "s16le")


def test_the_example_of_the_manual_prints_each_frame(tmp_path, monkeypatch, capsys):
    write_files("docs/stream.md", tmp_path)
    soundfile.write(tmp_path / "meeting.wav", scene(0, 1.2)[0], RATE)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec((tmp_path / "live.py").read_text(), names)
    assert len(capsys.readouterr().out.splitlines()) == 10 and len(names["last_frames"]) == 2
