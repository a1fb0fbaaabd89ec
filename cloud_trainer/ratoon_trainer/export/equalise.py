"""Evens out the channels of a float graph before it is quantised, without changing what it computes.

An int8 activation has one grid for all its channels, and in mobile networks one channel can be a hundred times
the others, which then round to nothing. A convolution, with or without ReLU, commutes with scaling a channel:
so the layer that makes it can divide it, and the layers that read it multiply it back.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from ratoon.artifacts.flatbuffer import Editor, Op
from ratoon_edge.photo import Pixels

CONVOLUTIONS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D)
SCALE_FREE = (schema.ActivationFunctionType.NONE, schema.ActivationFunctionType.RELU)
# A channel that the photos hardly excite may still fire on others, so none is raised further than this.
MOST_GAIN = 16
# A dense reader's weights have one grid for all its inputs too, so it takes over only part of the unevenness.
DENSE_SHARE = 0.5


def equalise(content: bytes, pictures: Sequence[Pixels]) -> bytes:
    editor = Editor(content)
    groups = _groups(editor)
    peaks = _peaks(content, pictures, [tensor for tensors, _, _ in groups for tensor in tensors])
    for tensors, makers, readers in groups:
        peak = np.max([peaks[tensor] for tensor in tensors], axis=0) + 1e-12
        share = DENSE_SHARE if any(editor.code(reader) == Op.CONV_2D for reader in readers) else 1
        factors = (np.maximum(peak / peak.max(), 1 / MOST_GAIN) ** share).astype(np.float32)
        for maker in makers:
            along = (-1, 1, 1, 1) if editor.code(maker) == Op.CONV_2D else (-1,)
            _multiply(editor, maker, 1, (1 / factors).reshape(along))
            _multiply(editor, maker, 2, 1 / factors)
        for reader in readers:
            _multiply(editor, reader, 1, factors)
    editor.tidy()
    return editor.content()


def _groups(editor: Editor) -> list[tuple[set[int], list[Any], list[Any]]]:
    """Tensors that must be scaled alike, with the convolutions that make and read them, where nothing else does."""
    graph = editor.graph
    linked, fixed = DisjointSet(range(len(graph.tensors))), {*graph.inputs, *graph.outputs}
    makers, readers = defaultdict(list), defaultdict(list)
    for operator in graph.operators:
        code, output = editor.code(operator), operator.outputs[0]
        is_free = getattr(operator.builtinOptions, "fusedActivationFunction", SCALE_FREE[0]) in SCALE_FREE
        shapes = [graph.tensors[tensor].shape for tensor in (output, *operator.inputs) if tensor >= 0]
        if code in CONVOLUTIONS and len(shapes) == 4 and shapes[1][-1] == shapes[2][-1]:
            readers[operator.inputs[0]].append(operator)
            makers[output].append(operator)
            fixed |= set() if is_free else {output}
        elif code in (Op.PAD, Op.MEAN, Op.ADD) and is_free and shapes[0][-1] == shapes[1][-1]:
            for source in operator.inputs[: 2 if code == Op.ADD else 1]:
                linked.merge(source, output)
                fixed |= {source} if editor.is_constant(source) else set()
        else:
            fixed |= {*operator.inputs, *operator.outputs}
    return [
        (
            tensors,
            [one for t in sorted(tensors) for one in makers[t]],
            [one for t in sorted(tensors) for one in readers[t]],
        )
        for tensors in linked.subsets()
        if not tensors & fixed and tensors & makers.keys()
    ]


def _peaks(content: bytes, pictures: Sequence[Pixels], tensors: list[int]) -> dict[int, NDArray[np.float32]]:
    interpreter = Interpreter(model_content=content, num_threads=1, experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    peaks: dict[int, Any] = dict.fromkeys(tensors, 0)
    for picture in pictures:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], picture[None].astype(np.float32))
        interpreter.invoke()
        for tensor in tensors:
            values = interpreter.get_tensor(tensor)
            peaks[tensor] = np.maximum(peaks[tensor], np.abs(values).reshape(-1, values.shape[-1]).max(axis=0))
    return peaks


def _multiply(editor: Editor, operator: Any, position: int, factors: NDArray[np.float32]) -> None:
    # Into a new tensor, since the converter lets layers share equal constants.
    old = editor.graph.tensors[operator.inputs[position]]
    values = np.frombuffer(editor.model.buffers[old.buffer].data, np.float32).reshape(old.shape) * factors
    name = f"equalised/{len(editor.graph.tensors)}"
    operator.inputs[position] = editor.tensor(name, old.type, old.shape, data=values)
