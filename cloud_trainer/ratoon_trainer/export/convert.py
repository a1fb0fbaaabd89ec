"""Converts an encoder to TFLite: the one slow step of an export."""

import contextlib
import io
import os
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from ai_edge_quantizer import algorithm_manager, calibrator, qtyping, quantizer, recipe, recipe_manager
from ai_edge_quantizer.utils import qsv_utils
from torch import Tensor, nn

from ratoon.artifacts.flatbuffer import Editor, Op, Type
from ratoon.errors import Invalid
from ratoon_edge.photo import Pixels
from ratoon_edge.runtime import FLOAT_CENTRE
from ratoon_trainer import meter, network
from ratoon_trainer.candidate import Candidate, Spec
from ratoon_trainer.export.equalise import equalise
from ratoon_trainer.export.int8_check import suffers
from ratoon_trainer.network import Encoder
from ratoon_trainer.pool import Pool, spread

# Enough to find each activation's range; more only meets outliers, which coarsen the grid.
RANGE_PHOTOS = 48
# For the estimated finish: a conversion takes about as long as training on this many photos.
CONVERSION_COST = 2000
# The quantizer takes a larger tensor in chunks, and then fails on a convolution's scales. VGG has two.
LARGEST_INT8_KERNEL = 32 * 2**20

# The quantizer's calibrator turns this option on itself, and LiteRT then warns about it.
warnings.filterwarnings("ignore", ".*experimental_preserve_all_tensors")


@meter.timed("export")
def export_encoder(encoder: Encoder, spec: Spec, pool: Pool) -> Candidate:
    """A new candidate, which still lacks a head."""
    pool.photos.progress("converting", 0, 1)
    encoder = encoder.cpu().eval()
    # LiteRT crashes the process on a file with such scales.
    if not all(value.isfinite().all() for value in encoder.state_dict().values()):
        raise Invalid("training diverged, and left weights that are not numbers; lower learning_rate")
    content = None
    fits_int8 = all(one.ndim != 4 or one.nbytes <= LARGEST_INT8_KERNEL for one in encoder.parameters())
    if spec.precision == "int8" and not fits_int8:
        raise Invalid(f"{spec.backbone} has a convolution too large to convert to int8; set precision=auto")
    if spec.precision != "fp16" and fits_int8:
        pictures = [pool.photos.pixels(one.photo, spec.image_size) for one in spread(pool.train, RANGE_PHOTOS)]
        content = _int8(equalise(_convert(encoder, spec.image_size), pictures), pictures, pool.photos.threads)
    if content is None or (spec.precision == "auto" and suffers(content, encoder, pool)):
        content = _fp16(_convert(_FromUnitRange(encoder).eval(), spec.image_size, spec.modalities), spec.modalities)
    return Candidate(pool.shelf).with_parts(spec=spec, weights=network.serialise(encoder), encoder=content)


class _FromUnitRange(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, image: Tensor, depth: Tensor | None = None, thermal: Tensor | None = None) -> Tensor:
        pixels, planes = image * FLOAT_CENTRE + FLOAT_CENTRE, [one for one in (depth, thermal) if one is not None]
        features: Tensor = self.encoder(torch.cat([pixels, *planes], dim=3) if planes else pixels)
        return features


def _convert(module: nn.Module, size: int, modalities: Sequence[str] = ()) -> bytes:
    # Both are read on import. JAX only lowers operators here, and must not take the GPU from torch.
    os.environ.setdefault("LITERT_TORCH_SHOW_PROGRESS", "n")
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    import litert_torch

    inputs = {"image": torch.zeros(1, size, size, 3)} | {role: torch.zeros(1, size, size, 1) for role in modalities}
    return bytes(litert_torch.convert(module, sample_kwargs=inputs).model_content())


def _int8(content: bytes, pictures: list[Pixels], threads: int) -> bytes:
    manager = recipe_manager.RecipeManager()
    manager.load_quantization_recipe(recipe.static_wi8_ai8())
    # The default is a moving average of ranges, which clips the very activations that tell species apart.
    ranges = calibrator.Calibrator(content, num_threads=threads, qsv_update_func=qsv_utils.min_max_update)
    inputs = [{"image": picture[None].astype(np.float32)} for picture in pictures]
    # One black and one white pixel make every grid before the first convolution cover all of 0..255.
    inputs[0]["image"][0, 0, :2] = [[0], [255]]
    with contextlib.redirect_stderr(io.StringIO()):  # Not all its progress bars have a switch.
        ranges.calibrate({"serving_default": inputs}, manager)
        editor = Editor(_quantise(quantizer.Quantizer(content, recipe.static_wi8_ai8()), ranges.get_model_qsvs()))
    _widen_normalisation(editor)
    editor.tidy()
    # MediaPipe refuses an int8 input, so the graph takes uint8 and shifts it.
    signed = editor.graph.inputs[0]
    image = editor.tensor("image", Type.UINT8, editor.graph.tensors[signed].shape, scale=1.0)
    editor.operator(Op.QUANTIZE, [image], signed, first=True)
    editor.set_input(image, "image")
    return editor.content()


def _widen_normalisation(editor: Editor) -> None:
    """The converter shrinks the encoder's rows of means and gains back to three numbers, which is as slow in LiteRT."""
    for operator in editor.graph.operators[:2]:
        image, constant = (editor.graph.tensors[index] for index in operator.inputs[:2])
        if editor.code(operator) in (Op.SUB, Op.MUL) and list(constant.shape) == [3]:
            constant.shape = list(image.shape[2:])
            constant.buffer = editor.buffer(bytes(editor.model.buffers[constant.buffer].data) * image.shape[2])


def _fp16(content: bytes, modalities: Sequence[str] = ()) -> bytes:
    halver = quantizer.Quantizer(content)
    halves = qtyping.TensorQuantizationConfig(num_bits=16, dtype=qtyping.TensorDataType.FLOAT)
    config = qtyping.OpQuantizationConfig(
        weight_tensor_config=halves, compute_precision=qtyping.ComputePrecision.FLOAT, explicit_dequantize=True
    )
    halver.update_quantization_recipe(
        ".*", qtyping.TFLOperationName.ALL_SUPPORTED, config, algorithm_manager.AlgorithmName.FLOAT_CASTING
    )
    (editor := Editor(_quantise(halver, None))).name_inputs(["image", *modalities])
    return editor.content()


def _quantise(tool: quantizer.Quantizer, ranges: object) -> bytes:
    return bytes(tool.quantize(ranges, enable_progress_bar=False, enable_progress_report=False).quantized_model)
