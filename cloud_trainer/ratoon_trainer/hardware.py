"""Makes torch run well on what is at hand, for every strategy alike."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def device() -> torch.device:
    # By its number, since the current device is set for one thread only.
    return torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")


def mixed_precision() -> torch.autocast:
    """FP16 on CUDA, as in paper 1. A CPU uses bfloat16 only if it has instructions for it."""
    if device().type == "cuda":
        return torch.autocast("cuda", torch.float16)
    return torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported())


@contextmanager
def accelerated(module: nn.Module, threads: int) -> Iterator[None]:
    """Within the block the module is on the device, and tuned for it. Afterwards it is plain, and ready to export."""
    torch.set_num_threads(threads)
    _keep_freed_memory()
    module.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    slow = [layer for layer in module.modules() if device().type == "cpu" and _slow_in_bfloat16(layer)]
    for layer in slow:
        layer.__class__ = _FullPrecisionConv
    try:
        yield
    finally:
        for layer in slow:
            layer.__class__ = nn.Conv2d
        module.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]


def _slow_in_bfloat16(layer: nn.Module) -> bool:
    # oneDNN has no fast bfloat16 kernel for the gradients of these depthwise convolutions.
    return type(layer) is nn.Conv2d and layer.groups > 1 and (layer.stride[0] > 1 or layer.kernel_size[0] > 3)


class _FullPrecisionConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).to(input.dtype)


def _keep_freed_memory() -> None:
    """By default glibc maps and unmaps each large tensor, and a step spends much of its time in page faults."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
