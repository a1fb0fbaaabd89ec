"""Writes a head into a converted file, in milliseconds and without torch.

The same encoder and a head of the same shape always give the same layout, so that only weights that changed
are bytes that change.
"""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ratoon.artifacts.flatbuffer import Editor, Op, Type
from ratoon_trainer.candidate import Floats, Head

PREFIX = "ratoon_head/"


def write_head(content: bytes, head: Head) -> bytes:
    """Takes an encoder, or a model whose head it replaces. The new head may have more classes."""
    editor = Editor(content)
    features = _remove_head(editor)
    is_int8 = editor.graph.tensors[features].type == Type.INT8
    logits = (_int8_logits if is_int8 else _fp16_logits)(editor, features, head)
    # Softmax is in float: steps of 1/256 would erase every candidate after the first few.
    output = editor.tensor(f"{PREFIX}probabilities", Type.FLOAT32, (1, len(head.bias)))
    editor.operator(Op.SOFTMAX, [logits], output, schema.SoftmaxOptionsT(beta=head.scale))
    editor.set_output(output, "probabilities")
    return editor.content()


def write_count_head(encoder: bytes, head: Head) -> bytes:
    editor = Editor(encoder)
    features = int(editor.graph.outputs[0])
    output = _fp16_layer(editor, "count", features, head.weight, head.bias)
    if len(head.gates):
        gates = _fp16_layer(editor, "gates", features, head.gates, np.zeros(len(head.gates)))
        gated = editor.tensor(f"{PREFIX}gated", Type.FLOAT32, (1, len(head.gates)))
        editor.operator(Op.MUL, [output, gates], gated, schema.MulOptionsT())
        output = _fp16_layer(editor, "sum", gated, np.ones((1, len(head.gates))), np.zeros(1))
    editor.set_output(output, "count")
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
    if len(head.projection):
        steps = np.abs(head.projection).max(axis=1) / 127
        bias = -head.projection @ head.centre
        features = _int8_layer(editor, "projection", features, head.projection, steps, bias, head.reach)
    # Softmax ignores a shift, so the logits' range is centred on zero, where int8 has all its steps to give it.
    low, high = head.low / head.scale, head.high / head.scale
    step = np.array([head.step or np.abs(head.weight).max() / 127])
    codes = _int8_layer(editor, "classes", features, head.weight, step, head.bias - (low + high) / 2, (high - low) / 2)
    logits = editor.tensor(f"{PREFIX}logits", Type.FLOAT32, (1, len(head.bias)))
    return editor.operator(Op.DEQUANTIZE, [codes], logits, version=2)


def _int8_layer(
    editor: Editor, name: str, source: int, weight: Floats, steps: Floats, bias: Floats, reach: float
) -> int:
    """`steps` has the weights' grid for each row, or one for all. Outputs are resolved within `reach` of zero."""
    steps = np.maximum(steps, 1e-9).astype(np.float32)
    bias_steps = steps * editor.graph.tensors[source].quantization.scale[0]
    codes = np.round(weight / steps[:, None]).astype(np.int8)
    bias_codes = np.round(bias / bias_steps).clip(-(2**30), 2**30).astype(np.int32)
    inputs = [
        source,
        editor.tensor(f"{PREFIX}{name}/weight", Type.INT8, codes.shape, data=codes, scale=steps),
        editor.tensor(f"{PREFIX}{name}/bias", Type.INT32, bias.shape, data=bias_codes, scale=bias_steps),
    ]
    output = editor.tensor(f"{PREFIX}{name}", Type.INT8, (1, len(bias)), scale=max(reach, 1e-4) / 127)
    return editor.operator(Op.FULLY_CONNECTED, inputs, output, schema.FullyConnectedOptionsT(), version=4)


def _fp16_logits(editor: Editor, features: int, head: Head) -> int:
    if len(head.projection):
        features = _fp16_layer(editor, "projection", features, head.projection, -head.projection @ head.centre)
    return _fp16_layer(editor, "logits", features, head.weight, head.bias)


def _fp16_layer(editor: Editor, name: str, source: int, weight: Floats, bias: Floats) -> int:
    halves = editor.tensor(f"{PREFIX}{name}/halves", Type.FLOAT16, weight.shape, data=weight.astype(np.float16))
    floats = editor.tensor(f"{PREFIX}{name}/weight", Type.FLOAT32, weight.shape)
    inputs = [
        source,
        editor.operator(Op.DEQUANTIZE, [halves], floats, version=3),
        editor.tensor(f"{PREFIX}{name}/bias", Type.FLOAT32, bias.shape, data=bias.astype(np.float32)),
    ]
    output = editor.tensor(f"{PREFIX}{name}", Type.FLOAT32, (1, len(bias)))
    return editor.operator(Op.FULLY_CONNECTED, inputs, output, schema.FullyConnectedOptionsT())
