"""CLBlast's float32 matmul as shipped, if its shared library can be loaded."""

import ctypes

import numpy as np
import pyopencl as cl

import cltensor as ct
from benchmarks.harness import median_seconds

_ROW_MAJOR, _NOT_TRANSPOSED = 101, 111


def sgemm_seconds(a: np.ndarray, b: np.ndarray) -> float | None:
    try:
        library = ctypes.CDLL("libclblast.so.1")
    except OSError:
        return None
    (rows, depth), columns = a.shape, b.shape[1]
    queue = cl.CommandQueue(cl.Context([ct.zeros(0).device.handle]))
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    arrays = (a, b, np.zeros((rows, columns), np.float32))
    buffers = [cl.Buffer(queue.context, flags, hostbuf=array) for array in arrays]
    size, real = ctypes.c_size_t, ctypes.c_float
    left, right, result = (
        (ctypes.c_void_p(buffer.int_ptr), size(0), size(array.shape[1]))
        for buffer, array in zip(buffers, arrays, strict=True)
    )

    def run() -> None:
        status = library.CLBlastSgemm(
            *(_ROW_MAJOR, _NOT_TRANSPOSED, _NOT_TRANSPOSED, size(rows), size(columns), size(depth)),
            *(real(1), *left, *right, real(0), *result),
            *(ctypes.byref(ctypes.c_void_p(queue.int_ptr)), None),
        )
        if status:
            raise RuntimeError(f"CLBlastSgemm returned {status}")

    return median_seconds(run, lambda _: queue.finish())
