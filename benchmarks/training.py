"""Time training on the CPU, including loading and augmentation. These are the parts "training" and "steernet".

seldkit's times come from the history that `seldkit train` stores, so they leave out only the start-up.
"""

import timeit
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks import plain
from benchmarks.common import OFFICIAL_SETUP, ROOT, Bench, Row, run_python, speedup_row
from benchmarks.steps import simulate_and_dump
from seldkit.compute.parallel import cores
from seldkit.config.loading import SHIPPED_SYSTEMS
from seldkit.models.storage import load_tensors

_EPOCHS = 3
# These are the present batch and crop. Three passes over eight minutes give an epoch of 18 steps.
_STEERNET_SIZE = ["--train.batch_size=8", "--train.crop_seconds=10", "--train.passes=3"]

# Prints the seconds of one step. The arguments are the corpus, a folder for features, and the numbers of classes and of
# epochs.
_OFFICIAL_TRAIN = """
import torch, cls_data_generator, cls_feature_class, seldnet_model, train_seldnet
settings |= {"dataset_dir": sys.argv[1], "feat_label_dir": sys.argv[2], "unique_classes": int(sys.argv[3])}
extractor = cls_feature_class.FeatureClass(settings)
extractor.extract_all_feature()
extractor.preprocess_features()
extractor.extract_all_labels()
data = cls_data_generator.DataGenerator(settings, split=[1])
model = seldnet_model.SeldModel(*data.get_data_sizes(), settings)
optimizer = torch.optim.Adam(model.parameters(), settings["lr"])
for epoch in range(int(sys.argv[4])):
    start = time.perf_counter()
    train_seldnet.train_epoch(data, optimizer, model, seldnet_model.MSELoss_ADPIT(), settings, torch.device("cpu"))
print((time.perf_counter() - start) / data.get_total_batches_in_data())
"""


def measure(bench: Bench) -> Iterator[Row]:
    """Yield the row for one epoch of SELDnet. Two epochs warm up, and the third counts.

    The official code drops an epoch's last, incomplete batch. So its time for one step is multiplied by the number of
    steps that seldkit takes.
    """
    minutes = max(bench.scaled(32), 11)  # One batch of 128 crops of 5 s needs 11 minutes.
    dump = simulate_and_dump(bench.scratch, "seldnet", minutes)
    options = ["--conf", SHIPPED_SYSTEMS / "seldnet.yaml", "--train", dump.data.folder, dump.folder]
    epoch_seconds, steps_per_epoch = _time_epochs(ROOT, options, bench.scratch / "exp")

    if bench.peer:
        arguments = [dump.data.folder / "scenes", bench.scratch / "theirs", len(dump.data.classes), _EPOCHS]
        step_seconds = run_python("-c", OFFICIAL_SETUP + _OFFICIAL_TRAIN, *arguments, cwd=bench.peer).last_number()
    else:
        step_seconds = _time_plain_step()
    work = f"A SELDnet epoch of {minutes} minutes"
    yield speedup_row(work, epoch_seconds[-1], bench.rival, step_seconds * steps_per_epoch, goal=4)


def measure_steernet(bench: Bench) -> Iterator[Row]:
    """Yield the row for one step of SteerNet, against a checkout of commit 4511f03.

    The two versions train in turn, three times each. The result is the median of all epochs but each first one.
    """
    work = f"A SteerNet step of 8 crops of 10 s, on {cores()} cores"
    if not bench.earlier:
        yield Row(work, "not measured: give --earlier", goal="1.5x")
        return
    # The earlier network has no offsets of elevation.
    versions = [
        (ROOT, [*_prepare_steernet(ROOT, bench.scratch / "ours"), "--model.elevation_offsets=no"]),
        (bench.earlier, _prepare_steernet(bench.earlier, bench.scratch / "earlier")),
    ]
    step_seconds: list[list[float]] = [[], []]
    for turn in range(3):
        for index, (checkout, words) in enumerate(versions):
            epoch_seconds, steps_per_epoch = _time_epochs(checkout, words, bench.scratch / f"exp{turn}_{index}")
            step_seconds[index] += [seconds / steps_per_epoch for seconds in epoch_seconds]
    ours, earlier = np.median(step_seconds, axis=1)
    yield speedup_row(work, ours, "commit 4511f03", earlier, goal=1.5)


def _prepare_steernet(checkout: Path, folder: Path) -> list[object]:
    """Let a checkout simulate and dump eight minutes, and return the options with which it trains SteerNet on them."""
    data = folder / "data"
    conf = ["--conf", "egs/TEMPLATE/conf/steernet.yaml"]
    scenes = ["--simulate.scenes=8", "--simulate.seconds=60"]
    run_python("-m", "seldkit", "simulate", *scenes, "--data", data, data / "scenes", cwd=checkout)
    run_python("-m", "seldkit", "dump", *conf, data, folder / "dump", cwd=checkout)
    return [*conf, *_STEERNET_SIZE, "--train", data, folder / "dump"]


def _time_epochs(checkout: Path, options: list[object], experiment: Path) -> tuple[list[float], int]:
    """Run `seldkit train` of a checkout. Return the seconds of each epoch but the first, and the steps in an epoch."""
    run_python("-m", "seldkit", "train", *options, f"--train.epochs={_EPOCHS}", "--ngpu=0", experiment, cwd=checkout)
    state = load_tensors(experiment / "checkpoint.pt", "checkpoint")["state"]
    return np.diff([epoch["seconds"] for epoch in state["history"]]).tolist(), state["step"] // _EPOCHS


def _time_plain_step() -> float:
    """Return the seconds of one step of the plain SELDnet, with the batch already in memory and a squared error."""
    network, forward = plain.seldnet()
    batch = torch.randn(128, 7, 250, 64)
    optimizer = torch.optim.Adam(network.train().parameters())

    def step() -> None:
        optimizer.zero_grad()
        forward(batch).square().mean().backward()
        optimizer.step()

    return float(np.median(timeit.repeat(step, number=1, repeat=3)))
