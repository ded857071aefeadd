"""The features of a whole recording that lies in memory as one tensor.

`Extractor.extract` reads its recording from a file, block by block, which a graph cannot do. The functions here take
its place, and call the same code for the computation.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seldkit.features.extractor import Extractor
from seldkit.features.noise_floor import magnitude_test
from seldkit.features.salsa import Salsa
from seldkit.features.waveform import Waveform
from seldkit.io.encoder import filter_taps


def recording_features(extractor: Extractor, audio: Tensor, frames: int) -> Tensor:
    """Return the first `frames` frames (1, plane, frame, bins) of audio (sample, channel). Zeros follow its end."""
    samples = audio.shape[0]
    options = extractor.options
    lead = extractor.lead_samples
    waveform = F.pad(audio, (0, 0, lead, extractor.samples_for(frames) - lead - samples))[None]
    if isinstance(extractor, Waveform):
        planes = extractor.waveform_planes(waveform)
        if extractor.beside is None:
            return planes
        return torch.cat([recording_features(extractor.beside, audio, frames), planes], 1)
    if isinstance(extractor, Salsa):
        is_loud = magnitude_test(audio[:, 0], extractor.window, options.hop, extractor.spatial_bins, frames)
        return extractor.of_loud_bins(waveform, is_loud[None])

    features = extractor(waveform)
    if not options.top_db:
        return features
    levels, others = features.tensor_split([extractor.channels], 1)
    peaks = levels.narrow(2, 0, torch.sym_max(samples // options.hop, 1)).amax((2, 3), keepdim=True)
    return torch.cat([levels.maximum(peaks - options.top_db), others], 1)


class FoaEncoder(nn.Module):
    """This layer applies the filters of `io.encoder`, which turn the microphones of an array into FOA."""

    taps: Tensor
    """The impulse responses (4, channel, tap), reversed in time because torch's convolution is a correlation."""

    def __init__(self, array: str, rate: int) -> None:
        super().__init__()
        self.register_buffer("taps", torch.tensor(filter_taps(array, rate), dtype=torch.float32).flip(-1).contiguous())

    def forward(self, audio: Tensor) -> Tensor:
        """Map the microphones (sample, channel) to FOA (sample, 4)."""
        return F.conv1d(audio.T[None], self.taps, padding=self.taps.shape[-1] // 2)[0].T
