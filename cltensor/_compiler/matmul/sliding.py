"""Depthwise convolution, pooling and their gradients, which treat each channel alone.

Their kernels share the products' epilogues.
"""

from math import prod

import numpy as np

from cltensor._compiler.graph import Window
from cltensor._compiler.matmul import operands
from cltensor._compiler.matmul.problem import Problem
from cltensor._compiler.terms import Run
from cltensor._core.dtypes import C_STORAGE_TYPES, C_TYPES, DType, compute_dtype
from cltensor._core.shapes import ceil_divide, power_of_two_above
from cltensor._runtime.programs import fill_source

#: By core: what an absent tap counts as, and how a tap joins the total.
_KINDS = {
    "depthwise": ("0", "fma(x, weight, total)"),
    "sum": ("0", "total + x"),
    "max": ("-INFINITY", "select(total, x, isgreater(x, total) | isnan(x))"),
}
_PIXELS = (4, 2)
_LONGEST_SPAN = 16
_MOST_SUMMED_TAPS = 9
_MOST_UNROLLED_TAPS = 16
_GPU_GROUP = 128


def tap_dtype(window: Window) -> DType:
    """What holds the number of a tap, or one more."""
    return np.min_scalar_type(prod(window.size))


class _Sliding:
    """What all these kernels need: vectors of channels, a grid over them, and the images' slots."""

    def __init__(self, problem: Problem) -> None:
        traits, product, a = problem.draft.traits, problem.product, problem.operands["a"]
        assert problem.method.window is not None
        self.problem, self.window, self.dtype = (
            problem,
            problem.method.window,
            compute_dtype(a.dtype),
        )
        on_cpu = traits.kind == "cpu"
        self.lanes = max(min(traits.vector_bytes // self.dtype.itemsize, 16), 2) if on_cpu else 4
        self.writer = writer = problem.writer(self.lanes)
        self.arguments = writer.arguments
        self.arguments.headers[fill_source("window.cl", **operands.window_slots(self.window))] = (
            None
        )
        channel_axis = product.image_axes[-1]
        self.channels = Run(problem.work.lengths[channel_axis], (channel_axis,))
        multiplier = problem.columns // self.channels.length
        is_aligned = multiplier == 1 and operands.moves_vectors(a, self.channels, self.lanes)
        #: Unrolled, lane-by-lane loads take a CPU seconds to build.
        self.is_unrolled = is_aligned or not on_cpu
        self.slots: dict[str, object] = {
            "attributes": "__attribute__((reqd_work_group_size(1, 1, 1)))" if on_cpu else "",
            "T": C_TYPES[self.dtype],
            "stored": C_STORAGE_TYPES[a.dtype],
            "widen": operands.widened(a.dtype, self.dtype),
            "lanes": self.lanes,
            "aligned": int(is_aligned),
            "a": operands.origin(writer, a),
            "b": operands.origin(writer, b) if (b := problem.operands.get("b")) else "",
            "images": operands.images(writer, a, product.image_axes, self.window),
            "channel_stride": writer.stride(a, channel_axis),
            "multiplier": multiplier,
            "columns": writer.count("column"),
            "epilogue": problem.epilogue(writer),
        }
        #: How many work-items share a pixel's channels, and the shape of a work-group.
        self.across, self.group = 1, (1, 1)
        if not on_cpu:
            self.across = vectors = ceil_divide(problem.columns, self.lanes)
            width = max(min(vectors & -vectors, 32), min(power_of_two_above(vectors), 4))
            self.group = width, min(_GPU_GROUP, traits.max_group_size) // width

    def stretch(self) -> tuple[int, int]:
        """How many neighbouring outputs, and how many taps of a row, to take at once."""
        width, stride, dilation = (
            self.window.size[1],
            self.window.stride[1],
            self.window.dilation[1],
        )
        reach = (width - 1) * dilation + 1
        if not self.is_unrolled or reach > _LONGEST_SPAN:
            return 1, 1
        return next((n for n in _PIXELS if (n - 1) * stride + reach <= _LONGEST_SPAN), 1), width

    def matrix_slots(self) -> dict[str, object]:
        """The slots for an operand `b` that has a row for each depth, if there is one."""
        problem, b = self.problem, self.problem.operands.get("b")
        if b is None:
            return dict.fromkeys(("depth_stride", "b_stride", "b_aligned"), "")
        axes = tuple(problem.product.columns)
        columns = Run(problem.columns, axes) if axes else self.channels
        return {
            "depth_stride": self.writer.stride(b, problem.work.reduced[0]),
            "b_aligned": int(operands.moves_vectors(b, columns, self.lanes)),
            "b_stride": self.writer.stride(b, columns.axis),
        }


def lower_sliding(problem: Problem) -> None:
    """A depthwise convolution or a pool, on `slide.cl`."""
    if problem.method.is_transposed:
        _lower_filter_gradient(problem)
        return
    sliding = _Sliding(problem)
    window, arguments = sliding.window, sliding.arguments
    pixels, taps = sliding.stretch()
    if problem.method.core == "max" and window.stride[1] > 1 and problem.draft.traits.kind == "gpu":
        pixels = 1  # Such windows share too little to pay for the registers.
    per_line = ceil_divide(window.output[1], pixels)
    stretches = problem.rows // window.output[1] * per_line
    identity, absorb = _KINDS[problem.method.core]
    arguments.launch(
        "slide",
        (sliding.across, stretches),
        sliding.group,
        **sliding.slots,
        **sliding.matrix_slots(),
        pixels=pixels,
        taps=taps,
        unroll_rows=_unrolling(sliding.is_unrolled and window.size[0] <= 3),
        is_weighted=int("b" in problem.operands),
        identity=identity,
        absorb=absorb,
        stretches=arguments.integer(stretches, "stretches"),
        stretches_per_line=arguments.integer(per_line, "stretches_per_line"),
    )


def lower_pool_gradient(problem: Problem) -> None:
    """Either pass, on the file that has the core's name."""
    sliding = _Sliding(problem)
    taps = prod(sliding.window.size)
    sliding.arguments.launch(
        problem.method.core,
        (sliding.across, problem.rows),
        sliding.group,
        **sliding.slots,
        rows=sliding.writer.count("row"),
        tap=C_TYPES[tap_dtype(sliding.window)],
        mask="long" if sliding.dtype.itemsize == 8 else "int",
        has_winners=int("b" in problem.operands),
        unroll=_unrolling(sliding.is_unrolled and taps <= _MOST_UNROLLED_TAPS),
    )


def _lower_filter_gradient(problem: Problem) -> None:
    sliding = _Sliding(problem)
    (height, width), arguments = sliding.window.size, sliding.arguments
    pixels, taps = sliding.stretch()
    rows = height if taps == width and height * width <= _MOST_SUMMED_TAPS else 1
    blocks = height * width // (rows * taps)
    arguments.launch(
        "slide_filters",
        (sliding.across, problem.splits, blocks),
        (*sliding.group, 1),
        **sliding.slots,
        **sliding.matrix_slots(),
        pixels=pixels,
        rows_at_once=rows,
        taps=taps,
        splits=arguments.integer(problem.splits, "splits"),
        depth=arguments.integer(problem.depth, "depth"),
        split_depth=arguments.integer(problem.split_depth, "split_depth"),
    )


def _unrolling(is_wanted: bool) -> str:
    return "UNROLL" if is_wanted else '_Pragma("unroll 1")'
