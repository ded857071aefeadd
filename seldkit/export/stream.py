"""One step of a causal model on live audio, with all of its state as an input and an output."""

import torch
from torch import Tensor, nn

from seldkit.errors import UserError
from seldkit.export.features import FoaEncoder
from seldkit.export.graph import Graph
from seldkit.microphones import channel_count
from seldkit.models.causal import BlockStep, CausalNetwork


class StreamGraph(nn.Module):
    """This module takes one label frame of audio in each call. Its state is one flat tensor, which starts as zeros.

    The state holds the latest samples, and then the state of each layer that looks back.
    """

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        _check_causal(graph)
        assert isinstance(graph.network, CausalNetwork)
        self.extractor = graph.extractor
        self.encoder = graph.encoder
        self.sources = graph.sources
        self.delay_frames = graph.network.lookahead
        """The outputs of a call are for the audio that came this many calls earlier."""

        # The STFT and the encoder's filters need some samples on both sides of a frame. Waiting for the later ones
        # would cost a whole frame. So every frame starts a little earlier than its block.
        # The encoder uses up a margin at both ends, and the extractor then needs `_needed` samples for one frame.
        self._margin = self.encoder.taps.shape[-1] // 2 if isinstance(self.encoder, FoaEncoder) else 0
        self._needed = self.extractor.samples_for(self.extractor.options.frames_per_label)
        before = self.extractor.lead_samples + self._margin  # the samples that are read before a frame starts
        kept = max(self._needed + 2 * self._margin - graph.frame_samples, before)  # the samples of earlier blocks
        self.shift_samples = kept - before
        """Each frame starts this many samples before its block."""

        earlier_samples = torch.zeros(kept, channel_count(graph.array))
        features = self._features(torch.zeros(kept + graph.frame_samples, earlier_samples.shape[1]))
        self.step = BlockStep(graph.network, features)
        self._shapes = [state.shape for state in (earlier_samples, *self.step.first_states)]
        self.state_size = sum(shape.numel() for shape in self._shapes)

    def forward(self, audio: Tensor, state: Tensor) -> dict[str, Tensor]:
        """Return the outputs of `Sources` and "next_state", for audio (sample, channel) and a state (`state_size`,)."""
        parts = state.split([shape.numel() for shape in self._shapes])
        earlier_samples, *layer_states = (part.view(shape) for part, shape in zip(parts, self._shapes))
        samples = torch.cat([earlier_samples, audio])
        output, *layer_states = self.step(self._features(samples), *layer_states)
        new_parts = [samples[len(audio) :], *layer_states]
        return self.sources(output) | {"next_state": torch.cat([part.flatten() for part in new_parts])}

    def _features(self, samples: Tensor) -> Tensor:
        """Return one frame's features (1, plane, frame, bins) for the kept and the new samples (sample, channel)."""
        return self.extractor(self.encoder(samples).narrow(0, self._margin, self._needed)[None])


def _check_causal(graph: Graph) -> None:
    """Raise a `UserError` if a step of the model needs more of the future than its network's lookahead."""
    if not isinstance(graph.network, CausalNetwork):
        name = graph.model.config.model.name
        raise UserError(f"live audio needs a causal network, such as steernet_causal, and {name} is not causal")
    if graph.extractor.options.top_db:
        raise UserError("a stream cannot have features.top_db, which needs the peak of the whole recording")
    if graph.sources.other is not None:
        raise UserError("a stream cannot have decode.other_class, which looks a second ahead; set it to ''")
