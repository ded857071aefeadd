"""Stage 4: build the model, the data loader and the validator of an experiment, and run the training loop."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from seldkit.compute.products import fast_products
from seldkit.config import Config
from seldkit.corpus.datadir import DataDir
from seldkit.corpus.dump import Dump, mean_and_deviation
from seldkit.corpus.leakage import all_hashes, hashes_of, shared_recordings
from seldkit.errors import UserError, short_list
from seldkit.models.model import Model
from seldkit.models.transfer import ClassMap, model_for_fine_tuning
from seldkit.training.augmenter import needs_audio
from seldkit.training.data_loader import DataLoader, FeatureLoader, WaveformLoader
from seldkit.training.distributed import SINGLE_PROCESS, ProcessGroup
from seldkit.training.experiment import Experiment, provenance
from seldkit.training.final_error import final_error
from seldkit.training.loop import Trainer, Validator
from seldkit.training.parts import Freezer, parameter_groups
from seldkit.training.sampler import CropSampler
from seldkit.training.update import has_bfloat16


def train(
    experiment: Experiment, device: torch.device, force: bool = False, group: ProcessGroup = SINGLE_PROCESS
) -> None:
    """Start or resume training. Every rank calls this, and rank 0 must hold the lock of the experiment."""
    config = experiment.config
    sampler = CropSampler(experiment.real, experiment.protocol, config.train.crop_frames, experiment.synthetic)
    validator = Validator(experiment.validation, experiment.protocol, group) if experiment.validation else None
    require_distances(config, sampler)

    model, class_map = initial_model(config, experiment.training, experiment.initial)
    if group.is_main:  # only the model of rank 0 is saved
        valid = experiment.validation.data if experiment.validation else None
        model = with_data_hashes(model, experiment.training, valid, experiment.initial)
        model.require_loadable()
        # These two calls only check the names of the parts. A wrong name must be refused before --force moves an old
        # run aside.
        parameter_groups(model.network, config.train)
        Freezer(model.network, config.train)
        experiment.claim(force)
    group.barrier()  # with --force, rank 0 has now moved the old checkpoint away

    model = model.to(device)
    trainer = Trainer(experiment, model, build_data_loader(sampler, model, group), validator)
    group.barrier()  # every rank has now read the checkpoint

    facts = provenance(experiment.command)
    hardware = _describe_hardware(device, group)
    if group.is_main:
        experiment.begin()
        for key, value in facts.items():
            experiment.log(f"# {key}: {value}")
    _log_setup(trainer, class_map, hardware)

    try:
        with tuned_for_training(), fast_products(trainer.updater.uses_fast_products):
            hold_corpus_if_it_fits(trainer.loader, group, trainer.logger.info)
            trainer.run()
    except torch.OutOfMemoryError:
        crops_in_memory = config.train.piece_size or config.train.batch_size // group.size
        raise UserError(
            f"{hardware}: out of memory; try --train.piece_size {max(crops_in_memory // 2, 1)}, which keeps the batch "
            "size by gradient accumulation, or --train.device_share 0, which leaves the corpus on disk"
        ) from None

    kept = f"epoch {round(trainer.state.best_epoch, 1):g}, the best on valid" if validator else "the last weights"
    trainer.logger.info(f"{experiment.folder.model} holds {kept}; curves: {experiment.folder.curves}")
    if group.is_main:
        experiment.finish(
            parameters=model.network.count_parameters(),
            training_seconds=trainer.state.seconds,
            epochs=trainer.epoch,
            device=hardware,
            error=final_error(trainer),
            **facts,
        )


def build_data_loader(sampler: CropSampler, model: Model, group: ProcessGroup = SINGLE_PROCESS) -> DataLoader:
    """Return the data loader for a model. It reads dumped features, unless an augmentation needs the audio."""
    if needs_audio(model.config.augment, model.extractor):
        return WaveformLoader(sampler, model, group)
    return FeatureLoader(sampler, model, group)


def hold_corpus_if_it_fits(loader: DataLoader, group: ProcessGroup, log: Callable[[str], None]) -> None:
    """Copy the corpus to every GPU if it fits on all of them.

    A step is as slow as its slowest rank, so a copy on only some GPUs would gain nothing.
    """
    if group.on_any_rank(not loader.fits_device()):
        return
    log(f"holding the corpus on the GPU, {loader.files.bytes / 1e9:.1f} GB")
    loader.hold_on_device()
    group.barrier()  # the training clocks of all ranks start together


@contextmanager
def tuned_for_training() -> Iterator[None]:
    """Speed up a GPU during the block: cuDNN searches for its fastest algorithms, and matrix products use TF32."""
    cudnn = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    previous = (cudnn.benchmark, matmul.allow_tf32)
    cudnn.benchmark = True  # the search pays off because every step has the same shapes
    matmul.allow_tf32 = True
    try:
        yield
    finally:
        cudnn.benchmark, matmul.allow_tf32 = previous


def require_distances(config: Config, sampler: CropSampler) -> None:
    """Stop if the network is to learn distances from labels that have none."""
    if config.model.distance and np.isnan(sampler.events.distance).all():
        raise UserError(f"{sampler.segments[0].dump.data.folder}: model.distance is on, but no label has a distance")


def initial_model(config: Config, training: Sequence[Dump], initial: Path | None) -> tuple[Model, ClassMap | None]:
    """Seed torch, and return a new model with the statistics of the training data.

    If `initial` names a model file, return that model instead, prepared for fine-tuning. The second result then says
    how its classes match those of the data. Without `initial`, the second result is None.
    """
    torch.manual_seed(config.train.seed)
    classes = training[0].data.classes
    if initial:  # it keeps the feature statistics that its weights expect
        pretrained = Model.load(initial)
        class_map = ClassMap.between(pretrained.classes, classes)
        return model_for_fine_tuning(pretrained, config, classes, initial), class_map
    model = Model.create(config, classes)
    network = model.network
    mean, deviation = mean_and_deviation(training, network.mean.numel())
    network.mean.copy_(torch.from_numpy(mean).view_as(network.mean))
    network.deviation.copy_(torch.from_numpy(deviation).view_as(network.deviation))
    return model, None


def with_data_hashes(model: Model, training: Sequence[Dump], valid: DataDir | None, initial: Path | None) -> Model:
    """Return the model with the hashes of its training and validation data. Stop if there is leakage between them."""
    training_hashes = model.training_hashes | all_hashes(hashes_of(dump.data) for dump in training)
    if valid is None:
        return replace(model, training_hashes=training_hashes)
    hashes = hashes_of(valid)
    leaked = shared_recordings(hashes, model.training_hashes)
    if leaked:
        raise UserError(f"{valid.folder}: is not held out from {initial}, which was trained on {short_list(leaked)}")
    leaked = shared_recordings(hashes, training_hashes)
    if leaked:
        raise UserError(f"{valid.folder}: shares recordings with the training data: {short_list(leaked)}")
    return replace(model, training_hashes=training_hashes, validated_on=model.validated_on | all_hashes([hashes]))


def _describe_hardware(device: torch.device, group: ProcessGroup) -> str:
    """Return a text such as "4 CPU threads" or "2 x NVIDIA H100"."""
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    return f"{group.size} x {name}" if group.size > 1 else name


def _log_setup(trainer: Trainer, class_map: ClassMap | None, hardware: str) -> None:
    """Log what is trained on which data, and warn of settings and labels that will have no effect."""
    experiment = trainer.experiment
    model = trainer.model
    log = trainer.logger.info
    hours = " + ".join(f"{dump.hours:.2f} h of {dump.data.name}" for dump in experiment.training)
    network = f"{model.config.model.name}, {model.network.count_parameters():,} parameters"
    log(f"{experiment.folder}: training {network}, on {hours}; {hardware}")
    if class_map is not None:
        log(f"fine-tuning {experiment.initial}: {class_map}")
    for key, reason in experiment.ineffective_settings.items():
        log(f"{key} has no effect, as {reason}")
    if model.config.train.bfloat16 and not has_bfloat16(model.device):
        log("train.bfloat16 works only on a GPU of compute capability 8 or more, so this run is in float32")
    shortcuts = {
        "two half batches at once": trainer.updater.in_halves,
        "mixed precision": trainer.updater.bfloat16,
        "oneDNN's matrix products": trainer.updater.uses_fast_products,
    }
    used = [name for name, is_used in shortcuts.items() if is_used]
    if used and model.device.type == "cpu":
        log(f"train.fast_cpu: training with {' and '.join(used)}")
    events = trainer.loader.sampler.events
    assigned, _ = model.network.format.assign_tracks(events)
    dropped = len(events) - len(assigned)
    if dropped:
        log(f"{dropped} of {len(events)} label rows find no free track, and are left out of training")
