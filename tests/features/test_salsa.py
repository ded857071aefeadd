"""SALSA agrees with its definition, has the right channel swaps, and does not depend on how a recording is cut.

benchmarks/reference_systems.py compares it with the authors' extractor.
"""

import shutil

import librosa
import numpy as np
import pytest
import soundfile
import torch

from seldkit.config import load_config
from seldkit.errors import UserError
from seldkit.features import build_extractor, dumping
from seldkit.features.noise_floor import NoiseTracker
from seldkit.geometry import channel_matrix, channel_swaps
from seldkit.inference.windows import run_on_audio, run_on_dump
from seldkit.io.audio import Audio
from tests.features.test_arrays import MICROPHONES, NOISE, at_microphones
from tests.scenes import degrees_between, direction, plane_wave, scene
from tests.systems import CONF, features_of, untrained


def extractor_for(name, *overrides):
    return build_extractor(load_config(None, ["--features.name", name, *overrides]).features)


def bursts(seconds):
    """Two sources of noise that come and go and sometimes overlap, over diffuse noise."""
    rng = np.random.default_rng(0)
    audio = rng.standard_normal((2400 * round(10 * seconds), 4)) / 300
    for azimuth in (40, -110):
        envelope = rng.choice([0, 0.01, 0.1], len(audio) // 2400).repeat(2400)
        audio += plane_wave(rng.standard_normal(len(audio)) * envelope, azimuth, 10)
    return audio


def by_definition(audio, top_bin):
    """Return the levels (4, frame, 200), and the eigenvectors (frame, bin, 4), which are zero where a test fails."""
    stft = librosa.stft(audio.T, n_fft=512, hop_length=300, pad_mode="reflect").transpose(0, 2, 1)
    power = np.abs(stft) ** 2
    groups = np.add.reduceat(power[..., :256], range(193, 256, 8), axis=-1) / 8
    levels = 10 * np.log10(np.concatenate([power[..., 1:193], groups], axis=-1))

    magnitudes = np.sqrt(sum(np.roll(power[0, :, 1:top_bin], delay, 0) for delay in range(3)) / 3)
    is_loud = np.zeros(magnitudes.shape, bool)
    for column, series in enumerate(magnitudes.T.tolist()):
        floor, rises = np.mean(series[:5]) / 2, 0
        for frame, magnitude in enumerate(series):
            rises = rises + 1 if magnitude > floor else 0
            floor *= 0.98 if rises == 0 else 1.02 if rises <= 3 else 1.002
            is_loud[frame, column] = magnitude > 1.5 * floor

    frames = np.stack([np.roll(stft[..., 1:top_bin], delay, 1) for delay in range(-3, 4)])
    values, vectors = np.linalg.eigh(np.einsum("kitf,kjtf->tfij", frames, frames.conj()))
    is_coherent = values[..., -1] > 5 * values[..., -2]
    assert min((is_loud & ~is_coherent).mean(), (~is_loud & is_coherent).mean()) > 0.005  # each test matters
    return levels, vectors[..., -1] / vectors[..., :1, -1] * (is_loud & is_coherent)[..., None]


@pytest.mark.parametrize(("name", "top_bin"), [("salsa", 192), ("salsa_mic", 85)])
def test_salsa_agrees_with_an_eigensolver_and_a_plain_noise_tracker(name, top_bin, device):
    audio = bursts(3)
    levels, vectors = by_definition(audio, top_bin)
    if name == "salsa":
        cues = vectors[..., 1:].real / np.linalg.norm(vectors[..., 1:].real, axis=-1, keepdims=True).clip(1e-30)
    else:
        cues = np.angle(vectors[..., 1:] + 0) * 343 / (2 * np.pi * np.arange(1, top_bin) * 24000 / 512)[:, None]
    ours = features_of(extractor_for(name).to(device), audio)[0].cpu().numpy()
    inner = slice(4, 236)  # the two ends are padded differently
    np.testing.assert_allclose(ours[:4, inner], levels[:, inner], atol=0.05)
    is_wrong = np.abs(ours[4:, inner, : top_bin - 1] - cues[inner].transpose(2, 0, 1)).max(0) > 1e-3
    assert is_wrong.sum() <= 2  # rounding may tip a bin over a threshold
    assert not ours[4:, :, top_bin - 1 :].any()


def test_the_real_clip_has_the_figures_of_the_authors_extractor(shared):
    audio = soundfile.read(shared / "data/starss23_clip.wav")[0]
    features = features_of(extractor_for("salsa"), audio)[0, :, 5:396]
    assert abs(features[4:].any(0).sum() - 15670) <= 2  # the bins that the authors' code keeps in these frames


@pytest.mark.parametrize("name", ["salsa", "salsa_mic"])
def test_swapped_features_are_those_of_the_swapped_audio_and_point_at_the_swapped_label(name, device):
    extractor, source = extractor_for(name).to(device), direction(25, 15)
    rotations = channel_swaps(16, extractor.array)
    audio = plane_wave(NOISE, 25, 15) if name == "salsa" else at_microphones(source)
    swapped = extractor.swap(features_of(extractor, audio).expand(len(rotations), -1, -1, -1), rotations).cpu()
    matrices = channel_matrix(extractor.array, rotations)
    rendered = torch.cat([features_of(extractor, audio @ matrix.T) for matrix in matrices]).cpu()
    kept, kept_in_audio = swapped[:, 4:].any(1, keepdim=True), rendered[:, 4:].any(1, keepdim=True)
    assert extractor.has_swap_rule and (kept == kept[0]).all()
    # The magnitude test is that of the first channel. In MIC, six of the swaps put another microphone there.
    keeps_first_channel = matrices[:, 0, 0] == 1
    assert torch.equal(kept[keeps_first_channel], kept_in_audio[keeps_first_channel])
    assert (kept & kept_in_audio).sum() > kept.sum() / 2
    torch.testing.assert_close(swapped[:, :4], rendered[:, :4])
    torch.testing.assert_close(swapped[:, 4:] * kept_in_audio, rendered[:, 4:] * kept, atol=1e-4, rtol=1e-4)

    cues = swapped[:, 4:, kept[0, 0]].median(-1).values.numpy()
    measured = cues[:, [2, 0, 1]] if name == "salsa" else np.linalg.solve(MICROPHONES[1:] - MICROPHONES[0], cues.T).T
    assert degrees_between(measured, rotations @ source).max() < 1


@pytest.mark.parametrize("waveform", ["none", "first"])
@pytest.mark.parametrize("rate", [24000, 44100])
def test_any_part_of_a_recording_has_the_values_that_it_has_in_the_whole(tmp_path, rate, waveform):
    extractor = extractor_for("salsa", "--features.waveform", waveform)
    soundfile.write(tmp_path / "take.wav", bursts(7), rate)
    with Audio(tmp_path / "take.wav", array="foa") as audio:
        whole = extractor.extract(audio, 0, 8 * audio.label_frames)
    with Audio(shutil.copy(tmp_path / "take.wav", tmp_path / "copy.wav"), array="foa") as audio:  # not yet tracked
        for first, frames in [(230, 70), (0, 1), (199, 2), (37, 201)]:
            part = extractor.extract(audio, first, frames)
            torch.testing.assert_close(part[:, 4:], whole[:, 4:, first : first + frames], atol=1e-3, rtol=0)
            torch.testing.assert_close(part[:, :4], whole[:, :4, first : first + frames], atol=0.05, rtol=0)


def test_a_recording_is_tracked_once_however_often_it_is_opened_until_it_changes(tmp_path, monkeypatch):
    extractor, path, blocks = extractor_for("salsa"), tmp_path / "take.wav", []
    test_next_block = NoiseTracker._test_next_block
    monkeypatch.setattr(NoiseTracker, "_test_next_block", lambda *args: blocks.append(1) or test_next_block(*args))

    def crop():
        with Audio(path, array="foa") as audio:
            return extractor.extract(audio, 210, 8)

    soundfile.write(path, bursts(3), 24000)
    assert torch.equal(crop(), crop()) and len(blocks) == 2
    soundfile.write(path, bursts(3)[::-1], 24000)
    crop()
    assert len(blocks) == 4


def test_dumps_and_prediction_follow_the_noise_floor_of_the_whole_recording(dumped, tmp_path, monkeypatch):
    monkeypatch.setattr(dumping, "FRAMES_PER_READ", 70)
    scenes = {"a": (bursts(11), []), "b": scene(1, 1.234)}
    one, two = (dumped(tmp_path / str(jobs), scenes, conf=CONF / "seldnet_salsa.yaml", jobs=jobs) for jobs in (1, 2))
    for name in scenes:
        np.testing.assert_array_equal(one.reader.read(name), two.reader.read(name))
    model = untrained("seldnet_salsa", "--model.width 4 --model.hidden 8")
    whole = features_of(model.extractor, soundfile.read(one.data.audio["a"])[0])[0]
    np.testing.assert_allclose(one.reader.read("a"), whole.transpose(0, 1).flatten(1), atol=1e-4, rtol=1e-5)

    model.network.eval().deviation[:4] = 1000  # so that the spatial planes decide the output
    expected = run_on_dump(model, one, "a", model.config.decode)
    with one.open("a") as audio:
        np.testing.assert_allclose(
            run_on_audio(model, audio, model.config.decode, range(70, 110)), expected[70:], atol=1e-6
        )


@pytest.mark.parametrize("name", ["salsa", "salsa_mic"])
@pytest.mark.parametrize("samples", [1, 4800])
def test_silence_gives_the_floor_level_and_no_spatial_cue(tmp_path, name, samples):
    soundfile.write(tmp_path / "take.wav", np.zeros((samples, 4)), 24000)
    with Audio(tmp_path / "take.wav") as audio:
        features = extractor_for(name).extract(audio, 0, 8)
    np.testing.assert_allclose(features[:, :4], -100, atol=1e-4)
    assert not features[:, 4:].any()


def test_the_edges_move_only_the_spatial_planes_and_must_be_in_order():
    audio = bursts(0.5)
    usual = features_of(extractor_for("salsa_mic"), audio)
    narrow = features_of(extractor_for("salsa_mic", "--features.lowest_hz=500", "--features.aliasing_hz=2000"), audio)
    usual[:, 4:, :, :9] = usual[:, 4:, :, 41:] = 0
    torch.testing.assert_close(narrow, usual)
    assert extractor_for("salsa", "--features.linear_hz=12000").bins == 256
    with pytest.raises(UserError, match="must rise in that order"):
        extractor_for("salsa", "--features.rate=12000")
