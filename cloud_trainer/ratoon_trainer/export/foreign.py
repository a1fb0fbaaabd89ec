"""Brings another team's TFLite classifier to our contract by adding operators around it. Its weights are untouched."""

import struct
from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ratoon.artifacts.flatbuffer import Editor, Op, Type
from ratoon.artifacts.metadata import ENTRY, NORMALIZATION_OPTIONS
from ratoon.errors import Invalid
from ratoon_edge.runtime import FLOAT_CENTRE, Graph

# The mean and deviation by which a model expects its pixels to be scaled.
Scaling = Sequence[Sequence[float]]
NORMALISATIONS: dict[str, Scaling] = {
    "-1..1": ([127.5], [127.5]),
    "0..1": ([0.0], [255.0]),
    "0..255": ([0.0], [1.0]),
    "imagenet": ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]),
}


def declared_normalisation(content: bytes) -> str | Scaling | None:
    """None where the model takes floats and its metadata does not say of what."""
    editor = _open(content)
    if editor.graph.tensors[editor.graph.inputs[0]].type != Type.FLOAT32:
        return "0..255"
    for entry in editor.model.metadata or []:
        if entry.name == ENTRY:
            data = bytes(editor.model.buffers[entry.buffer].data)
            root = flatbuffers.table.Table(data, struct.unpack_from("<I", data)[0])
            for unit in (unit for graph in _tables(root, 3) for one in _tables(graph, 2) for unit in _tables(one, 4)):
                if unit.GetSlot(4, 0, flatbuffers.number_types.Uint8Flags) == NORMALIZATION_OPTIONS:
                    options = flatbuffers.table.Table(data, unit.Indirect(unit.Pos + unit.Offset(6)))
                    floats = flatbuffers.number_types.Float32Flags
                    return [options.GetVectorAsNumpy(floats, options.Offset(slot)).tolist() for slot in (4, 6)]
    return None


def conform(content: bytes, normalisation: str | Scaling, classes: int) -> bytes:
    editor = _open(content)
    _conform_input(editor, NORMALISATIONS[normalisation] if isinstance(normalisation, str) else normalisation)
    output = editor.graph.outputs[0]
    if editor.graph.tensors[output].type != Type.FLOAT32:
        floats = editor.tensor("adopted/floats", Type.FLOAT32, editor.graph.tensors[output].shape)
        output = editor.operator(Op.DEQUANTIZE, [output], floats, version=2)
    editor.set_output(output, "probabilities")
    graph = Graph(editor.content())
    if graph.outputs != classes:
        raise Invalid(f"the model has {graph.outputs} outputs, but there are {classes} labels")
    scores = graph.run(np.full((graph.height, graph.width, 3), 128, np.uint8))
    # Rounding to 8 bits can take most of the sum from probabilities over many classes, but adds little.
    if scores.min() < 0 or scores.sum() > 1.25:
        softened = editor.tensor("adopted/probabilities", Type.FLOAT32, (1, classes))
        editor.operator(Op.SOFTMAX, [output], softened, schema.SoftmaxOptionsT(beta=1.0))
        editor.set_output(softened, "probabilities")
    return editor.content()


def _open(content: bytes) -> Editor:
    if not schema.Model.ModelBufferHasIdentifier(content.ljust(8), 0):
        raise Invalid("the file is not a TFLite model")
    try:
        editor = Editor(content)
    except (struct.error, ValueError, TypeError, IndexError) as error:
        raise Invalid(f"the TFLite model is cut off or damaged: {error}") from error
    graph = editor.graph
    if (len(graph.inputs), len(graph.outputs)) != (1, 1) or len(graph.tensors[graph.inputs[0]].shape) != 4:
        raise Invalid("the model must take one picture and give one score for each class")
    return editor


def _conform_input(editor: Editor, scaling: Scaling) -> None:
    """Operators are put in front one at a time, so this works back from the model towards the photo."""
    feed = editor.graph.inputs[0]
    tensor = editor.graph.tensors[feed]
    shape, grid = list(tensor.shape), tensor.quantization
    scale, zero_point = (grid.scale[0], grid.zeroPoint[0]) if tensor.type != Type.FLOAT32 else (None, 0)

    def before(code: int, kind: int, constant: Any = None, options: Any = None, shift: int = 0) -> int:
        source = editor.tensor(f"adopted/{code}", kind, shape, scale=scale, zero_point=zero_point + shift)
        inputs = [source]
        if constant is not None:
            of = Type.INT32 if constant.dtype == np.int32 else Type.FLOAT32
            inputs.append(editor.tensor(f"adopted/{code}/constant", of, constant.shape, data=constant))
        editor.operator(code, inputs, feed, options, first=True)
        return source

    if shape[1] == 3 and shape[3] != 3:
        shape = [1, shape[2], shape[3], 3]
        feed = before(Op.TRANSPOSE, tensor.type, np.array([0, 3, 1, 2], np.int32), schema.TransposeOptionsT())
    if tensor.type == Type.INT8:
        # An 8-bit input's grid spans the pixels' whole range, so its 256 codes are the pixels themselves.
        feed = before(Op.QUANTIZE, Type.UINT8, shift=128)
    elif tensor.type == Type.FLOAT32:
        mean, deviation = (np.array(part, np.float32) for part in scaling)
        feed = before(Op.ADD, Type.FLOAT32, (FLOAT_CENTRE - mean) / deviation, schema.AddOptionsT())
        feed = before(Op.MUL, Type.FLOAT32, FLOAT_CENTRE / deviation, schema.MulOptionsT())
    editor.set_input(feed, "image")


def _tables(table: Any, field: int) -> list[Any]:
    offset = table.Offset(4 + 2 * field)
    starts = (table.Vector(offset) + 4 * index for index in range(table.VectorLen(offset) if offset else 0))
    return [flatbuffers.table.Table(table.Bytes, table.Indirect(start)) for start in starts]
