"""The names of `import seldkit`, against the commands and the built-in trainer."""

import pickle
import re
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import seldkit
from seldkit.bin import decode as decode_command
from seldkit.bin import train as train_command
from seldkit.models.storage import load_tensors
from seldkit.scoring import score_folders
from seldkit.training.sampler import CropSampler
from seldkit.training.stage import build_data_loader
from tests.guides import write_files
from tests.scenes import CLASSES, scene, write_data_dir
from tests.systems import CONF, ROOT

pytestmark = [pytest.mark.usefixtures("in_recipe"), pytest.mark.filterwarnings("ignore:This DataLoader will create")]
SMALL = {"train.batch_size": 3, "train.crop_seconds": 2, "train.epochs": 1}


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def test_every_public_name_is_documented_typed_and_importable():
    page = (ROOT / "docs/python.md").read_text()
    stub = (ROOT / "seldkit/__init__.pyi").read_text()
    assert set(re.findall(r"\bseldkit\.(\w+)", page)) == set(seldkit.__all__) == set(re.findall(r" as (\w+)", stub))
    assert [getattr(seldkit, name).__name__ for name in seldkit.__all__] == seldkit.__all__


def test_the_loop_of_the_manual_and_train_end_with_the_weights_of_the_command(recipe, capsys):
    write_files("docs/python.md", recipe)
    names = runpy.run_path("loop.py")
    sets = ["--train", "data/train", "dump/logmel_iv/train", "--valid", "data/valid", "dump/logmel_iv/valid"]
    options = ["--conf", str(CONF / "steernet.yaml"), "--train.epochs=2", "--train.fast_cpu=no", "--ngpu=0"]
    train_command.main([*options, *sets, "exp/command"])
    torch.set_flush_denormal(False)  # the command has turned it on
    checkpoint = load_tensors(Path("exp/command/checkpoint.pt"), "checkpoint")
    if not torch.cuda.is_available():
        assert same_weights(seldkit.Model.load("mine.pt").network.state_dict(), checkpoint["weights"])
        assert names["metric"].compute().items() <= checkpoint["state"]["history"][-1].items()

    model = seldkit.train(names["config"], "exp/python", "data/train", "data/valid", "dump", device="cpu")
    assert Path("exp/python/model.pt").read_bytes() == Path("exp/command/model.pt").read_bytes()
    assert model.training_hashes and model.training_hashes == seldkit.load_model("mine.pt").training_hashes
    assert torch.tensor(1e-45) * 2 > 0
    capsys.readouterr()
    seldkit.train(names["config"], "exp/command", seldkit.DataDir.read("data/train"), "data/valid")
    assert "up to date" in capsys.readouterr().out
    with pytest.raises(seldkit.UserError, match="choose another folder, or pass force=True"):
        seldkit.train(seldkit.load_config("exp/python", {"train.seed": 1}), "exp/python", "data/train", "data/valid")


@pytest.mark.parametrize(
    ("system", "overrides"),
    [
        ("steernet", {}),
        ("seldnet", {"augment": {"swaps": 16, "gain_db": 3, "overlay": 0.4, "cutout": True}}),
        ("seldnet", {"augment": {"swaps": 8, "mixup": 0.7, "mixup_weight": [0.4, 0.6], "time_masks": 1}}),
    ],
)
def test_workers_give_the_trainers_batches(system, overrides):
    crops = seldkit.CropDataset(seldkit.load_config(system, SMALL | overrides), "data/train", "dump", steps=3)
    model = seldkit.build_model(crops)
    loader = build_data_loader(CropSampler(crops.dumps, 2023, 20), model)
    augment = seldkit.Augmentation(model)
    batches = list(DataLoader(crops, batch_size=None, num_workers=2))
    assert len(batches) == 3
    for step, (batch, (features, target, _)) in enumerate(zip(batches, loader.batches(0))):
        torch.manual_seed(step)
        expected_features, expected_target = loader.augmented(features, target, step)
        for _ in range(2):  # the first call must not change the batch
            torch.manual_seed(step)
            features, target = augment(batch)
            assert all(map(torch.equal, (features, *target), (expected_features, *expected_target)))


def test_a_dataset_without_a_dump_equals_one_with_a_dump():
    config = seldkit.load_config("seldnet", SMALL | {"train.batch_size": 12})
    dumped, computed = (seldkit.CropDataset(config, "data/train", dumpdir) for dumpdir in ("dump", None))
    batch = next(iter(DataLoader(computed, batch_size=None, num_workers=1)))
    assert "short" in batch.names
    torch.testing.assert_close(batch.data, dumped[0].data, atol=1e-3, rtol=0)
    weights = [seldkit.build_model(crops).network.state_dict() for crops in (dumped, computed)]
    torch.testing.assert_close(*weights, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("dumpdir", ["dump", None])
def test_a_pickled_dataset_opens_its_own_files(dumpdir):
    """A worker that is spawned and not forked gets a pickle, and has none of its parent's file descriptors."""
    crops = seldkit.CropDataset(seldkit.load_config("seldnet", SMALL), "data/train", dumpdir)
    expected = crops[1].data
    copy = pickle.loads(pickle.dumps(crops))
    assert "reader" not in vars(copy.dumps[0]) and torch.equal(copy[1].data, expected)


@pytest.mark.parametrize("system", ["seldnet", "dcma_narrow"])
def test_decoding_a_target_and_a_perfect_output_gives_the_labels_of_the_crop(system):
    plain = seldkit.load_config("seldnet", SMALL)
    network = seldkit.load_config(system)
    crops = seldkit.CropDataset(plain, "data/valid", "dump")
    batch = crops[0]
    model = seldkit.Model.create(network, CLASSES)
    encoded = model.network.format.encode(batch.plan.events, 60)
    target = seldkit.Target(*(tensor.unflatten(0, (3, 20)) for tensor in encoded))
    output = target.direction if system == "seldnet" else torch.cat([20 * target.activity - 10, target.direction], -1)
    for decoded in (seldkit.decode(model, target), seldkit.decode(model, output)):
        for events, name, first in zip(decoded, batch.names, batch.first_frames, strict=True):
            rows = np.loadtxt(f"data/valid/files/{name}.csv", delimiter=",")
            rows = rows[(first <= rows[:, 0]) & (rows[:, 0] < first + 20)]
            found = np.column_stack([events.frame + first, events.label, events.azimuth, events.elevation])
            np.testing.assert_allclose(found, rows[:, [0, 1, 3, 4]], atol=1e-3)


def test_detect_and_the_metric_equal_stages_5_and_6(tmp_path):
    test = write_data_dir(tmp_path / "test", {"e": scene(5, 3.3)})
    (test / "files/e.unannotated").write_text("first_frame,last_frame\n10,19\n")
    decoding = {"decode": {"swaps": 2, "overlap": 0.5, "threshold": 0.2}}
    config = seldkit.load_config("seldnet", SMALL | decoding)
    model = seldkit.train(config, tmp_path / "exp", "data/train", device="cpu")
    recordings = seldkit.RecordingDataset(config, test, tmp_path / "dump")
    decode_command.main(["--ngpu=0", str(test), str(tmp_path / "dump/logmel_iv/test"), str(tmp_path / "exp")])
    torch.set_flush_denormal(False)

    model.network.train()
    events = seldkit.detect(model, recordings[0])
    assert model.network.training and len(events) > 20
    metric = seldkit.SeldMetric(2023, CLASSES)
    metric.update(events, recordings[0].events)
    assert metric.compute() == pytest.approx(score_folders(test, tmp_path / "exp/decode/test", 2023).overall, abs=1e-4)


def test_the_optimizer_takes_a_closure_and_follows_rate_factors_and_freezing():
    parts = {"train.optimizer": "muon", "train.learning_rate": 0.01, "train.rate_factors": ["head=0.1"]}
    config = seldkit.load_config("seldnet", SMALL | parts | {"train.frozen_until": ["head=0.5"]})
    crops = seldkit.CropDataset(config, "data/train", "dump")
    model = seldkit.build_model(crops)
    optimizer, scheduler = seldkit.build_optimizer(model, 2)
    assert scheduler.get_last_lr() == pytest.approx([0.01, 0.001])
    weight = next(model.network.head.parameters())
    for is_frozen in (True, False):
        before = weight.clone()
        optimizer.step(lambda: model.loss(*seldkit.Augmentation(model)(crops[0])).backward())
        scheduler.step()
        assert torch.equal(weight, before) == is_frozen


def test_a_second_or_resumed_optimizer_freezes_and_unfreezes_at_the_same_steps():
    model = small_model({"train.frozen_until": ["head=0.5", "head.*bias=1"]})
    weight, bias = list(model.network.head.parameters())[:2]
    seldkit.build_optimizer(model, 4)  # as when a cell of a notebook is run again
    optimizer, scheduler = seldkit.build_optimizer(model, 4)
    trained, states = [], []
    for _ in range(6):  # two more steps than planned
        trained.append((weight.requires_grad, bias.requires_grad))
        states.append(scheduler.state_dict())
        optimizer.step()
        scheduler.step()
    assert trained == 2 * [(False, False)] + 4 * [(True, False)]

    _, resumed = seldkit.build_optimizer(model, 4)
    assert not weight.requires_grad
    resumed.load_state_dict(states[2])
    assert weight.requires_grad


def test_a_validation_set_may_be_a_path_and_an_idle_setting_is_named(capsys):
    config = seldkit.load_config("steernet", SMALL | {"train.synthetic_share": 0.5})
    crops = seldkit.CropDataset(config, "data/train", "dump", synthetic=None, steps=np.int64(2))
    assert "train.synthetic_share has no effect" in capsys.readouterr().err
    assert len(crops) == 2 and seldkit.build_model(crops, "data/valid").validated_on


def valid_set(overrides=()):
    return seldkit.RecordingDataset(seldkit.load_config("seldnet", dict(overrides)), "data/valid")


def diverged_model():
    model = small_model()
    model.network.mean.fill_(np.nan)
    return model


def small_crops(system="seldnet"):
    return seldkit.CropDataset(seldkit.load_config(system, SMALL), "data/train", "dump")


def small_model(overrides=()):
    return seldkit.Model.create(seldkit.load_config("seldnet", SMALL | dict(overrides)), CLASSES)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: seldkit.load_config("stearnet"), "did you mean steernet"),
        (lambda: seldkit.load_config(overrides={"train.epoch": 1}), "^overrides: unknown config key train.epoch "),
        (lambda: seldkit.load_config(overrides={"epochs": 1}), "^overrides: .* needs its section"),
        (lambda: seldkit.load_config(overrides={"train.epochs": 1.5}), "^overrides: train.epochs: expected a whole"),
        (lambda: seldkit.load_config(overrides={"augment.mixup_tries": 5}), "^overrides: .* would have no effect"),
        (lambda: seldkit.load_config(overrides={"model.name": "mine"}), "plugins=$"),
        (lambda: seldkit.CropDataset("steernet", "data/train"), "^config: expected"),
        (lambda: seldkit.CropDataset(seldkit.load_config(), []), "^data: is empty"),
        (lambda: seldkit.CropDataset(seldkit.load_config(), "data/train", protocol=2024), "no label has a distance"),
        (lambda: seldkit.CropDataset(seldkit.load_config(overrides={"train.max_minutes": 1}), "data/train"), "^steps"),
        (lambda: seldkit.CropDataset(small_crops().config, "data/train", "dump/logmel_iv/train"), "^dumpdir: "),
        (lambda: next(iter(DataLoader(small_crops(), batch_size=4))), "batch_size=None"),
        (lambda: seldkit.Augmentation(small_model())(small_crops("steernet")[0]), "^batch: its dataset has other"),
        (
            lambda: seldkit.build_model(small_crops(), seldkit.RecordingDataset(small_crops().config, "data/train")),
            "shares",
        ),
        (lambda: seldkit.decode(small_model(), torch.zeros(20, 3, 3, 3)), "^output: expected the shape"),
        (lambda: seldkit.detect(small_model(), torch.zeros(7, 50, 64), threshold=[0.5, 0.5]), "^threshold: "),
        (lambda: seldkit.decode(small_model({"decode.tune": True}), torch.zeros(1, 20, 3, 3, 3)), "^threshold: "),
        (lambda: seldkit.detect(small_model(), valid_set({"features.window": 480})[0]), "other features"),
        (lambda: seldkit.detect(replace(small_model(), classes=CLASSES[::-1]), valid_set()[0]), "another order"),
        (lambda: seldkit.detect(diverged_model(), valid_set()[0]), "not finite"),
        (lambda: seldkit.decode(small_model(), torch.full((1, 20, 3, 3, 3), np.nan)), "not finite"),
        (lambda: seldkit.detect(small_model(), "a.wav"), "^recording: expected"),
        (lambda: seldkit.detect(small_model(), valid_set()[0], {"low": 0.3}), "^threshold: "),
        (lambda: seldkit.build_optimizer(small_model().network, 4), "^model: expected"),
        (lambda: next(iter(DataLoader(valid_set()))), "batch_size=None"),
        (lambda: seldkit.load_config({"train.seed": 1}), "^name: expected"),
        (lambda: seldkit.train(seldkit.load_config(), "exp/x", small_crops()), "^data: expected a data directory"),
        (lambda: seldkit.train(seldkit.load_config(), "exp/x", "data/train", device="gpu"), "^device: expected"),
        (lambda: seldkit.train(seldkit.load_config(), "exp/x", "data/train", device="cuda:99"), "^device: .* not find"),
        (lambda: seldkit.load_model("none.pt"), "^none.pt: no such model"),
        (lambda: seldkit.load(ROOT / "tests/stored/seldnet.pt", threshold=2), "^threshold: must be at most 1"),
    ],
)
def test_errors_name_the_arguments_of_python(call, message):
    with pytest.raises(seldkit.UserError, match=message) as caught:
        call()
    assert " --" not in str(caught.value)
