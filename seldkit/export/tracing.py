"""Converting a torch module to ONNX."""

import io
import logging
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxscript import ir, optimizer
from torch import Tensor, nn

from seldkit.errors import UserError
from seldkit.export.operators import ExportableOperators

OPSET = 18
"""The version of ONNX's operators. It is the oldest that torch's exporter writes, so that old runtimes can read it."""
_IR_VERSION = 8  # the version of the file format that belongs to that opset


def trace(module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], any_length: bool) -> onnx.ModelProto:
    """Return the ONNX graph of a module, given an example of each of its inputs, and the names of its outputs.

    With `any_length`, the first axis of each input may have any length. Other axes keep the sizes of the examples.
    """
    examples = tuple(inputs.values())
    lengths = ({0: torch.export.Dim.DYNAMIC} if any_length else None,) * len(examples)
    try:
        # With the two settings, a size of 1 is no special case, and a size that torch cannot prove is taken on trust.
        # The finished file is checked at several lengths instead.
        with _quietly(), torch.no_grad(), torch.fx.experimental._config.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
            program = torch.export.export(
                _WithExportableOperators(module),
                (examples,),
                dynamic_shapes=(lengths,),
                strict=False,
                prefer_deferred_runtime_asserts_over_guards=True,
            )
            # The exporter's optimizer removes an addition of 1e-8 as if it were zero, so that silence gives NaN.
            converted = torch.onnx.export(
                program,
                input_names=list(inputs),
                output_names=outputs,
                opset_version=OPSET,
                optimize=False,
                verbose=False,
            )
            assert converted is not None
            _tidy(converted.model)
    except UserError:
        raise
    except Exception as error:  # a plug-in can make the exporter raise any kind of error
        raise UserError(f"the model cannot be exported: {_cause(error)}") from error
    return converted.model_proto


class _WithExportableOperators(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        self.training = False

    def forward(self, inputs: tuple[Tensor, ...]) -> Any:
        with ExportableOperators():
            return self.module(*inputs)


def _tidy(model: ir.Model) -> None:
    """Compute the constant parts of a graph, and remove the exporter's notes, which hold paths of this computer."""
    optimizer.inline(model)
    optimizer.fold_constants(model)
    optimizer.remove_unused_nodes(model)
    model.ir_version = _IR_VERSION
    for graph in model.graphs():
        graph.metadata_props.clear()
        for value in (*graph.inputs, *graph.initializers.values()):
            value.metadata_props.clear()
        for node in graph:
            node.metadata_props.clear()
            for value in node.outputs:
                value.metadata_props.clear()
                # The traced shapes are formulas that a runtime cannot read, and it works the shapes out by itself.
                if not value.is_graph_output():
                    value.shape = None


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the warnings and the partial graphs that torch prints for its developers while it exports."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(previous_level)


def _cause(error: BaseException) -> str:
    """Return the first line of the original error, after the line of the model's code that led to it."""
    while error.__cause__:
        error = error.__cause__
    libraries = [Path(package.__file__ or "").parent for package in (torch, ir)] + [Path(__file__).parent]
    places = [
        f"{frame.filename}:{frame.lineno}: "
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).is_file() and not any(map(Path(frame.filename).is_relative_to, libraries))
    ]
    first_line = str(error).strip().partition("\n")[0]
    return "".join(places[-1:]) + (first_line or type(error).__name__)
