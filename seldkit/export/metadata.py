"""What an exported file says about itself, so that a program in any language can use it without other files."""

import json

import onnx

from seldkit import __version__
from seldkit.events import FRAMES_PER_SECOND
from seldkit.export.graph import Graph
from seldkit.export.stream import StreamGraph
from seldkit.geometry import FOA_CHANNELS, what_it_tells
from seldkit.microphones import FORMATS, array_name, channel_count, microphones_of

PRODUCER = "seldkit"
_FORMAT_VERSION = 1
_MEANINGS = {
    "audio": "(sample, channel): samples from -1 to 1, with the rate and the channels that the metadata gives",
    "activity": "(frame, class, track): from 0 to 1; there is a source where this is above the threshold of its class",
    "direction": "(frame, class, track, xyz): the unit vector towards the source",
    "distance": "(frame, class, track): the distance of the source in metres, or 0 if it is unknown",
    "accdoa": "(frame, class, track, 3 or 4): multi-ACCDOA before tracks are merged; a fourth value is in metres",
    "state": "zeros in the first call, and then the next_state of the call before",
    "next_state": "the state for the next call",
}


def metadata_of(graph: Graph, stream: StreamGraph | None) -> dict[str, str]:
    """Return the metadata of a graph or its stream. ONNX stores only text, so every value is written as JSON."""
    array = graph.array
    values: dict[str, object] = {
        "format": _FORMAT_VERSION,
        "network": graph.model.config.model.name,
        "features": graph.model.config.features.name,
        "classes": graph.model.classes,
        "thresholds": graph.sources.thresholds,
        "merge_degrees": graph.options.merge_degrees,
        "rate": graph.rate,
        "frame_seconds": 1 / FRAMES_PER_SECOND,
        "frame_samples": graph.frame_samples,
        "array": array_name(array),
        "channels": channel_count(array),
        "axes": "x points to the front, y to the left, and z up",
    }
    if stream:
        values |= {name: getattr(stream, name) for name in ("state_size", "delay_frames", "shift_samples")}
    else:
        values["window_frames"] = graph.window_frames
    if array == "foa":
        values |= {"channel_order": FOA_CHANNELS, "normalization": "sn3d"}
    elif array == "stereo":
        values["channel_order"] = "LR"
    else:
        values |= {"channel_order": "as in microphones", "microphones": microphones_of(array).microphones}
    if array not in FORMATS:
        values["directions"] = f"the array {what_it_tells(array)}"
    return {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}


def describe(file: onnx.ModelProto, metadata: dict[str, str]) -> None:
    """Store the metadata in a file, name its axes of varying length, and explain its inputs and outputs."""
    file.producer_name = PRODUCER
    file.producer_version = __version__
    file.doc_string = "Sound event localization and detection (SELD). See docs/export.md of seldkit."
    onnx.helper.set_model_props(file, metadata)
    for value in (*file.graph.input, *file.graph.output):
        if value.name in _MEANINGS:
            value.doc_string = _MEANINGS[value.name]
            first_axis = value.type.tensor_type.shape.dim[0]
            if not first_axis.HasField("dim_value"):
                first_axis.dim_param = "sample" if value.name == "audio" else "frame"
