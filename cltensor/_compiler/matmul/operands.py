"""OpenCL C for reading a product's operands: `matmul_operand.cl` and what it builds on."""

from collections.abc import Sequence
from math import gcd

from cltensor._compiler.conversions import convert, from_memory
from cltensor._compiler.graph import Matmul, Window
from cltensor._compiler.source import Writer
from cltensor._compiler.terms import Access, Run
from cltensor._core.dtypes import C_STORAGE_TYPES, C_TYPES, DType, float16
from cltensor._runtime.programs import fill_source


def declare_matrix(
    writer: Writer,
    name: str,
    access: Access,
    outer_axes: Sequence[int],
    dtype: DType,
    is_direct: bool = False,
) -> str:
    """A statement that declares the operand `name`: the matrix of `access` at index `batch`."""
    work = writer.work
    (depth_axis,) = work.reduced
    depth = Run(work.lengths[depth_axis], (depth_axis,))
    outer = Run(work.size(outer_axes), tuple(outer_axes)) if outer_axes else work.add_run(1)
    outer_step, depth_step = abs(access.stride(outer.axis)), abs(access.stride(depth_axis))
    is_along_depth = is_direct or 0 < depth_step <= outer_step or not outer_step
    is_aligned = moves_vectors(access, depth if is_along_depth else outer, 4)
    _add_headers(writer, "matmul_matrix.cl", name, access, dtype, is_along_depth, is_aligned)
    fields = (
        origin(writer, access, "batch"),
        writer.count("row" if name == "a" else "column"),
        writer.stride(access, outer.axis),
        writer.stride(access, depth_axis),
        writer.arguments.integer(depth.length, "segment"),
    )
    return f"const Operand_{name} {name} = {{{', '.join(fields)}}};"


def declare_patches(
    writer: Writer, access: Access, axes: Sequence[int], method: Matmul, groups: int, dtype: DType
) -> str:
    """A statement that declares `a`: the patches of the images `access`, in the group `batch`."""
    window, channel_axis = method.window, axes[-1]
    assert window is not None
    channels = writer.work.lengths[channel_axis] // groups
    is_aligned = moves_vectors(access, Run(channels, (channel_axis,)), 4)
    # Each is part of the source, so it is spelled out only for the core that gains by it.
    in_line, in_tap = gcd(window.output[1], 4) if method.is_transposed else 1, 1
    wanted = 16 if method.is_transposed else 64  # The entries that a warp reads at once.
    if method.core == "hopper_direct" and is_aligned and channels % wanted == 0:
        in_line, in_tap = 1, wanted
    slots = window_slots(window) | {"patches_in_line": in_line, "entries_in_tap": in_tap}
    is_along_depth = not method.is_transposed
    _add_headers(
        writer, "matmul_patches.cl", "a", access, dtype, is_along_depth, is_aligned, **slots
    )
    integer = writer.arguments.integer
    count, stride = integer(channels, "channels"), writer.stride(access, channel_axis)
    step, segment = stride, count
    if method.is_transposed:
        step = integer(window.stride[1] * access.stride(axes[2]), "step")
        segment = integer(window.output[1], "segment")
    fields = (
        f"{origin(writer, access)} + batch * {count} * {stride}",
        writer.count("row"),
        step,
        segment,
        stride,
        _divisor(writer, channels),
        images(writer, access, axes, window),
    )
    return f"const Operand_a a = {{{', '.join(fields)}}};"


def images(writer: Writer, access: Access, axes: Sequence[int], window: Window) -> str:
    """An initialiser for the `Images` of `window.cl`."""
    sizes = [writer.work.lengths[axis] for axis in axes[1:3]]
    down, across = map(_divisor_numbers, window.output)
    numbers = [*down, *across, *sizes, *window.before, *map(access.stride, axes[:3])]
    fields = [writer.arguments.integer(number, "image") for number in numbers]
    return "{{{{{}, {}, {}}}, {{{}, {}, {}}}, {}}}".format(*fields[:6], ", ".join(fields[6:]))


def window_slots(window: Window) -> dict[str, int]:
    return {
        f"{field}_{direction}": value
        for field in ("size", "stride", "dilation", "spacing")
        for direction, value in zip(("down", "across"), getattr(window, field), strict=True)
    }


def moves_vectors(access: Access, run: Run, width: int) -> bool:
    """Whether `access` can read `width` elements along `run` at once."""
    return (
        access.stride(run.axis) == 1 and run.length % width == 0 and access.is_aligned(run, width)
    )


def origin(writer: Writer, access: Access, *indices: str) -> str:
    """A pointer to the first element of `access` at the present value of `indices`."""
    assert access.storage is not None
    return f"{writer.arguments.buffer(access.storage)} + ({writer.address(access, indices)})"


def widened(stored: DType, dtype: DType) -> str:
    """The variable `value`, as it is in memory, converted to `dtype`."""
    return convert(from_memory("value", stored), stored, dtype)


def _divisor_numbers(value: int) -> tuple[int, int, int]:
    shift = (value - 1).bit_length()
    magic = (((1 << shift) - value) << 32) // value + 1
    return value, magic - (magic >> 31 << 32), shift  # The magic number travels as signed.


def _divisor(writer: Writer, value: int) -> str:
    numbers = _divisor_numbers(value)
    return f"{{{', '.join(writer.arguments.integer(number, 'divisor') for number in numbers)}}}"


def _add_headers(
    writer: Writer,
    locator: str,
    name: str,
    access: Access,
    dtype: DType,
    is_along_depth: bool,
    is_aligned: bool,
    **slots: int,
) -> None:
    widen_run = f"convert_{C_TYPES[dtype]}4(run)"
    if access.dtype == float16:
        widen_run = f"(float4)({', '.join(f'half_to_float(run.{lane})' for lane in 'xyzw')})"
    for file in (locator, "matmul_operand.cl"):
        header = fill_source(
            file,
            name=name,
            T=C_TYPES[dtype],
            stored=C_STORAGE_TYPES[access.dtype],
            along_depth=int(is_along_depth),
            aligned=int(is_aligned),
            widen=widened(access.dtype, dtype),
            widen_run=widen_run,
            **slots,
        )
        writer.arguments.headers[header] = None
