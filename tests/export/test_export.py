"""An exported file gives what `predict` gives, and runs as the manual shows. Tracing is slow, so files are shared."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import seldkit
from benchmarks.export import SYSTEMS, lively_model
from seldkit.bin import main
from seldkit.errors import UserError
from seldkit.models.audio_encoder import resample
from tests.encoders import KINDS, write_encoder
from tests.guides import write_files

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")
from seldkit.export import checking, tracing  # noqa: E402

long_test = pytest.mark.skipif("SELDKIT_LONG_TESTS" not in os.environ, reason="is slow; set SELDKIT_LONG_TESTS=1")
CLASSES = ["dog", "señor", "other"]
THRESHOLDS = [0.3, 0.5, 0.4]
SMALL_SELDNET = "seldnet --model.width=4 --model.hidden=16 --model.distance=true --train.crop_seconds=1"
WITHOUT_TORCH = "import runpy, sys; sys.modules.update(torch=None, seldkit=None); runpy.run_path(sys.argv[1])"


def run_example(folder, script, audio):
    """Return the (frame, class) and the direction of each row that a script of the manual prints."""
    write_files("docs/export.md", folder)
    audio.tofile(folder / "meeting.f32")
    command = [sys.executable, "-X", "utf8", "-c", WITHOUT_TORCH, script]
    printed = subprocess.run(command, cwd=folder, input=audio.tobytes(), capture_output=True)
    assert printed.returncode == 0, printed.stderr.decode()
    rows = [line.split(",") for line in printed.stdout.decode().splitlines()]
    return [(int(row[0]), row[1]) for row in rows], np.array([row[2:] for row in rows], float)


def names_of(rows, classes):
    return [(frame, classes[label]) for frame, label in zip(rows.frame, rows.label)]


def metadata(path):
    return {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}


def traced(function, example, any_length=True):
    """Return a function that runs the ONNX graph of `function`."""
    module = function if isinstance(function, torch.nn.Module) else Wrapper(function)
    session = checking.open_session(tracing.trace(module, {"audio": example}, ["y"], any_length).SerializeToString())
    return lambda values: torch.from_numpy(checking.run_file(session, values.numpy())["y"])


class Wrapper(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, values):
        return self.function(values)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A small SELDnet whose first two tracks are nearly equal, and its export by the command."""
    folder = tmp_path_factory.mktemp("export")
    model = lively_model(SMALL_SELDNET, CLASSES)
    layer = model.network.head[1].directions
    for parameter in layer.weight.data, layer.bias.data:
        by_track = parameter.unflatten(0, (len(CLASSES), 3, 3))
        by_track[:, 1] = 1.1 * by_track[:, 0]
    model.save(folder / "model.pt")
    (folder / "tuned.txt").write_text("".join(f"{value} {name}\n" for value, name in zip(THRESHOLDS, CLASSES)))
    main(["export", str(folder / "model.pt"), str(folder / "model.onnx"), "--thresholds", str(folder / "tuned.txt")])
    return folder


@pytest.fixture(scope="module")
def predictor(folder):
    return seldkit.load(folder / "model.pt", thresholds=folder / "tuned.txt", device="cpu")


def test_the_file_is_valid_and_describes_itself(folder):
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    stored = metadata(folder / "model.onnx")
    numbers = {"classes": CLASSES, "thresholds": THRESHOLDS, "rate": 24000, "channels": 4, "window_frames": 10}
    assert {key: stored[key] for key in numbers} == numbers
    assert [stored[key] for key in ("array", "channel_order", "normalization")] == ["foa", "WYZX", "sn3d"]
    assert b".py" not in (folder / "model.onnx").read_bytes()  # no path of this computer


@pytest.mark.parametrize("samples", [1, 2399, 2401, 24000])
def test_the_sources_are_those_of_predict(folder, predictor, samples):
    audio = checking.noise_bursts(samples, 4, seed=7)
    outputs = checking.run_file(checking.open_session((folder / "model.onnx").read_bytes()), audio)
    # With fewer samples than channels, `predict` would take the array for (channel, sample).
    prediction = predictor.predict(np.pad(audio, ((0, max(5 - samples, 0)), (0, 0))), check=False)
    rows = prediction.frames
    places = np.nonzero(outputs["activity"] > np.array(THRESHOLDS)[:, None])
    assert len(rows) and np.array_equal(places, (rows.frame, rows.label, rows.source))
    np.testing.assert_allclose(outputs["direction"][places], rows.vectors, atol=1e-4)
    np.testing.assert_allclose(outputs["distance"][places], rows.distance, rtol=1e-4)
    np.testing.assert_allclose(outputs["activity"][places], prediction.confidence, atol=1e-4)
    active_tracks = np.linalg.norm(outputs["accdoa"][..., :3], axis=-1) > np.array(THRESHOLDS)[:, None]
    assert active_tracks.sum() > len(rows)  # so duplicates have been merged


def test_digital_silence_gives_finite_outputs(folder):
    session = checking.open_session((folder / "model.onnx").read_bytes())
    outputs = checking.run_file(session, np.zeros((5000, 4), np.float32))
    assert all(np.isfinite(values).all() for values in outputs.values())


@pytest.mark.parametrize("samples", [17000, 80000])
def test_the_example_runs_without_torch_and_finds_the_sources_of_predict(folder, predictor, samples):
    audio = checking.noise_bursts(samples, 4, seed=8)
    names, directions = run_example(folder, "run_model.py", audio)
    assert len((folder / "run_model.py").read_text().splitlines()) == 10
    # The example takes each window of 1 s as a recording of its own.
    windows = [predictor.predict(audio[start : start + 24000], check=False) for start in range(0, samples, 24000)]
    rows = seldkit.Events.join([window.frames.shifted(10 * index) for index, window in enumerate(windows)])
    assert names == names_of(rows, CLASSES)
    np.testing.assert_allclose(directions, rows.vectors, atol=1e-4)
    assert sorted({frame for frame, _ in names}) == list(range(-(-samples // 2400)))


def test_only_an_earlier_export_is_replaced_and_only_by_a_right_file(folder, predictor, tmp_path, monkeypatch):
    earlier = (folder / "model.onnx").read_bytes()
    foreign = onnx.load(folder / "model.onnx")
    foreign.producer_name = "pytorch"
    path = tmp_path / "model.onnx"
    for content in b"", b"notes", foreign.SerializeToString():
        path.write_bytes(content)
        with pytest.raises(UserError, match="not a file that seldkit has exported"):
            predictor.export(path)
        assert path.read_bytes() == content

    # The graph of the earlier export stands in for a new one. It is wrong for a model with other weights.
    monkeypatch.setattr(tracing, "trace", lambda *args, **kwargs: onnx.load(folder / "model.onnx"))
    path.write_bytes(earlier)
    other = seldkit.load(folder / "model.pt", thresholds=folder / "tuned.txt", device="cpu", window_seconds=3)
    assert other.export(path) < 1e-4
    assert metadata(path)["window_frames"] == 30
    other.models[0].network.head[1].directions.bias.data += 1e-3
    path.write_bytes(earlier)
    with pytest.raises(UserError, match="differs from torch by"):
        other.export(path)
    assert path.read_bytes() == earlier and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("out.pt", "must end in .onnx"),
        ("out.onnx --array stereo", "needs the array foa"),
        ("out.onnx --stream", "seldnet is not causal"),
        ("out.onnx --decode.swaps 8", "has no effect"),
        ("out.onnx --model.width 8", "only --decode"),
    ],
)
def test_bad_arguments_get_one_line(folder, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        main(["export", str(folder / "model.pt"), *arguments.split()])
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1 and not list(tmp_path.iterdir())


def test_a_missing_package_and_an_ensemble_are_refused(folder, predictor, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="ensemble"):
        seldkit.load(folder / "model.pt", folder / "model.pt").export(tmp_path / "out.onnx")
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(UserError, match=r"onnxscript; pip install 'seldkit\[export\]'"):
        predictor.export(tmp_path / "out.onnx")


def test_code_that_cannot_be_traced_is_named(capfd):
    with pytest.raises(UserError, match=r"cannot be exported: .*test_export\.py:\d+: "):
        traced(lambda values: values + 1 if values.sum() > 0 else values, torch.zeros(5))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.view_as_real(torch.fft.rfft(x, 14, norm="ortho")),
        lambda x: torch.fft.irfft(torch.complex(x, x.flip(1)).conj() * torch.complex(x + 1, x), 21),
        lambda x: torch.fft.irfft(torch.fft.rfft(x, dim=0), 4, dim=0),
        lambda x: torch.atan2(x.round(), x.flip(1).round() + 0.0).cos() + torch.atan2(x, x.flip(1)),
        lambda x: (2 * torch.complex(x, x.flip(1)) / torch.complex(x + 9, x)).abs(),
        lambda x: x[None].unfold(2, 5, 1) @ x[0, :5],
        lambda x: torch.nn.functional.adaptive_avg_pool1d(x, 5) + torch.searchsorted(x.abs().cumsum(1), x[:, :5] + 3),
    ],
)
def test_the_replaced_operators_equal_those_of_torch(function):
    values = torch.randn(7, 12, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(traced(function, values, any_length=False)(values), function(values), atol=1e-5, rtol=0)


def test_the_fft_of_a_varying_length_equals_that_of_torch():
    run = traced(lambda values: resample(values[None], 2 * values.shape[0]), torch.zeros(7))
    values = torch.randn(30, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(run(values), resample(values[None], 60), atol=1e-5, rtol=0)


def test_the_live_example_gives_the_sources_of_predict_for_a_microphone_array(tmp_path):
    options = "--model.width=4 --model.hidden=8 --model.lookahead=2 --model.distance=true"
    model = lively_model(f"steernet_causal {options}", CLASSES)
    model.save(tmp_path / "model.pt")
    predictor = seldkit.load(tmp_path / "model.pt", device="cpu", threshold=0.35)
    predictor.export(tmp_path / "live.onnx", array="respeaker4", stream=True)
    stored = metadata(tmp_path / "live.onnx")
    assert (stored["array"], stored["delay_frames"], len(stored["microphones"])) == ("respeaker4", 2, 4)

    audio = checking.noise_bursts(30 * 2400, 4, seed=9)
    names, directions = run_example(tmp_path, "run_live.py", audio)
    shifted = np.pad(audio, ((stored["shift_samples"], 0), (0, 0)))
    rows = predictor.predict(shifted, array="respeaker4", check=False).frames
    rows = rows[rows.frame < 28]
    assert len(rows) > 20 and names == names_of(rows, CLASSES)
    np.testing.assert_allclose(directions, rows.vectors, atol=1e-3)


def test_the_shipped_model_exports_with_its_open_set_decoding(tmp_path):
    predictor = seldkit.load("everyday", device="cpu")
    assert predictor.export(tmp_path / "model.onnx") < 1e-4
    audio = checking.noise_bursts(60000, 4, seed=3)
    names, directions = run_example(tmp_path, "run_model.py", audio)
    rows = predictor.predict(audio, check=False).frames
    assert len(rows) and names == names_of(rows, predictor.classes)
    np.testing.assert_allclose(directions, rows.vectors, atol=1e-3)


@long_test
@pytest.mark.parametrize("system", [name for name in SYSTEMS if name != "steernet_encoder"])
def test_every_shipped_system_exports(tmp_path, system):
    lively_model(SYSTEMS[system]).save(tmp_path / "model.pt")
    assert seldkit.load(tmp_path / "model.pt", device="cpu").export(tmp_path / "model.onnx") < 1e-4


@pytest.mark.parametrize("kind", [pytest.param(kind, marks=() if kind == "ast" else long_test) for kind in KINDS])
def test_every_family_of_encoders_exports(tmp_path, kind):
    write_encoder(tmp_path / "encoder", kind)
    lively_model(f"steernet_encoder --model.encoder={tmp_path / 'encoder'}").save(tmp_path / "model.pt")
    assert seldkit.load(tmp_path / "model.pt", device="cpu").export(tmp_path / "model.onnx") < 1e-4
