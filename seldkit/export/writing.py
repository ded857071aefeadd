"""Exporting a model: trace it, describe it, check it against torch, and only then write the file."""

import copy
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from seldkit.common.files import replacing
from seldkit.errors import UserError
from seldkit.export.graph import Graph
from seldkit.export.stream import StreamGraph
from seldkit.microphones import array_name, channel_count, kind_of
from seldkit.models.audio_encoder import AudioEncoder
from seldkit.models.model import Model

_PACKAGES = ("onnx", "onnxruntime", "onnxscript")
_TRACED_FRAMES = 23  # no other axis has this size, and it is no multiple of a layer's stride
_MOST_BYTES = 2**31 - 2**24  # an ONNX file holds 2 GB, including its graph


def export_model(model: Model, thresholds: np.ndarray, array: str, path: Path, streams: bool = False) -> float:
    """Write a model as an ONNX file, and return the largest difference from torch that the check has found.

    `thresholds` is (class,). `array` is the format of the audio that the file will take. If it `streams`, the file
    takes one label frame at a time, and has its state as an input and an output.
    """
    if missing := [name for name in _PACKAGES if not find_spec(name)]:
        raise UserError(f"exporting needs the package {missing[0]}; pip install 'seldkit[export]'")
    # These are imported late, because they need the optional packages.
    from seldkit.export.checking import check
    from seldkit.export.metadata import describe, metadata_of
    from seldkit.export.tracing import trace

    _check_destination(path)
    _check_model(model, array)
    # Tracing can leave its placeholders in a module, so it gets a copy.
    model = replace(model, extractor=copy.deepcopy(model.extractor), network=copy.deepcopy(model.network)).to("cpu")
    graph = Graph(model, thresholds, array).eval()
    stream = StreamGraph(graph) if streams else None
    with replacing(path) as scratch:
        scratch.touch()  # a folder that cannot be written to should fail before the long work
        if stream:
            audio = torch.zeros(graph.frame_samples, channel_count(array))
            inputs = {"audio": audio, "state": torch.zeros(stream.state_size)}
            file = trace(stream, inputs, [*graph.sources.names, "next_state"], any_length=False)
        else:
            audio = torch.zeros(_traced_frames(model) * graph.frame_samples - 7, channel_count(array))
            file = trace(graph, {"audio": audio}, graph.sources.names, any_length=True)
        describe(file, metadata_of(graph, stream))
        content = file.SerializeToString()
        error = check(content, graph, stream)
        scratch.write_bytes(content)
        _check_destination(path)  # another program may have made the file in the meantime
    return error


def _traced_frames(model: Model) -> int:
    """Return the length, in label frames, of the example on which a model is traced.

    If the example gives an axis the size 1, the exporter may keep that size for all inputs. A pretrained encoder cuts
    its audio into pieces of two lengths. So its example gives two pieces of each.
    """
    encoders = [layer for layer in model.network.modules() if isinstance(layer, AudioEncoder)]
    return max((4 * encoder.model.most_frames - 2 for encoder in encoders), default=_TRACED_FRAMES)


def _check_destination(path: Path) -> None:
    """Raise a `UserError` unless the path is free, or holds an earlier export."""
    import onnx

    from seldkit.export.metadata import PRODUCER

    if path.suffix.lower() != ".onnx":
        raise UserError(f"{path}: the name of the file must end in .onnx")
    if not path.exists():
        return
    try:
        is_ours = path.is_file() and onnx.load_model_from_string(path.read_bytes()).producer_name == PRODUCER
    except Exception:  # the file can hold anything
        is_ours = False
    if not is_ours:
        raise UserError(f"{path}: exists, and is not a file that seldkit has exported; choose another name")


def _check_model(model: Model, array: str) -> None:
    """Raise a `UserError` if the model cannot take audio of this array, or is too large for one file."""
    needed = model.extractor.array
    if array != needed and not (needed == "foa" and kind_of(array) == "mic"):
        raise UserError(f"the model needs the array {array_name(needed)}, and cannot take {array_name(array)}")
    if sum(tensor.nbytes for tensor in model.network.state_dict().values()) > _MOST_BYTES:
        raise UserError("the model cannot be exported: its weights take over 2 GB, the limit of an ONNX file")
