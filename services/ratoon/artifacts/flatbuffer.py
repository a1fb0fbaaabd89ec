"""Edits a TFLite graph in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from numpy.typing import ArrayLike, NDArray

Op = schema.BuiltinOperator
Type = schema.TensorType


class Editor:
    def __init__(self, content: bytes) -> None:
        # This also inlines weights that the quantizer left outside the flatbuffer, where the zip will go.
        self.model = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
        self.graph = self.model.subgraphs[0]

    def content(self) -> bytes:
        return bytes(flatbuffer_utils.convert_object_to_bytearray(self.model))

    def code(self, operator: Any) -> int:
        return int(flatbuffer_utils.get_builtin_code_from_operator_code(self.model.operatorCodes[operator.opcodeIndex]))

    def is_constant(self, tensor: int) -> bool:
        return self.model.buffers[self.graph.tensors[tensor].buffer].data is not None

    def tidy(self) -> None:
        """Drops the tensors that nothing uses, and shortens the others' names, which can be a paragraph each."""
        graph = self.graph
        used = sorted({one for op in graph.operators for one in (*op.inputs, *op.outputs)} - {-1})
        index = {old: new for new, old in enumerate(used)} | {-1: -1}
        graph.tensors = [graph.tensors[old] for old in used]
        for holder in (graph, *graph.operators):
            holder.inputs, holder.outputs = ([index[one] for one in side] for side in (holder.inputs, holder.outputs))
        for entry in (entry for one in self.model.signatureDefs or [] for entry in (*one.inputs, *one.outputs)):
            entry.tensorIndex = index[entry.tensorIndex]
        for number, tensor in enumerate(graph.tensors):
            tensor.name = str(number).encode()
        kept = {holder.buffer for holder in (*graph.tensors, *(self.model.metadata or []))}
        self.model.buffers = [one if n in kept else schema.BufferT() for n, one in enumerate(self.model.buffers)]

    def buffer(self, data: bytes) -> int:
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def set_metadata(self, name: bytes, data: bytes) -> None:
        """Writes a metadata entry. One that is there is overwritten, so that the rest of the file stays put."""
        entries = list(self.model.metadata or [])
        if existing := [entry for entry in entries if entry.name == name]:
            self.model.buffers[existing[0].buffer] = schema.BufferT(data=np.frombuffer(data, np.uint8))
        else:
            self.model.metadata = [*entries, schema.MetadataT(name=name, buffer=self.buffer(data))]

    def tensor(
        self,
        name: str,
        kind: int,
        shape: Sequence[int],
        *,
        data: NDArray[Any] | None = None,
        scale: ArrayLike | None = None,
        zero_point: int = 0,
    ) -> int:
        tensor = schema.TensorT(name=name.encode(), type=kind, shape=list(shape))
        if data is not None:
            tensor.buffer = self.buffer(data.tobytes())
        if scale is not None:
            scales = np.atleast_1d(np.asarray(scale, np.float32))
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=np.full(len(scales), zero_point, np.int64)
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def operator(
        self, code: int, inputs: list[int], output: int, options: Any = None, *, version: int = 1, first: bool = False
    ) -> int:
        """Adds an operator, and returns its output."""
        codes = self.model.operatorCodes
        known = [(flatbuffer_utils.get_builtin_code_from_operator_code(one), one.version) for one in codes]
        if (code, version) not in known:
            known.append((code, version))
            codes.append(schema.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=code, version=version))
        operator = schema.OperatorT(opcodeIndex=known.index((code, version)), inputs=inputs, outputs=[output])
        if options is not None:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        self.graph.operators.insert(0 if first else len(self.graph.operators), operator)
        return output

    def set_input(self, tensor: int, name: str) -> None:
        self.graph.inputs = [tensor]
        for signature in self.model.signatureDefs or []:
            signature.inputs = [schema.TensorMapT(name=name.encode(), tensorIndex=tensor)]

    def name_inputs(self, names: Sequence[str]) -> None:
        """Puts the signature's inputs in this order, and names their tensors as it does."""
        tensors = {entry.name.decode(): entry.tensorIndex for entry in self.model.signatureDefs[0].inputs}
        self.graph.inputs = [tensors[name] for name in names]
        for name, tensor in tensors.items():
            self.graph.tensors[tensor].name = name.encode()

    def set_output(self, tensor: int, name: str) -> None:
        self.graph.outputs = [tensor]
        for signature in self.model.signatureDefs or []:
            signature.outputs = [schema.TensorMapT(name=name.encode(), tensorIndex=tensor)]
