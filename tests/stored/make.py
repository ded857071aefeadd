"""Add to this folder what it lacks: a tiny dump, a tiny model of each network, and its output for that dump.

    python -m tests.stored.make

What is here stands for the files on users' disks, so nothing is replaced. Code that fails on it needs a new format.
"""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import soundfile
import torch

from seldkit.bin import dump as dump_command
from seldkit.config import load_config
from seldkit.corpus.datadir import DataDir
from seldkit.corpus.dump import Dump, mean_and_deviation
from seldkit.inference.windows import run_on_audio, run_on_dump
from seldkit.models.model import Model
from tests.encoders import write_encoder
from tests.scenes import plane_wave
from tests.systems import features_of

HERE = Path(__file__).parent
FEATURES = "--features.rate 4000 --features.fft 128 --features.window 128 --features.hop 80 --features.mels 8"
_CONFORMER = "width=4 size=4 layers=1 heads=2 kernel=3 pooling_hidden=2"
MODELS = {
    "steernet": "width=2 hidden=4 distance=true",
    "steernet_causal": "width=2 hidden=4 distance=true",
    "steernet_encoder": "width=2 hidden=4 encoder=tiny_ast",
    "seldnet": "width=4 hidden=4 heads=2 distance=true",
    "dcma": "width=1 layers=1 heads=2 feedforward=4",
    "einv2": "width=1 layers=1 heads=2 feedforward=4",
    "cst_former": "width=4 layers=1 heads=2 patch=2,2 expansion=2 hidden=4",
    "conformer": _CONFORMER,
    "einv2_conformer": _CONFORMER,
}


def dump_audio(folder):
    """Dump take.wav with today's code, to folder/dump."""
    (folder / "wav.scp").write_text(f"take {HERE / 'take.wav'}\n")
    (folder / "classes.txt").write_text("dog\ncat\n")
    (folder / "conf.yaml").write_text("")
    dump_command.main([f"--conf={folder}/conf.yaml", "--nj=1", *FEATURES.split(), str(folder), str(folder / "dump")])
    return Dump(DataDir.read(folder), folder / "dump", load_config(None, FEATURES.split()).features)


def stored_dump():
    data = DataDir(HERE, {"take": HERE / "take.wav"}, {}, ["dog", "cat"])
    return Dump(data, HERE / "dump", load_config(None, FEATURES.split()).features)


def output_of(path):
    model = Model.load(path)
    if model.config.model.needs_waveform:  # the stored dump holds no waveform
        with stored_dump().open("take") as audio:
            return run_on_audio(model, audio, model.config.decode)
    return run_on_dump(model, stored_dump(), "take", model.config.decode)


def make_dump():
    rng = np.random.default_rng(0)
    sound = plane_wave(rng.normal(0, 0.1, 1200) * np.hanning(1200), 60, 20) + rng.normal(0, 0.01, (1200, 4))
    soundfile.write(HERE / "take.wav", sound, 4000, "PCM_16")
    with tempfile.TemporaryDirectory() as folder:
        dumped = dump_audio(Path(folder)).folder
        shutil.copytree(dumped, HERE / "dump", ignore=shutil.ignore_patterns(".stamps"))
        (HERE / "dump/feats.scp").write_text((dumped / "feats.scp").read_text().replace(f"{dumped}/", ""))


@torch.no_grad()
def make_model(name):
    torch.manual_seed(0)
    words = [f"--model.{word}" for word in [f"name={name}", *MODELS[name].split()]]
    dump = stored_dump()
    words += [*FEATURES.split(), "--train.crop_seconds=0.3"]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if name == "steernet_encoder":
            write_encoder(Path("tiny_ast"), "ast")
            words.append("--features.waveform=first")
        model = Model.create(load_config(None, words), dump.data.classes)
    network, rows = model.network, torch.from_numpy(dump.reader.read("take"))
    features = features_of(model.extractor, soundfile.read(HERE / "take.wav")[0])
    for buffer, values in zip((network.mean, network.deviation), mean_and_deviation([dump], rows.shape[1])):
        buffer[:7].copy_(torch.from_numpy(values).view_as(buffer[:7]))  # any later planes hold the waveform
    for parameter in network.parameters():  # no layer stays the identity, and round numbers are small in git
        parameter.add_(torch.randn_like(parameter), alpha=0.1).mul_(4).round_().div_(4)
    for _ in range(30):  # lets the batch norms settle; without that, the output hardly depends on the input
        network(features.expand(2, -1, -1, -1))
    model.save(HERE / f"{name}.pt")
    np.save(HERE / f"{name}.npy", output_of(HERE / f"{name}.pt"))


if __name__ == "__main__":
    if not (HERE / "dump").exists():
        make_dump()
    for name in MODELS:
        if not (HERE / f"{name}.pt").exists():
            make_model(name)
