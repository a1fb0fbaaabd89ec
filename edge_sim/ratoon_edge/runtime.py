"""Runs a TFLite graph from one frame to one vector, on LiteRT."""

import threading
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from ratoon_edge import media
from ratoon_edge.errors import ModelError
from ratoon_edge.media import MODALITIES, Frame

# A float input is declared as (pixel - FLOAT_CENTRE) / FLOAT_CENTRE; a uint8 input takes pixels as they are.
FLOAT_CENTRE = 127.5


class Graph:
    def __init__(self, content: bytes, threads: int = 1) -> None:
        try:
            self._interpreter = Interpreter(model_content=content, num_threads=threads)
            self._interpreter.allocate_tensors()
            self._input, *self._planes = self._interpreter.get_input_details()
            (self._output,) = self._interpreter.get_output_details()
            _, self.height, self.width, channels = (int(side) for side in self._input["shape"])
        except (ValueError, RuntimeError) as error:
            raise ModelError(f"the file is not a TFLite image model that runs here: {error}") from error
        if channels != 3 or self._input["dtype"] not in (np.uint8, np.float32):
            raise ModelError("the model must take one [1, height, width, 3] picture, as uint8 or float32")
        # Each further input is one plane, and is named for its modality.
        self.modalities = tuple(str(plane["name"]) for plane in self._planes)
        if not set(self.modalities) <= set(MODALITIES):
            raise ModelError(f"the model takes inputs that this library does not know: {', '.join(self.modalities)}")
        self.outputs = int(self._output["shape"][-1])
        self._lock = threading.Lock()

    def frame(self, content: bytes) -> Frame:
        return media.decode(content, self.width, self.height, self.modalities)

    def run(self, frame: Frame) -> NDArray[Any]:
        """The output as the graph holds it: quantised, if the graph is."""
        batch: NDArray[Any] = frame[None, ..., :3]
        if self._input["dtype"] == np.float32:
            batch = (batch.astype(np.float32) - FLOAT_CENTRE) / FLOAT_CENTRE
        with self._lock:
            self._interpreter.set_tensor(self._input["index"], batch)
            for channel, plane in enumerate(self._planes, 3):
                self._interpreter.set_tensor(plane["index"], frame[None, ..., channel : channel + 1])
            try:
                self._interpreter.invoke()
            except RuntimeError as error:
                raise ModelError(f"the model does not run here: {error}") from error
            return np.ravel(self._interpreter.get_tensor(self._output["index"]))

    def dequantise(self, output: NDArray[Any]) -> NDArray[np.float32]:
        scale, zero_point = self._output["quantization"]
        values = output.astype(np.float32)
        return (values - np.float32(zero_point)) * np.float32(scale) if scale else values
