"""BSDIFF40 patches between artifacts."""

import io
import zipfile

import bsdiff4
import bsdiff4.core
import bsdiff4.format
import numpy as np


def diff(old: bytes, new: bytes) -> bytes:
    """Where the graphs line up, byte is subtracted from byte.

    That is quick, and smaller too: bsdiff's search gives up on a head in which most weights moved by a step,
    and stores it whole.
    """
    length = _graph_length(new)
    if length != _graph_length(old):
        return bytes(bsdiff4.diff(old, new))
    change = np.frombuffer(new, np.uint8, length) - np.frombuffer(old, np.uint8, length)
    _, steps, tail_change, extra = bsdiff4.format.read_patch(io.BytesIO(bsdiff4.diff(old[length:], new[length:])))
    first = b"".join(bsdiff4.core.encode_int64(number) for number in (length, 0, 0))
    patch = io.BytesIO()
    bsdiff4.format.write_patch(patch, len(new), first + steps, change.tobytes() + tail_change, extra)
    return patch.getvalue()


def _graph_length(artifact: bytes) -> int:
    with zipfile.ZipFile(io.BytesIO(artifact)) as files:
        return files.infolist()[0].header_offset
