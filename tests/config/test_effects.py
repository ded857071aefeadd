"""Every key of every shipped system either changes its training, is refused, or is reported as having no effect."""

from dataclasses import fields
from typing import get_args

import numpy as np
import pytest
import torch

from seldkit.config import load_config
from seldkit.config.effects import ineffective_settings
from seldkit.corpus.datadir import DataDir
from seldkit.corpus.dump import Dump
from seldkit.errors import UserError
from seldkit.features import build_extractor
from seldkit.features.dumping import write_dump
from seldkit.io.conventions import Convention
from seldkit.models.model import Model
from seldkit.training.checkpoint import learning_rate
from seldkit.training.distributed import SINGLE_PROCESS
from seldkit.training.sampler import CropSampler
from seldkit.training.stage import build_data_loader
from seldkit.training.update import Updater
from tests.recipes.miniatures import as_array
from tests.scenes import CLASSES, scene, write_data_dir
from tests.systems import CONF, features_of

# The other shipped systems differ from one of these only in their sizes.
SYSTEMS = ["steernet", "dcma", "conformer", "einv2_conformer", *(path.stem for path in sorted(CONF.glob("seldnet*")))]
SMALL = {"model.width": 4, "model.hidden": 16, "model.size": 16, "model.layers": 1, "model.feedforward": 8}
SMALL |= {"features.mels": 16, "train.batch_size": 4, "train.crop_seconds": 0.5}
# A budget is tested by running it out, and the keys for a GPU are in training/test_device.py.
ELSEWHERE = {"train.epochs", "train.max_minutes", "train.bfloat16", "train.compile", "train.device_share"}
# The effect of this depends on the CPU. It is in training/test_fast_cpu.py.
ELSEWHERE |= {"train.fast_cpu"}
# These name parts of a network, or act in the training loop. They are in training/test_parts.py.
ELSEWHERE |= {"train.rate_factors", "train.frozen_until", "train.ema_decay", "train.swa_from"}
# This acts on whole recordings, and not on crops. It is in models/test_conversion.py.
ELSEWHERE |= {"features.top_db"}
# Training takes this from its data, and refuses another value. That is in simulate/test_arrays.py.
ELSEWHERE |= {"features.microphones"}
OTHER_VALUE = {
    "features.rate": "48000",
    "features.window": "512",
    "features.hop": "240",
    "features.highest_hz": "7000",
    "model.kernel": "3",
    "model.heads": "2",
    "augment.mixup_tries": "1",
    "augment.swaps": "1",
    "train.piece_size": "1",
    "train.clip_norm": "0.0001",
}


def other_value(key, spec, value):
    """Return a valid value for this key, as text, that differs from its present `value`."""
    if str(value) != OTHER_VALUE.get(key, str(value)):
        return OTHER_VALUE[key]
    if isinstance(value, bool):
        return str(not value)
    if isinstance(value, tuple):
        return ",".join(str(item / 2 + 0.1) for item in value)
    if choices := get_args(spec.type):
        return str(next(choice for choice in reversed(choices) if choice != value))
    if spec.metadata["high"] <= 1:
        return "0.25" if value >= 0.5 else "0.75"
    return str(2 * value or 3)


def outcome(config, dumps):
    """Return the length of an epoch, and the weights after three steps that are spread over the budget."""
    torch.manual_seed(config.train.seed)
    model = Model.create(config, CLASSES)
    source = build_data_loader(CropSampler(dumps[:1], 2023, config.train.crop_frames, dumps[1:]), model)
    updater = Updater(model, SINGLE_PROCESS)
    for step, (features, target, _) in zip(range(3), source.batches(0)):
        updater.step(*source.augmented(features, target, step), learning_rate(config.train, step, 0.35 * step))
    return [source.steps_per_epoch, *(weight.tolist() for weight in model.network.parameters())]


def features(config):
    noise = np.random.default_rng(0).standard_normal((24000, 4)) / 10
    noise += 3 * noise[:, :1]  # SALSA has spatial values only where the channels are coherent
    extractor = build_extractor(config.features)
    return features_of(extractor, noise[:, : extractor.channels]).tolist()


def dumped_set(folder, options, seed):
    audio, rows = scene(seed, 4)
    rows += [(frame, label, source, 60 * source, 0) for frame, label, *_ in rows[:12] for source in (1, 2)]
    write_data_dir(folder, {"take": (as_array(audio, options.array), [(*row, 150) for row in rows])})
    (folder / "convention.yaml").write_text(Convention(options.array).text())
    dump = Dump(DataDir.read(folder), folder, options)
    write_dump(dump, folder, 1)
    return dump


@pytest.mark.parametrize("system", SYSTEMS)
def test_no_setting_is_silently_ignored(system, tmp_path):
    path = CONF / f"{system}.yaml"
    small = [f"--{key}={value}" for key, value in SMALL.items() if key in load_config(path).dotted()]
    base = load_config(path, small)
    dumps = [dumped_set(tmp_path / str(seed), base.features, seed) for seed in (0, 1)]
    usual = {"features": features(base), "training": outcome(base, dumps)}
    ignored = []
    assert outcome(base, dumps) == usual["training"]  # otherwise, every key would seem to matter
    for section in ("features", "model", "augment", "train"):
        for spec in fields(getattr(base, section)):
            key = f"{section}.{spec.name}"
            if spec.name == "name" or key in ELSEWHERE:
                continue
            try:
                config = load_config(path, [*small, f"--{key}={other_value(key, spec, base.dotted()[key])}"])
                if key in ineffective_settings(config, has_synthetic_data=True):
                    continue
                found = features(config) if section == "features" else outcome(config, dumps)
            except UserError:
                continue
            if found == usual["features" if section == "features" else "training"]:
                ignored.append(key)
    assert ignored == []


@pytest.mark.parametrize(("swaps", "is_cancelled"), [(1, False), (2, True), (8, True), (16, True)])
def test_elevation_offsets_are_reported_if_channel_swaps_cancel_them(swaps, is_cancelled):
    config = load_config(CONF / "steernet.yaml", [f"--augment.swaps={swaps}"])
    assert ("model.elevation_offsets" in ineffective_settings(config, has_synthetic_data=False)) == is_cancelled
