"""Runs a bundle in this process, through build/libnputune-rt.so."""

import ctypes
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from benchlib import ROOT

LIBRARY = ROOT / "build/libnputune-rt.so"
EMULATE, NO_PINNING = 1, 8  # flags of nputune_rt.h


class Options(ctypes.Structure):
    _fields_ = [("size", ctypes.c_uint32), ("flags", ctypes.c_uint32), ("threads", ctypes.c_int32)]


class Tensor(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("dims", ctypes.POINTER(ctypes.c_int64)),
        ("bytes", ctypes.c_size_t),
        ("data", ctypes.POINTER(ctypes.c_uint8)),
    ]

    def view(self) -> NDArray[Any]:
        memory = np.ctypeslib.as_array(self.data, (self.bytes,))
        dtype = onnx.helper.tensor_dtype_to_np_dtype(self.type)
        array: NDArray[Any] = memory.view(dtype).reshape(self.dims[: self.rank])
        return array


def load_library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(LIBRARY))
    library.nputune_error.restype = library.nputune_time_source.restype = ctypes.c_char_p
    library.nputune_input.restype = library.nputune_output.restype = ctypes.POINTER(Tensor)
    library.nputune_run_seconds.restype = ctypes.c_double
    library.nputune_close.restype = None
    return library


class Bundle:
    """A loaded bundle, for a `with` statement. Only its first input and output are used."""

    def __init__(self, path: Path, flags: int = 0, threads: int = 0) -> None:
        self.library, self.model = load_library(), ctypes.c_void_p()
        options = ctypes.byref(Options(ctypes.sizeof(Options), flags, threads))
        self.check(self.library.nputune_open(os.fsencode(path), options, ctypes.byref(self.model)))

    def __enter__(self) -> "Bundle":
        return self

    def __exit__(self, *_: object) -> None:
        self.library.nputune_close(self.model)

    def check(self, status: int) -> None:
        if status:
            sys.exit(self.library.nputune_error().decode(errors="replace"))

    def run(self, values: NDArray[Any]) -> NDArray[Any]:
        self.library.nputune_input(self.model, 0).contents.view()[...] = values
        self.check(self.library.nputune_run(self.model))
        return np.array(self.library.nputune_output(self.model, 0).contents.view())

    def time_ms(self, values: NDArray[Any]) -> float:
        """Runs once, and returns the library's own figure for the time."""
        self.run(values)
        return 1e3 * float(self.library.nputune_run_seconds(self.model))

    def time_source(self) -> str:
        return str(self.library.nputune_time_source(self.model).decode())
