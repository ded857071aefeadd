"""The path from audio to sources as one torch module, which is what an exported file computes.

It does what `seldkit predict` does for a recording that fits one window: features, the network, open-set decoding, and
merging the tracks that repeat a source. A frame is a label frame of 100 ms.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seldkit.events import FRAMES_PER_SECOND
from seldkit.export.features import FoaEncoder, recording_features
from seldkit.geometry import folded_for, shape_of, tells_elevation
from seldkit.inference.open_set import classify_tensor
from seldkit.inference.windows import fold_for_stereo, window_frames
from seldkit.models.model import Model
from seldkit.targets.multi_accdoa import group_tracks


class Graph(nn.Module):
    """This module finds the sources in audio of any length, which the network sees all at once."""

    def __init__(self, model: Model, thresholds: np.ndarray, array: str) -> None:
        """`thresholds` is (class,). `array` is the format of the audio, which an FOA model gets encoded."""
        super().__init__()
        self.model = model
        self.array = array
        self.options = model.config.decode
        self.rate = model.config.features.rate
        self.frame_samples = self.rate // FRAMES_PER_SECOND
        self.window_frames = window_frames(model, self.options)
        self.encoder = nn.Identity() if array == model.extractor.array else FoaEncoder(array, self.rate)
        self.extractor = model.extractor
        self.network = model.network
        self.sources = Sources(model, thresholds, array)

    def forward(self, audio: Tensor) -> dict[str, Tensor]:
        """Return the outputs of `Sources` for audio (sample, channel). A last frame that is not complete counts too."""
        samples = audio.shape[0]
        frames = (samples + self.frame_samples - 1) // self.frame_samples
        torch._check(frames >= 1)  # this fact makes the traced shapes simpler
        feature_frames = frames * self.extractor.options.frames_per_label
        features = recording_features(self.extractor, self.encoder(audio), feature_frames)
        if self.options.pads:
            features = self._padded_to_window(features, samples)
        return self.sources(self.network(features).narrow(1, 0, frames))

    def _padded_to_window(self, features: Tensor, samples: int) -> Tensor:
        """Extend features (1, plane, frame, bins) to at least one window, as `decode.last_window: padded` does."""
        options = self.extractor.options
        frames = torch.sym_max(features.shape[2], self.window_frames * options.frames_per_label)
        is_whole_hop = torch.arange(frames)[:, None] < samples // options.hop
        return torch.where(is_whole_hop, F.pad(features, (0, 0, 0, frames - features.shape[2])), self.network.mean)


class Sources(nn.Module):
    """This layer turns the output of a network into one activity and one direction for each source."""

    def __init__(self, model: Model, thresholds: np.ndarray, array: str) -> None:
        super().__init__()
        options = model.config.decode
        self.format = model.network.format
        self.thresholds = thresholds.tolist()
        self.merge_degrees = options.merge_degrees
        self.array = array
        self.other = model.classes.index(options.other_class) if options.other_class in model.classes else None
        self.names = ["activity", "direction", *(["distance"] if self.format.distance else []), "accdoa"]
        """The names of the outputs, in their order."""

    def forward(self, network_output: Tensor) -> dict[str, Tensor]:
        """Return the outputs of a file by their names, for the output (1, frame, ...) of a network."""
        output = self.format.to_multi_accdoa(network_output)[0]
        if self.array == "stereo":
            fold_for_stereo(output)
        if self.format.distance:  # an empty track has no distance, as after the averaging of windows
            output = output * (output[..., :3].norm(dim=-1, keepdim=True) > 0)
        if self.other is not None:
            output = classify_tensor(output, self.other)
        return self._merged(output) | {"accdoa": output}

    def _merged(self, output: Tensor) -> dict[str, Tensor]:
        """Return the activity, the direction and any distance of each track of multi-ACCDOA (frame, class, track, xyz).

        As in `targets.multi_accdoa.decode`, the tracks above the threshold are merged if they are close to each other.
        The first of them gets the highest activity, the direction of their sum and their mean distance. The others
        become zero. A track below the threshold stays as it is.
        """
        lengths = output[..., :3].norm(dim=-1)
        is_active = lengths > output.new_tensor(self.thresholds)[:, None]
        groups = group_tracks(output[..., :3] * is_active[..., None], self.merge_degrees, torch).float()
        groups = groups + torch.eye(groups.shape[-1]) * ~is_active[..., None]  # (frame, class, track, track)
        sums = groups @ output

        direction = F.normalize(sums[..., :3], dim=-1)
        if shape_of(self.array).kind != "solid":
            direction = folded_for(self.array, direction, torch)
            if not tells_elevation(self.array):
                direction = direction * direction.new_tensor([1, 1, 0])
            direction = F.normalize(direction, dim=-1)
        sources = {"activity": (groups * lengths[..., None, :]).amax(-1).clamp_max(1), "direction": direction}
        if output.shape[-1] > 3:
            sources["distance"] = sums[..., 3] / groups.sum(-1).clamp_min(1)
        return sources
