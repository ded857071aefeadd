"""The trainer's data loaders, which turn the sampler's crops into batches of features and targets on its device.

A loader joins three parts: the planner draws the crops of a step, a store reads them, and an `Augmenter` makes their
features and targets. `seldkit.CropDataset` and `seldkit.Augmentation` offer the same parts to a user's own loop.
"""

import itertools
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from seldkit.models.model import Model
from seldkit.targets.output_format import Target
from seldkit.training.augment import without_directional_levels
from seldkit.training.augmenter import Augmenter
from seldkit.training.distributed import SINGLE_PROCESS, ProcessGroup
from seldkit.training.planner import BatchPlan, BatchPlanner
from seldkit.training.sampler import CropSampler
from seldkit.training.stores import DeviceStore, FileStore, open_files
from seldkit.training.update import takes_steernet_shortcuts

_PREFETCH_THREADS = 4
_INTENSITY_PLANES = 7  # SteerNet could not tell which planes are left if the features had more than its own


class DataLoader:
    """An endless stream of training batches for one rank. A subclass says whether it reads features or audio."""

    reads_audio: bool

    def __init__(self, sampler: CropSampler, model: Model, group: ProcessGroup = SINGLE_PROCESS) -> None:
        self.sampler = sampler
        self.model = model
        self.group = group
        self.planner = BatchPlanner(sampler, model.config, group)
        self.augmenter = Augmenter(model)
        self.files = open_files(sampler, model.extractor, model.device, self.reads_audio)
        self.store: FileStore | DeviceStore = self.files

    @property
    def steps_per_epoch(self) -> int:
        """The number of steps in an epoch."""
        return self.planner.steps_per_epoch

    def batches(self, first_step: int) -> Generator[tuple[Tensor, Target, int], None, None]:
        """Yield this rank's batch for each step from `first_step` on. Pass each through `augmented` before training.

        A batch is its features (crop, plane, frame, bins), its target (crop, label frame, ...), and the number of
        crops that got mixup, counted over all ranks.
        """
        device = self.model.device
        steps: Iterator[tuple[BatchPlan, Tensor]]
        if device.type == "cpu":  # reading in threads would only take cores from the network
            steps = map(self._read_step, itertools.count(first_step))
        else:
            steps = self._prefetch(first_step)
        for plan, data in steps:
            features = self.features(self.store.to_device(data), plan)
            yield *self.augmenter.with_target(features, plan), plan.mixed_crops

    def features(self, matrices: Tensor, plan: BatchPlan) -> Tensor:
        """Return features (crop, plane, frame, bins) for the store's matrices (crop, row, column), on the device."""
        return self.augmenter.features(matrices, plan, self.reads_audio)

    def augmented(self, features: Tensor, target: Target, step: int) -> tuple[Tensor, Target]:
        """Augment the features (crop, plane, frame, bins) and the target that `batches` gave, and return them.

        The result has only the crops that this rank trains on. Extra crops that were read for `augment.overlay` are
        dropped. With `train.fast_cpu`, so are the planes that SteerNet never reads, which saves almost half the work.
        """
        if takes_steernet_shortcuts(self.model) and self.model.extractor.planes == _INTENSITY_PLANES:
            features = without_directional_levels(features, self.model.extractor)
        return self.augmenter.finish(features, target, self.planner.overlays(step), self.planner.own_count)

    def fits_device(self) -> bool:
        """Return True if the device is a GPU, and the corpus fits `train.device_share` of its free memory."""
        if self.model.device.type != "cuda":
            return False
        free_bytes, _ = torch.cuda.mem_get_info(self.model.device)
        return self.files.bytes <= self.model.config.train.device_share * free_bytes

    def hold_on_device(self) -> None:
        """Copy the whole corpus to the training device, and take all later batches from there."""
        self.store = DeviceStore(self.files, quiet=not self.group.is_main)

    def _read_step(self, step: int) -> tuple[BatchPlan, Tensor]:
        """Plan a step, and read this rank's crops. This may run in any thread."""
        plan = self.planner.plan(step)
        return plan, self.store.read(plan.crops)

    def _prefetch(self, first_step: int) -> Iterator[tuple[BatchPlan, Tensor]]:
        """Yield `_read_step` for each step. Threads read the next steps while the GPU computes."""
        device = self.model.device

        def start_thread() -> None:
            if device.type == "cuda":  # a new thread would pin its memory through the first GPU
                torch.cuda.set_device(device)

        with ThreadPoolExecutor(_PREFETCH_THREADS, initializer=start_thread) as pool:
            queue = deque(pool.submit(self._read_step, first_step + ahead) for ahead in range(_PREFETCH_THREADS))
            for step in itertools.count(first_step + _PREFETCH_THREADS):
                queue.append(pool.submit(self._read_step, step))
                yield queue.popleft().result()


class FeatureLoader(DataLoader):
    """A loader of dumped features. Channel swaps are exact on those, so no audio is needed."""

    reads_audio = False


class WaveformLoader(DataLoader):
    """A loader of audio, which computes the features of each batch on the training device."""

    reads_audio = True
