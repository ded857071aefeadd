"""A pretrained audio encoder from Hugging Face, as a layer of a network.

A new network reads its encoder from the Hub or from a folder. A description of the encoder's architecture is stored
with the weights, so a trained model can be rebuilt from its model file alone. Such a file may come from someone whom
the user does not trust. So the description only chooses a family from `encoder_families.py` and gives its sizes. It
cannot name code to run.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seldkit.errors import UserError
from seldkit.events import FRAMES_PER_SECOND
from seldkit.models.encoder_families import ENCODER_RATE, FAMILIES, EncoderFamily, transformers
from seldkit.models.network import stored_weights

# Published encoders stay well below both limits.
_MOST_LAYERS = 128
_LARGEST_SIZE = 16384
_SOURCE_ADVICE = (
    "give a name on the Hugging Face Hub, or a folder with config.json, preprocessor_config.json and the weights"
)


class AudioEncoder(nn.Module):
    """This layer maps a waveform to one embedding for each label frame of 100 ms.

    `source` is a name on the Hugging Face Hub, or a folder. `rate` is the sample rate of the waveform in Hz.
    """

    uses_adamw = True
    """AdamW updates this layer even if the optimizer is Muon, whose steps are slow on such large matrices."""
    size: int
    """The length of an embedding."""
    architecture: Tensor
    """The description of the encoder, as the bytes of a JSON text, because a model file stores only tensors."""

    def __init__(self, source: str, rate: int) -> None:
        super().__init__()
        if not find_spec("transformers"):
            raise UserError(f"encoder {source}: needs the package transformers; pip install 'seldkit[huggingface]'")
        self.rate = rate
        stored = stored_weights()
        if stored is None:
            description, weights = _read_pretrained(source)
            self.model = _build(description)
            self.model.load_pretrained(weights)
            architecture = torch.tensor(list(json.dumps(description).encode()), dtype=torch.uint8)
        else:
            architecture, description = _find_description(stored, source)
            self.model = _build(description)
        self.register_buffer("architecture", architecture)
        self.size = self.model.size

    def forward(self, waveform: Tensor) -> Tensor:
        """Map one audio channel (batch, sample) to embeddings (batch, label frame, size).

        Audio that is longer than the encoder can take is encoded in pieces of about equal length.
        """
        frames = waveform.shape[1] * FRAMES_PER_SECOND // self.rate
        audio = resample(waveform.float(), frames * ENCODER_RATE // FRAMES_PER_SECOND).unflatten(1, (frames, -1))
        count = (frames + self.model.most_frames - 1) // self.model.most_frames
        if torch.compiler.is_compiling() and not isinstance(count, int):
            return self._encode_without_loop(audio, count)
        return torch.cat([self._encode(piece) for piece in audio.tensor_split(count, dim=1)], 1)

    def _encode(self, piece: Tensor) -> Tensor:
        """Map audio (batch, label frame, sample within the frame) to embeddings (batch, label frame, size)."""
        steps = self.model(piece.flatten(1))  # (batch, step, size), at the encoder's own frame rate
        return F.adaptive_avg_pool1d(steps.mT, piece.shape[1]).mT

    def _encode_without_loop(self, audio: Tensor, count: int) -> Tensor:
        """Encode audio (batch, label frame, sample within the frame) in `count` pieces, in a graph for any length.

        The first pieces may be one frame longer than the others. So there are two batches, one for each length.
        """
        batch, frames, _ = audio.shape
        long_frames = (frames + count - 1) // count
        long_count = frames - (long_frames - 1) * count
        # A batch cannot be empty. If there is no short piece, one frame stands in for it, and is dropped at the end.
        short_count = torch.sym_max(count - long_count, 1)
        short_frames = torch.sym_max((long_frames - 1) * torch.sym_min(count - long_count, 1), 1)
        batches = [(0, long_count, long_frames), (long_count * long_frames, short_count, short_frames)]
        embeddings = []
        for first, pieces, length in batches:
            starts = first + length * torch.arange(pieces, device=audio.device)
            places = (starts[:, None] + torch.arange(length, device=audio.device)).clamp_max(frames - 1)
            embeddings.append(self._encode(audio[:, places].flatten(0, 1)).reshape(batch, -1, self.size))
        return torch.cat(embeddings, 1).index_select(1, torch.arange(frames, device=audio.device))


def resample(waveform: Tensor, samples: int) -> Tensor:
    """Resample (batch, sample) to (batch, `samples`), by cutting its spectrum off or extending it with zeros."""
    if samples == waveform.shape[1]:
        return waveform
    return torch.fft.irfft(torch.fft.rfft(waveform, norm="forward"), samples, norm="forward")


def _read_pretrained(source: str) -> tuple[dict[str, Any], Mapping[str, Tensor]]:
    """Return the description and the weights of the encoder with this name or in this folder."""
    folder = Path(source)
    if (folder.is_absolute() or folder.is_dir()) and not (folder / "config.json").is_file():
        raise UserError(f"encoder {source}: is not a folder that holds a config.json; {_SOURCE_ADVICE}")
    library = transformers()
    try:
        with _quiet_loading():
            kind = library.PreTrainedConfig.get_config_dict(source)[0].get("model_type")
            if kind not in FAMILIES:
                raise UserError(
                    f"encoder {source}: its config.json gives the model_type {kind}; expected {' or '.join(FAMILIES)}"
                )
            family = FAMILIES[kind]
            # Naming the class, instead of asking AutoModel for it, means that no code comes from the source.
            pretrained, report = getattr(library, family.class_name).from_pretrained(
                source, dtype=torch.float32, output_loading_info=True
            )
            preprocessing, _ = library.FeatureExtractionMixin.get_feature_extractor_dict(source)
    except UserError:
        raise
    except Exception as error:  # transformers, the Hub's client and safetensors each have errors of their own
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"encoder {source}: cannot be read ({cause}); {_SOURCE_ADVICE}") from None

    if preprocessing.get("sampling_rate", ENCODER_RATE) != ENCODER_RATE:
        raise UserError(f"encoder {source}: is not made for audio at {ENCODER_RATE} Hz; choose one that is")
    description = {"source": source, "model_type": kind}
    description |= {key: getattr(pretrained.config, key) for key in family.config_keys}
    description |= {key: preprocessing.get(key, default) for key, default in family.preprocessing.items()}
    # transformers fills a missing weight with random values, so leave those out.
    weights = {name: tensor for name, tensor in pretrained.state_dict().items() if name not in report["missing_keys"]}
    return description, weights


@contextmanager
def _quiet_loading() -> Iterator[None]:
    """Hide the table in which transformers lists the weights that an encoder does not use, such as a classifier's."""
    logging = transformers().logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def _find_description(weights: Mapping[str, Any], source: str) -> tuple[Tensor, dict[str, Any]]:
    """Return the stored description of this encoder, as a tensor of bytes and as a dict.

    A network may have several encoders, so the description is chosen by its `source`.
    """
    for name, tensor in weights.items():
        if str(name).endswith(".architecture") and isinstance(tensor, Tensor) and tensor.numel() <= _LARGEST_SIZE:
            try:
                description = json.loads(bytes(tensor.tolist()))
            except (ValueError, TypeError, RecursionError):
                continue
            if isinstance(description, dict) and description.get("source") == source:
                return tensor.clone(), description
    raise UserError(f"encoder {source}: the model file is damaged, as it does not describe this encoder")


def _build(description: Mapping[str, Any]) -> EncoderFamily:
    """Return an encoder with this description and with random weights."""
    try:
        family = FAMILIES[description["model_type"]]
        for key in family.config_keys:
            _check_limit(key, description[key])
        for key in family.preprocessing:
            _check_limit(key, description[key] + 0.0)  # the sum fails for anything but a number
        # First build the layers on torch's meta device, whose tensors take no memory. `limit_network_size` can then
        # refuse a huge encoder before it is really built.
        with torch.device("meta"):
            family.build_layers(description)
        encoder = family(description)
        if encoder.most_frames < 1:
            raise ValueError("it takes less than 100 ms of audio")
        return encoder
    except UserError:
        raise
    except Exception as error:  # sizes that do not fit together can raise any kind of error in transformers
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise UserError(f"encoder {description['source']}: its architecture is not valid ({cause})") from None


def _check_limit(key: str, value: Any) -> None:
    """Raise a ValueError if a setting of an encoder holds a number or a list that is far too large."""
    values = value if isinstance(value, list | tuple) else [value]
    limit = _MOST_LAYERS if key.endswith("layers") else _LARGEST_SIZE
    if len(values) > _MOST_LAYERS or not all(isinstance(item, str) or abs(item) <= limit for item in values):
        raise ValueError(f"{key} is too large")
