"""The families of Hugging Face audio encoders that `AudioEncoder` can use: Whisper, AST, wav2vec 2.0, HuBERT and WavLM.

The layers come from the package transformers, but the preprocessing does not. That package preprocesses in NumPy, and
pads every clip to 30 s for Whisper and to 10 s for AST. Here, each family computes its input in torch, without such
padding.
"""

import warnings
from collections.abc import Mapping
from importlib import import_module
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seldkit.errors import UserError, short_list

ENCODER_RATE = 16000
"""The sample rate of all these encoders, in Hz."""
# Whisper and AST both take windows of 25 ms, every 10 ms.
_WINDOW = 400
_HOP = 160
_HOPS_PER_LABEL = 10


def transformers(module: str = "") -> Any:
    """Import transformers, or one of its modules. This is done late, as the package is optional and slow to import."""
    return import_module(f"transformers.{module}" if module else "transformers")


class EncoderFamily(nn.Module):
    """An encoder maps audio (batch, sample) at 16 kHz to embeddings (batch, step, size), at its own frame rate."""

    class_name: ClassVar[str]
    """The class in transformers that reads the pretrained weights."""
    weight_prefix: ClassVar[str] = ""
    """The prefix of the encoder's weights in the state dict of the class `class_name`."""
    config_keys: ClassVar[tuple[str, ...]]
    """The keys of config.json that define the encoder. No other key is stored or used."""
    fixed_config: ClassVar[dict[str, Any]] = {}
    """The settings that are the same for every encoder of the family."""
    preprocessing: ClassVar[dict[str, Any]] = {}
    """The keys of preprocessor_config.json that are used, with their defaults."""
    size: int
    """The length of an embedding."""
    most_frames: int
    """The longest audio that the encoder takes at once, in label frames of 100 ms."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        super().__init__()
        self.description = description
        self.body = self.build_layers(description)
        self.size = self.body.config.hidden_size

    @classmethod
    def build_layers(cls, description: Mapping[str, Any]) -> Any:
        """Return the module of transformers for this description, with random weights."""
        layers_class = cls.layers_class()
        settings = {key: description[key] for key in cls.config_keys}
        return layers_class(layers_class.config_class(**settings, **cls.fixed_config))

    @classmethod
    def layers_class(cls) -> Any:
        """Return the class in transformers that holds the encoder alone."""
        return getattr(transformers(), cls.class_name)

    def load_pretrained(self, weights: Mapping[str, Tensor]) -> None:
        """Copy the encoder's weights from the state dict of the class `class_name`."""
        names = list(self.body.state_dict())
        missing = [name for name in names if self.weight_prefix + name not in weights]
        if missing:
            raise UserError(f"encoder {self.description['source']}: its files lack the weights {short_list(missing)}")
        self.body.load_state_dict({name: weights[self.weight_prefix + name] for name in names})

    def _add_mel_filters(self, fft: int, lowest_hz: float, **style: Any) -> None:
        """Add the buffer `mel_filters` (FFT bin, mels)."""
        mels = self.description["num_mel_bins"]
        with warnings.catch_warnings(action="ignore"):  # AST has one band that holds no FFT bin, by design
            bank = transformers("audio_utils").mel_filter_bank(
                fft // 2 + 1, mels, lowest_hz, ENCODER_RATE / 2, ENCODER_RATE, **style
            )
        self.register_buffer("mel_filters", torch.from_numpy(bank).float(), persistent=False)


class Whisper(EncoderFamily):
    """The encoder of Whisper (Radford et al. 2022) gives one embedding every 20 ms. Its decoder is not kept."""

    class_name = "WhisperModel"
    weight_prefix = "encoder."
    config_keys = (
        *("num_mel_bins", "max_source_positions", "d_model", "encoder_layers", "encoder_attention_heads"),
        *("encoder_ffn_dim", "activation_function", "dropout", "attention_dropout", "activation_dropout"),
    )
    mel_filters: Tensor

    def __init__(self, description: Mapping[str, Any]) -> None:
        super().__init__(description)
        self.most_frames = 2 * description["max_source_positions"] // _HOPS_PER_LABEL
        self._add_mel_filters(_WINDOW, 0, norm="slaney", mel_scale="slaney")

    @classmethod
    def layers_class(cls) -> Any:
        """Return the class in transformers that holds the encoder alone."""
        return transformers("models.whisper.modeling_whisper").WhisperEncoder

    def forward(self, audio: Tensor) -> Tensor:
        """Map audio (batch, sample) to embeddings (batch, step, size)."""
        with torch.autocast(audio.device.type, enabled=False):
            window = torch.hann_window(_WINDOW, device=audio.device)
            # The frames are centred, and the one at the very end is left out.
            padded = F.pad(audio[:, None], (_WINDOW // 2, _WINDOW // 2 - _HOP), "reflect")[:, 0]
            power = torch.fft.rfft(padded.unfold(1, _WINDOW, _HOP) * window).abs().square().mT
            bels = (self.mel_filters.T @ power).clamp_min(1e-10).log10()
            bels = bels.maximum(bels.amax((1, 2), keepdim=True) - 8)  # Whisper's floor is 80 dB under the peak

        states = F.gelu(self.body.conv2(F.gelu(self.body.conv1((bels + 4) / 4)))).mT
        states = states + self.body.embed_positions.weight[: states.shape[1]]
        states = F.dropout(states, self.body.dropout, self.training)
        for layer in self.body.layers:
            states = layer(states, None)
        return self.body.layer_norm(states)


class Ast(EncoderFamily):
    """The Audio Spectrogram Transformer (AST; Gong et al. 2021) encodes small patches of a spectrogram.

    The embeddings of all patches at one time step are averaged.
    """

    class_name = "ASTModel"
    config_keys = (
        *("num_mel_bins", "max_length", "patch_size", "frequency_stride", "time_stride", "hidden_size"),
        *("num_hidden_layers", "num_attention_heads", "intermediate_size", "hidden_act", "qkv_bias"),
        *("layer_norm_eps", "hidden_dropout_prob", "attention_probs_dropout_prob"),
    )
    preprocessing: ClassVar = {"do_normalize": True, "mean": -4.2677393, "std": 4.5689974}  # AudioSet's statistics
    mel_filters: Tensor
    _FFT = 512
    _PREEMPHASIS = 0.97

    def __init__(self, description: Mapping[str, Any]) -> None:
        super().__init__(description)
        self.bands, most_steps = self.body.embeddings.get_shape(self.body.config)
        self.most_frames = most_steps * description["time_stride"] // _HOPS_PER_LABEL
        self._add_mel_filters(self._FFT, 20, mel_scale="kaldi", triangularize_in_mel_space=True)

    def forward(self, audio: Tensor) -> Tensor:
        """Map audio (batch, sample) to embeddings (batch, step, size)."""
        config = self.body.config
        step_samples = _HOP * config.time_stride
        steps = (audio.shape[1] + step_samples - 1) // step_samples
        with torch.autocast(audio.device.type, enabled=False):
            spectrogram = self._filter_bank(audio, (steps - 1) * config.time_stride + config.patch_size)

        # The sequence starts with two special tokens. The patches follow, band by band.
        embeddings = self.body.embeddings
        token_positions, patch_positions = embeddings.position_embeddings.tensor_split([2], dim=1)
        tokens = torch.cat([embeddings.cls_token, embeddings.distillation_token], 1) + token_positions
        patch_positions = patch_positions.unflatten(1, (self.bands, -1))[:, :, :steps].flatten(1, 2)
        patches = embeddings.patch_embeddings(spectrogram) + patch_positions
        states = embeddings.dropout(torch.cat([tokens.expand(audio.shape[0], -1, -1), patches], 1))
        for layer in self.body.layers:
            states = layer(states, None)
        return self.body.layernorm(states[:, 2:]).unflatten(1, (self.bands, steps)).mean(1)

    def _filter_bank(self, audio: Tensor, length: int) -> Tensor:
        """Return Kaldi's log-mel filter bank (batch, `length`, mels) of audio (batch, sample), as AST scales it."""
        frames = audio.unfold(1, _WINDOW, _HOP)
        frames = frames - frames.mean(2, keepdim=True)
        frames = frames - self._PREEMPHASIS * torch.cat([frames[..., :1], frames[..., :-1]], 2)
        window = torch.hann_window(_WINDOW, periodic=False, device=audio.device)
        power = torch.fft.rfft(frames * window, self._FFT).abs().square()
        log_mels = (power @ self.mel_filters).clamp_min(torch.finfo(torch.float32).eps).log()
        log_mels = F.pad(log_mels, (0, 0, 0, length - log_mels.shape[1]))
        if not self.description["do_normalize"]:
            return log_mels
        return (log_mels - self.description["mean"]) / (2 * self.description["std"])


class Wav2Vec2(EncoderFamily):
    """wav2vec 2.0 (Baevski et al. 2020) takes the samples themselves, and gives one embedding every 20 ms."""

    class_name = "Wav2Vec2Model"
    config_keys: ClassVar[tuple[str, ...]] = (
        *("conv_dim", "conv_stride", "conv_kernel", "conv_bias", "feat_extract_norm", "feat_extract_activation"),
        *("num_conv_pos_embeddings", "num_conv_pos_embedding_groups", "do_stable_layer_norm", "hidden_size"),
        *("num_hidden_layers", "num_attention_heads", "intermediate_size", "hidden_act", "layer_norm_eps"),
        *("feat_proj_dropout", "hidden_dropout", "attention_dropout", "activation_dropout"),
    )
    # Masking is off because it draws from NumPy's random generator, which a checkpoint does not restore. LayerDrop is
    # off because distributed training (DDP) needs every layer to run in every step.
    fixed_config: ClassVar = {"mask_time_prob": 0.0, "mask_feature_prob": 0.0, "layerdrop": 0.0}
    preprocessing: ClassVar = {"do_normalize": True}
    most_frames = 300  # any length works, but the cost of attention grows with the square of the length

    def __init__(self, description: Mapping[str, Any]) -> None:
        super().__init__(description)
        # transformers would ask for the gradient of the audio, which costs a backward pass through a frozen encoder.
        self.body.feature_extractor._requires_grad = False

    def forward(self, audio: Tensor) -> Tensor:
        """Map audio (batch, sample) to embeddings (batch, step, size)."""
        if self.description["do_normalize"]:
            audio = F.layer_norm(audio, audio.shape[1:], eps=1e-7)
        return self.body(audio).last_hidden_state


class Hubert(Wav2Vec2):
    """HuBERT (Hsu et al. 2021) has nearly the same layers as wav2vec 2.0."""

    class_name = "HubertModel"
    config_keys = (*Wav2Vec2.config_keys, "feat_proj_layer_norm", "conv_pos_batch_norm")


class WavLm(Wav2Vec2):
    """WavLM (Chen et al. 2022) adds relative positions to the attention of wav2vec 2.0."""

    class_name = "WavLMModel"
    config_keys = (*Wav2Vec2.config_keys, "num_buckets", "max_bucket_distance")


FAMILIES: dict[str, type[EncoderFamily]] = {
    "audio-spectrogram-transformer": Ast,
    "whisper": Whisper,
    "wav2vec2": Wav2Vec2,
    "hubert": Hubert,
    "wavlm": WavLm,
}
"""The family for each `model_type` in config.json."""
