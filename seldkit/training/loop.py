"""The training loop, with validation and checkpoints. Start reading at `Trainer.run`.

In distributed training, every rank runs the loop. Each decision uses only values that all ranks share, so that they
validate, save and stop at the same step.
"""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seldkit.common.progress import duration
from seldkit.compute.parallel import split_by_size
from seldkit.config.schema import DecodeOptions
from seldkit.corpus.dump import Dump
from seldkit.errors import UserError
from seldkit.inference.windows import run_on_set
from seldkit.models.model import Model
from seldkit.protocols import protocol_of
from seldkit.scoring.seld_metric import SeldMetric
from seldkit.targets.multi_accdoa import decode
from seldkit.training.checkpoint import TrainingState, learning_rate, load_checkpoint, save_checkpoint, seed_rank
from seldkit.training.data_loader import DataLoader
from seldkit.training.distributed import SINGLE_PROCESS, ProcessGroup
from seldkit.training.experiment import Experiment
from seldkit.training.logger import LOSS_TERM_PREFIX, Logger
from seldkit.training.update import Updater
from seldkit.training.weight_average import WeightAverage

_MAX_UNSAVED_SECONDS = 300
_MAX_SAVING_SHARE = 0.02  # share of the time that saving may take, so not every short epoch is saved
_TIMING_SECONDS = 10  # how long training is timed before its duration is estimated


class Trainer:
    """The training loop of one rank. If the experiment has a checkpoint, the trainer resumes from it."""

    def __init__(self, experiment: Experiment, model: Model, loader: DataLoader, validator: "Validator | None") -> None:
        self.experiment = experiment
        self.model = model
        self.loader = loader
        self.validator = validator
        self.network = model.network
        self.options = model.config.train
        self.group = loader.group
        self.updater = Updater(model, self.group)
        self.state = self._start_or_resume()
        self.average = WeightAverage(self.network, self.options, self.state)
        self.logger = Logger(experiment, enabled=self.group.is_main)
        self._losses_on_device: list[Tensor] = []
        self._last_save_seconds = self.state.seconds
        self._save_duration = 0.0
        self._timing_start: tuple[float, float] | None = None
        self._has_logged_estimate = False

    @property
    def budget_used(self) -> float:
        """The share of the budget, in epochs or in minutes, that is used."""
        return self.state.budget_used(self.options, self.loader.steps_per_epoch)

    @property
    def epoch(self) -> float:
        """The number of epochs so far, including a fraction of the current one."""
        return self.state.step / self.loader.steps_per_epoch

    def run(self) -> None:
        """Train until the budget is used or a signal arrives, and save the checkpoint and the model."""
        state = self.state
        if state.step:
            self.logger.info(f"resuming after epoch {round(self.epoch, 1):g}")
        self.network.train()
        with (
            _deferred_signals() as signals,
            self.logger.open(state, self.budget_used),
            closing(self.loader.batches(state.step)) as batches,
            closing(self.updater),
        ):
            start_time = time.monotonic() - state.seconds
            stop_signal = 0.0
            while self.budget_used < 1 and not stop_signal:
                features, target, mixed_crops = next(batches)
                features, target = self.loader.augmented(features, target, state.step)
                self.updater.freezer.apply(self.budget_used)
                rate = learning_rate(self.options, state.step, self.budget_used)
                loss = self.updater.step(features, target, rate, partial(self.average.update, self.budget_used))
                self._losses_on_device.append(loss)  # reading it now would make the CPU wait for the GPU
                state.step += 1
                state.mixed_crops += mixed_crops

                # All ranks take the same elapsed time, and learn whether any rank was told to stop.
                elapsed = time.monotonic() - start_time
                state.seconds, stop_signal = self.group.all_reduce_max(elapsed, max(signals, default=0))
                self._log_time_estimate()

                if state.step % self.loader.steps_per_epoch == 0 or self.budget_used >= 1:
                    self._end_epoch()
                elif state.seconds > self._last_save_seconds + _MAX_UNSAVED_SECONDS:
                    self._save()
                self.logger.update_bar(self.epoch, self.budget_used)

            self._save()
            if state.averaged_steps:
                self.logger.info(f"the last weights are an average over {state.averaged_steps} steps")
            elif self.experiment.config.train.swa_from < 1 and not stop_signal:
                self.logger.info("note: no step began after train.swa_from, so the weights were not averaged")
            if stop_signal:
                signals.append(int(stop_signal))  # this rank must stop too, even if only another one got the signal

    def _end_epoch(self) -> None:
        """Validate, add the epoch to the history, save and log."""
        state = self.state
        self.updater.close()
        self._collect_losses()
        with self.average.applied():
            metrics = self._validate()
        summary = {
            "epoch": self.epoch,
            "seconds": state.seconds,
            "rate": self.updater.optimizer.param_groups[0]["lr"],
            "loss": sum(state.losses) / len(state.losses),
        }
        for name, total in state.loss_term_sums.items():
            summary[LOSS_TERM_PREFIX + name] = total / len(state.losses)
        mixup_share = state.mixed_crops / (len(state.losses) * self.options.batch_size)
        state.history.append(summary | metrics)
        state.losses = []
        state.loss_term_sums = {}
        state.mixed_crops = 0
        if self._save_duration <= _MAX_SAVING_SHARE * (state.seconds - self._last_save_seconds):
            self._save()
        self.logger.log_epoch(summary, mixup_share, metrics, state.step)

    def _validate(self) -> dict[str, float]:
        """Return the validation metrics, if there is a validation set. Keep the weights if they are the best so far."""
        if self.validator is None:
            return {}
        self.group.broadcast(self.network.buffers())  # each rank has its own batch norm statistics
        metrics = self.validator.evaluate(self.model)
        error = self.validator.error(metrics)
        if error <= self.state.best_score:
            self.state.best_score = error
            self.state.best_epoch = self.epoch
            self.state.best_weights = {name: tensor.clone() for name, tensor in self.network.state_dict().items()}
        return metrics

    def _save(self) -> None:
        """Write checkpoint.pt and model.pt. No rank goes on, or exits, before rank 0 has written them."""
        self.updater.close()
        self._collect_losses()
        start_time = time.monotonic()
        save_checkpoint(self.experiment.folder.checkpoint, self.updater, self.model, self.state)
        if self.group.is_main:
            with self.average.applied():
                self.model.save(self.experiment.folder.model, self.state.best_weights)
        (self._save_duration,) = self.group.all_reduce_max(time.monotonic() - start_time)
        if self.state.seconds // 60 > self._last_save_seconds // 60:  # at most once a minute, as drawing is slow
            self.logger.draw_curves(self.state)
        self._last_save_seconds = self.state.seconds

    def _collect_losses(self) -> None:
        """Read the recent losses from the device, sum them over the ranks and log them. Stop at NaN or Inf."""
        local_losses = torch.stack(self._losses_on_device).tolist() if self._losses_on_device else []
        self._losses_on_device.clear()
        losses = np.sum(self.group.gather(local_losses), axis=0).tolist()
        self.state.losses += losses
        self.logger.log_losses(losses, self.state.step)
        self._collect_loss_terms()
        # A loss is computed before its update, so it does not show whether that update has ruined the weights.
        if all(math.isfinite(loss) for loss in losses) and self._has_finite_weights():
            return
        message = f"{self.experiment.folder}: NaN or Inf in the loss or the weights"
        message += f" in epoch {math.ceil(self.epoch)}; "
        if self.experiment.folder.checkpoint.exists():
            message += "checkpoint.pt and model.pt are from before that; "
        raise UserError(message + "try a lower train.learning_rate, or set train.clip_norm")

    def _collect_loss_terms(self) -> None:
        """Add the named terms of the recent losses, from all ranks, to the sums of the epoch."""
        local_sums = {name: float(total) for name, total in self.updater.loss_term_sums.items()}
        self.updater.loss_term_sums.clear()
        for sums in self.group.gather(local_sums):
            for name, total in sums.items():
                self.state.loss_term_sums[name] = self.state.loss_term_sums.get(name, 0) + total

    def _has_finite_weights(self) -> bool:
        """Return True if no rank has NaN or Inf in a weight, or NaN in a buffer. A buffer may be a mask with Inf."""
        faults = [~weight.isfinite().all() for weight in self.network.parameters()]
        faults += [buffer.isnan().any() for buffer in self.network.buffers()]
        return not self.group.on_any_rank(bool(torch.stack(faults).any()))

    def _log_time_estimate(self) -> None:
        """Log once how long training will take. The timing starts after the first step, which is always slow."""
        if self._has_logged_estimate or not self.options.epochs:
            return
        if self._timing_start is None:
            self._timing_start = (self.state.seconds, self.budget_used)
        start_seconds, start_budget = self._timing_start
        seconds = self.state.seconds - start_seconds
        if seconds > _TIMING_SECONDS:
            remaining = seconds * (1 - self.budget_used) / (self.budget_used - start_budget)
            device = "GPU" if self.model.device.type == "cuda" else "CPU"
            self.logger.info(f"training will take about {duration(remaining)} more on this {device}")
            self._has_logged_estimate = True

    def _start_or_resume(self) -> TrainingState:
        """Return a new state, or load the checkpoint. Stop if the checkpoint is already beyond the budget."""
        seed_rank(self.model, self.group, 0)
        checkpoint = self.experiment.folder.checkpoint
        if not checkpoint.exists():
            return TrainingState(max_minutes=self.options.max_minutes)
        state = load_checkpoint(checkpoint, self.updater, self.model)
        steps_per_epoch = self.loader.steps_per_epoch
        # The last step always exceeds a budget in minutes. This is not an error if the budget has not changed.
        same_minutes = self.options.max_minutes > 0 and self.options.max_minutes == state.max_minutes
        if state.budget_used(self.options, steps_per_epoch) > 1 and not same_minutes:
            done = f"{round(state.step / steps_per_epoch, 1):g} epochs in {duration(state.seconds)}"
            raise self.experiment.taken(f"it has trained for longer already, {done}")
        state.max_minutes = self.options.max_minutes
        return state


class Validator:
    """The validator scores a model on the validation set. No other data is used to choose the best epoch."""

    def __init__(self, dump: Dump, protocol: int, group: ProcessGroup = SINGLE_PROCESS) -> None:
        self.dump = dump
        self.protocol = protocol
        self.group = group
        self.references = dump.data.references(protocol)
        if all(len(events) == 0 for events in self.references.values()):
            raise UserError(f"{dump.data.folder}: its labels hold no event, so it cannot serve as a validation set")

    def evaluate(self, model: Model) -> dict[str, float]:
        """Return the metrics of the whole set by name. Each rank decodes a share of the recordings."""
        shares = split_by_size({name: self.dump.label_frames(name) for name in self.references}, self.group.size)
        names = shares[self.group.rank] if self.group.rank < len(shares) else []
        options = DecodeOptions()  # always the defaults, so that a config's decode section cannot change training
        model.network.eval()
        metric = SeldMetric(self.protocol, self.dump.data.classes, rounded=False, distributed=self.group.size > 1)
        # Decoding has other shapes than training, for which the network would be compiled again.
        with torch.compiler.set_stance("force_eager") if model.config.train.compile else nullcontext():
            output_of = run_on_set(model, self.dump, names, options)
            for name in names:
                events = decode(output_of(name), options.threshold, options.merge_degrees)
                metric.update(self.dump.data.annotated(name, events), self.references[name], name)
        model.network.train()
        return metric.compute()

    def error(self, metrics: dict[str, float]) -> float:
        """Return the one number by which the protocol ranks systems. Lower is better."""
        return protocol_of(self.protocol).error(metrics)


class Stopped(UserError):
    """Training was stopped by SIGTERM, and has saved its checkpoint."""

    status = 75  # EX_TEMPFAIL, which means "try again"


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Delay Ctrl-C and SIGTERM until the block ends, so that training can finish its step and save.

    The block gets the list of the signals that have arrived. A second Ctrl-C takes effect at once.
    """
    received: list[int] = []
    previous_handlers: dict[signal.Signals, Any] = {}

    def record(number: int, frame: object) -> None:
        received.append(number)
        signal.signal(signal.SIGINT, previous_handlers[signal.SIGINT])

    for number in (signal.SIGINT, signal.SIGTERM):
        previous_handlers[number] = signal.signal(number, record)
    try:
        yield received
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
    if received and received[0] == signal.SIGINT:
        raise KeyboardInterrupt
    if received:
        raise Stopped("training was told to stop, and saved its checkpoint; run the same command again to resume")
