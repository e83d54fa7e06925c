"""Maxima and averages over windows."""

from collections.abc import Sequence

from cltensor._compiler.graph import Node
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import int32, int64
from cltensor._ops import reduce
from cltensor._ops.activations import Activation, activate
from cltensor._ops.elementwise import binary, call, cast
from cltensor._ops.layers.pooling import pool
from cltensor._ops.layers.resample import Stretch, resample
from cltensor._ops.primitives import DIVIDE, MULTIPLY
from cltensor._ops.views import coordinate, reshape
from cltensor._tensor import Tensor, wrap
from cltensor._tensor.memoise import memoised
from cltensor.nn._functions.operands import ChannelLayout, read_real, widen
from cltensor.nn._functions.windows import Images, Padding, Sizes, Slide, per_axis, slides, window

#: How much of the window from `$a * $b` to `$a * $b + $c` lies between `$d` and `$e`.
_OVERLAP = Signature("overlap", (int64,) * 5, int32, "min($a * $b + $c, $e) - max($a * $b, $d)")


@memoised
def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    layout: ChannelLayout = "NCHW",
    activation: Activation = None,
) -> Tensor:
    """The largest value in each window. Padding never wins, and NaN always does.

    `stride` defaults to `kernel_size`. With `ceil_mode`, a last window that hangs over the end is
    kept if it starts inside the input. `layout` and `padding` are as in `conv2d`.
    """
    name = "max_pool2d"
    images = Images(name, read_real(name, input), layout)
    axes = _pool_slides(name, images, kernel_size, stride, dilation, padding)
    largest = pool(images.x, window(name, axes, ceil_mode), "max")
    return _finish(images, largest, activation)


@memoised
def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    layout: ChannelLayout = "NCHW",
    activation: Activation = None,
) -> Tensor:
    """The mean of each window, whose arguments are as in `max_pool2d`.

    Padding counts as zeros if `count_include_pad`, and otherwise not at all; what `ceil_mode` lets
    hang over the padding never counts. `divisor_override` replaces the count.
    """
    name = "avg_pool2d"
    if divisor_override == 0:
        raise ValueError(f"{name}: divisor_override must not be zero")
    images = Images(name, read_real(name, input), layout)
    axes = _pool_slides(name, images, kernel_size, stride, 1, padding)
    total = pool(images.x, window(name, axes, ceil_mode), "sum")
    if divisor_override is not None:
        return _finish(images, binary(DIVIDE, total, float(divisor_override)), activation)
    down, across = (_counted(total, 1 + at, axes[at], count_include_pad) for at in (0, 1))
    if isinstance(down, float) and isinstance(across, float):
        return _finish(images, binary(DIVIDE, total, down * across), activation)
    return _finish(images, binary(DIVIDE, total, binary(MULTIPLY, down, across)), activation)


@memoised
def adaptive_avg_pool2d(
    input: Tensor,
    output_size: int | Sequence[int | None],
    *,
    layout: ChannelLayout = "NCHW",
    activation: Activation = None,
) -> Tensor:
    """The means of `output_size` bins that cover the image. `None` keeps an axis as it is.

    Bin `i` of `m` in a length of `n` runs from `floor(i * n / m)` to `ceil((i + 1) * n / m)`.
    """
    name = "adaptive_avg_pool2d"
    images = Images(name, read_real(name, input), layout)
    batch, height, width, channels = images.x.shape
    if not height * width:
        raise ValueError(f"{name}: the input's spatial size {images.lengths} is empty")
    asked = list(output_size) if isinstance(output_size, Sequence) else [output_size]
    wanted = [images.lengths[at % 2] if n is None else n for at, n in enumerate(asked)]
    rows, columns = per_axis(name, "output_size", wanted, 2)
    if height % rows or width % columns:
        means = resample(images.x, "bins", [Stretch(1, height, rows), Stretch(2, width, columns)])
    else:
        bins = (batch, rows, height // rows, columns, width // columns, channels)
        means = reduce.mean(widen(reshape(images.x, bins)), (2, 4), keepdims=False)
    return _finish(images, means, activation)


def _pool_slides(
    name: str, images: Images, size: Sizes, stride: Sizes | None, dilation: Sizes, padding: Padding
) -> list[Slide]:
    axes = slides(name, images.lengths, size, size if stride is None else stride, dilation, padding)
    if any(max(axis.before, axis.after) >= axis.extent for axis in axes):
        raise ValueError(
            f"{name}: padding {padding} leaves a window with nothing in it: it must be less than "
            f"the kernel's span, {tuple(axis.extent for axis in axes)}"
        )
    return axes


def _counted(total: Node, axis: int, slide: Slide, counts_padding: bool) -> Node | float:
    """How many of each window's cells along `axis` count toward its mean."""
    start, end = slide.before, slide.before + slide.length
    if counts_padding:
        start, end = 0, end + slide.after
    if not start and (total.shape[axis] - 1) * slide.stride + slide.size <= end:
        return float(slide.size)
    index = coordinate(total.shape, axis, total.device)
    return cast(call(_OVERLAP, index, slide.stride, slide.size, start, end), total.dtype)


def _finish(images: Images, result: Node, activation: Activation) -> Tensor:
    return wrap(images.restore(cast(activate(result, activation), images.x.dtype)))
