"""Depthwise convolution and pooling, and the gradient of depthwise filters.

Their kernels, `slide.cl` and `slide_filters.cl`, share the products' epilogues.
"""

from math import prod

from cltensor._compiler.matmul import operands
from cltensor._compiler.matmul.problem import Problem
from cltensor._compiler.terms import Run
from cltensor._core.dtypes import C_STORAGE_TYPES, C_TYPES, DType
from cltensor._core.shapes import ceil_divide, power_of_two_above
from cltensor._runtime.device import Traits
from cltensor._runtime.programs import fill_source

#: By core: what an absent tap counts as, and how a tap joins the total.
_KINDS = {
    "depthwise": ("0", "fma(x, weight, total)"),
    "sum": ("0", "total + x"),
    "max": ("-INFINITY", "select(total, x, isgreater(x, total) | isnan(x))"),
}
_LONGEST_SPAN = 16
_MOST_SUMMED_TAPS = 9
_GPU_GROUP = 128


def channel_lanes(traits: Traits, dtype: DType) -> int:
    """How many channels a work-item takes at once."""
    return max(min(traits.vector_bytes // dtype.itemsize, 16), 2) if traits.kind == "cpu" else 4


def channel_grid(traits: Traits, vectors: int) -> tuple[int, tuple[int, int]]:
    """How many work-items share a pixel's `vectors` of channels, and the shape of a work-group."""
    if traits.kind == "cpu":
        return 1, (1, 1)
    across = max(min(vectors & -vectors, 32), min(power_of_two_above(vectors), 4))
    return vectors, (across, min(_GPU_GROUP, traits.max_group_size) // across)


def lower_sliding(problem: Problem) -> None:
    traits, window, product = problem.draft.traits, problem.method.window, problem.product
    assert window is not None
    on_cpu = traits.kind == "cpu"
    lanes = channel_lanes(traits, problem.dtype)
    writer = problem.writer(lanes)
    arguments, a = writer.arguments, problem.operands["a"]
    arguments.headers[fill_source("window.cl", **operands.window_slots(window))] = None
    channel_axis = product.image_axes[-1]
    channels = Run(problem.work.lengths[channel_axis], (channel_axis,))
    multiplier = problem.columns // channels.length
    is_aligned = multiplier == 1 and operands.moves_vectors(a, channels, lanes)
    slots: dict[str, object] = {
        "attributes": "__attribute__((reqd_work_group_size(1, 1, 1)))" if on_cpu else "",
        "T": C_TYPES[problem.dtype],
        "stored": C_STORAGE_TYPES[a.dtype],
        "widen": operands.widened(a.dtype, problem.dtype),
        "lanes": lanes,
        "aligned": int(is_aligned),
        "a": operands.origin(writer, a),
        "images": operands.images(writer, a, product.image_axes, window),
        "channel_stride": writer.stride(a, channel_axis),
        "multiplier": multiplier,
        "columns": writer.count("column"),
        "epilogue": problem.epilogue(writer),
    }
    slots |= dict.fromkeys(("b", "depth_stride", "b_stride", "b_aligned"), "")
    if b := problem.operands.get("b"):
        columns = Run(problem.columns, tuple(product.columns)) if product.columns else channels
        slots |= {
            "b": operands.origin(writer, b),
            "depth_stride": writer.stride(b, problem.work.reduced[0]),
            "b_aligned": int(operands.moves_vectors(b, columns, lanes)),
            "b_stride": writer.stride(b, columns.axis),
        }
    is_unrolled = is_aligned or not on_cpu  # Unrolled, lane-by-lane loads take seconds to build.
    across, group = channel_grid(traits, ceil_divide(problem.columns, lanes))

    if problem.method.is_transposed:
        blocks = ceil_divide(prod(window.size), _MOST_SUMMED_TAPS if is_unrolled else 1)
        arguments.launch(
            "slide_filters",
            (across, problem.splits, blocks),
            (*group, 1),
            **slots,
            taps=ceil_divide(prod(window.size), blocks),
            splits=arguments.integer(problem.splits, "splits"),
            depth=arguments.integer(problem.depth, "depth"),
            split_depth=arguments.integer(problem.split_depth, "split_depth"),
        )
        return

    width, reach = window.size[1], (window.size[1] - 1) * window.dilation[1] + 1
    taps = width if reach <= _LONGEST_SPAN else 1
    pixels = next((n for n in (4, 2) if (n - 1) * window.stride[1] + reach <= _LONGEST_SPAN), 1)
    if not is_unrolled:
        taps = pixels = 1
    per_line = ceil_divide(window.output[1], pixels)
    stretches = problem.rows // window.output[1] * per_line
    identity, absorb = _KINDS[problem.method.core]
    arguments.launch(
        "slide",
        (across, stretches),
        group,
        **slots,
        pixels=pixels,
        taps=taps,
        unroll_rows="UNROLL" if is_unrolled and window.size[0] <= 3 else '_Pragma("unroll 1")',
        is_weighted=int("b" in problem.operands),
        identity=identity,
        absorb=absorb,
        stretches=arguments.integer(stretches, "stretches"),
        stretches_per_line=arguments.integer(per_line, "stretches_per_line"),
    )
