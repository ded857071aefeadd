"""Time single training steps on simulated scenes, within this process. These are the parts "waiting" and "gpu"."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from benchmarks.common import Bench, Row, run_seldkit, speedup_row
from seldkit.compute.device import choose_device
from seldkit.compute.products import fast_products
from seldkit.config import load_config
from seldkit.config.loading import SHIPPED_SYSTEMS
from seldkit.config.naming import dump_name
from seldkit.corpus.datadir import DataDir
from seldkit.corpus.dump import Dump
from seldkit.models.model import Model
from seldkit.protocols import default_year
from seldkit.training.distributed import SINGLE_PROCESS
from seldkit.training.sampler import CropSampler
from seldkit.training.stage import build_data_loader, tuned_for_training
from seldkit.training.update import Updater

# With their own batch sizes, these configs take minutes for one step on a CPU.
_CPU_BATCH_SIZES = {"dcma": 2, "conformer": 4, "einv2_conformer": 2}
# Eager float32, with batches read from the dumped features. Mixup is off, because it needs the audio.
_UNOPTIMIZED = ["--train.bfloat16=no", "--train.device_share=0", "--augment.mixup=0"]
_OPTIMIZED = ["--train.bfloat16=yes", "--train.compile=yes"]
_LEARNING_RATE = 1e-4  # The speed does not depend on it.


def measure_waiting(bench: Bench) -> Iterator[Row]:
    """Measure the share of a step that is spent waiting for the data loader, and report the worst shipped config.

    Computing features from audio does not count as waiting. A GPU is used if there is one.
    """
    device = choose_device(None)
    shares = {}
    for system in sorted(path.stem for path in SHIPPED_SYSTEMS.glob("*.yaml")):
        if system == "steernet_encoder":  # it would download its encoder
            continue
        overrides = []
        if device.type == "cpu" and system in _CPU_BATCH_SIZES:
            overrides.append(f"--train.batch_size={_CPU_BATCH_SIZES[system]}")
        dump = simulate_and_dump(bench.scratch, system, bench.scaled(4))
        with tuned_for_training():
            seconds = time_steps(dump, system, overrides, device, time_parts=True)
        shares[system] = (seconds["batch"] - seconds["features"]) / seconds["step"]
    worst = max(shares, key=shares.get)
    work = f"Waiting for data, in the worst of {len(shares)} configs (`{worst}`)"
    yield Row(work, f"{shares[worst]:.1%}", goal="10%")


def measure_gpu(bench: Bench) -> Iterator[Row]:
    """Time an epoch of DCMA, Model 1 and the large SteerNet on a GPU, against the same work without any optimization.

    The time of an epoch is its number of steps times the mean of 40 steps, with loading and augmentation. Ten steps
    before those warm up, so the time of compiling is not counted.
    """
    device = choose_device(None)
    for system in ("dcma", "conformer", "steernet_large"):
        if device.type == "cuda":
            yield from compare_with_eager(bench, system, device, [])
        else:
            yield Row(f"An epoch of `{system}` on a GPU", "not measured: no GPU", goal="3x")


def compare_with_eager(bench: Bench, system: str, device: torch.device, overrides: list[str]) -> Iterator[Row]:
    """Yield a row for a config as it is shipped, and one with every optimization. `overrides` change all runs."""
    minutes = bench.scaled(32)
    dump = simulate_and_dump(bench.scratch, system, minutes)
    eager_seconds = time_steps(dump, system, [*overrides, *_UNOPTIMIZED], device, time_parts=False)["epoch"]
    for name, options in (("as shipped", []), ("compiled, in bfloat16", _OPTIMIZED)):
        with tuned_for_training():
            seconds = time_steps(dump, system, [*overrides, *options], device, time_parts=False)["epoch"]
        work = f"An epoch of `{system}` on {minutes} minutes, on a GPU, {name}"
        yield speedup_row(work, seconds, "eager float32", eager_seconds, goal=3)


def simulate_and_dump(scratch: Path, system: str, minutes: int) -> Dump:
    """Simulate scenes of one minute for the array that a shipped config needs, and dump its features."""
    conf = SHIPPED_SYSTEMS / f"{system}.yaml"
    features = load_config(conf).features
    data = scratch / f"{features.array}{minutes}"
    dump = data / dump_name(features)
    scene_options = [f"--simulate.scenes={minutes}", "--simulate.seconds=60", "--array", features.array]
    run_seldkit("simulate", *scene_options, "--data", data, data / "scenes")
    run_seldkit("dump", "--conf", conf, data, dump)
    return Dump(DataDir.read(data), dump, features)


def time_steps(dump: Dump, system: str, overrides: list[str], device: torch.device, time_parts: bool) -> Counter[str]:
    """Return the mean seconds of a training step, under the key "step", and those of an epoch under "epoch".

    With `time_parts`, "batch" is the time to get a batch, and "features" is the part of that time which computes
    features. Timing these parts makes the CPU wait for the GPU, which slows the step.
    """
    config = load_config(SHIPPED_SYSTEMS / f"{system}.yaml", overrides)
    model = Model.create(config, dump.data.classes).to(device)
    protocol = default_year(stereo=dump.options.array == "stereo")
    loader = build_data_loader(CropSampler([dump], protocol, config.train.crop_frames), model)
    if loader.fits_device():
        loader.hold_on_device()
    updater = Updater(model, SINGLE_PROCESS)
    seconds: Counter[str] = Counter()

    def now() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def timed(part: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            start = now()
            result = function(*args)
            seconds[part] += now() - start
            return result

        return call if time_parts else function

    loader.features = timed("features", loader.features)
    next_batch = timed("batch", next)
    warmup_steps, timed_steps = (10, 40) if device.type == "cuda" else (1, 2)
    step_numbers = itertools.count()
    with closing(loader.batches(0)) as batches, fast_products(updater.uses_fast_products):
        for steps in (warmup_steps, timed_steps):
            seconds.clear()
            start = now()
            for _ in range(steps):
                features, target, _ = next_batch(batches)
                updater.step(*loader.augmented(features, target, next(step_numbers)), _LEARNING_RATE)
            seconds["step"] = now() - start
    seconds["epoch"] = seconds["step"] * loader.steps_per_epoch
    return Counter({part: total / timed_steps for part, total in seconds.items()})
