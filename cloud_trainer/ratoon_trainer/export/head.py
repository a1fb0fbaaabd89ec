"""Writes a classifier head into a converted file, in milliseconds and without torch."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ratoon_trainer.candidate import Head
from ratoon_trainer.export.flatbuffer import Editor, Op, Type

PREFIX = "ratoon_head/"


def write_head(content: bytes, head: Head) -> bytes:
    """Takes an encoder, or a model whose head it replaces. The new head may have more classes."""
    editor = Editor(content)
    features = _remove_head(editor)
    is_int8 = editor.graph.tensors[features].type == Type.INT8
    logits = (_int8_logits if is_int8 else _fp16_logits)(editor, features, head)
    # Softmax is in float: steps of 1/256 would erase every candidate after the first few.
    output = editor.tensor(f"{PREFIX}probabilities", Type.FLOAT32, (1, len(head.bias)))
    editor.operator(Op.SOFTMAX, [logits], output, schema.SoftmaxOptionsT(beta=1.0))
    editor.set_output(output, "probabilities")
    return editor.content()


def _remove_head(editor: Editor) -> int:
    """Returns the encoder's output. A head's tensors, buffers and operators are always the last."""
    graph = editor.graph
    ours = [index for index, tensor in enumerate(graph.tensors) if tensor.name.startswith(PREFIX.encode())]
    if not ours:
        return int(graph.outputs[0])
    operators = [operator for operator in graph.operators if operator.outputs[0] in ours]
    (features,) = {tensor for operator in operators for tensor in operator.inputs} - set(ours)
    del editor.model.buffers[min(graph.tensors[index].buffer for index in ours if graph.tensors[index].buffer) :]
    del graph.operators[-len(operators) :]
    del graph.tensors[ours[0] :]
    return int(features)


def _int8_logits(editor: Editor, features: int, head: Head) -> int:
    shape = (1, len(head.bias))
    feature_scale = float(editor.graph.tensors[features].quantization.scale[0])
    # The second term keeps each bias well within int32.
    scales = np.maximum(np.abs(head.weight).max(axis=1) / 127, np.abs(head.bias) / feature_scale / 2**29)
    scales = np.maximum(scales, 1e-8).astype(np.float32)
    weight = np.round(head.weight / scales[:, None]).astype(np.int8)
    # Softmax ignores a shift, so the span is centred on zero, where int8 has all its steps to give it.
    low, high = head.span
    bias = np.round((head.bias - (low + high) / 2) / (scales * feature_scale)).astype(np.int32)
    inputs = [
        features,
        editor.tensor(f"{PREFIX}weight", Type.INT8, weight.shape, data=weight, scale=scales),
        editor.tensor(f"{PREFIX}bias", Type.INT32, bias.shape, data=bias, scale=scales * feature_scale),
    ]
    steps = editor.tensor(f"{PREFIX}steps", Type.INT8, shape, scale=max(high - low, 1e-3) / 255)
    editor.operator(Op.FULLY_CONNECTED, inputs, steps, schema.FullyConnectedOptionsT(), version=4)
    return editor.operator(Op.DEQUANTIZE, [steps], editor.tensor(f"{PREFIX}logits", Type.FLOAT32, shape), version=2)


def _fp16_logits(editor: Editor, features: int, head: Head) -> int:
    halves = head.weight.astype(np.float16)
    stored = editor.tensor(f"{PREFIX}halves", Type.FLOAT16, halves.shape, data=halves)
    weight = editor.tensor(f"{PREFIX}weight", Type.FLOAT32, halves.shape)
    editor.operator(Op.DEQUANTIZE, [stored], weight, version=3)
    bias = editor.tensor(f"{PREFIX}bias", Type.FLOAT32, head.bias.shape, data=head.bias.astype(np.float32))
    logits = editor.tensor(f"{PREFIX}logits", Type.FLOAT32, (1, len(head.bias)))
    return editor.operator(Op.FULLY_CONNECTED, [features, weight, bias], logits, schema.FullyConnectedOptionsT())
