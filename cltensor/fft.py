"""The Fourier transform extension of the array API standard.

Every transform runs on the device, for any length and along any axis. It keeps the precision of
its input: float16 is computed and returned in single precision, and integers and booleans take the
default real dtype. `norm` says which direction is divided by the length: "backward" for the
inverse, "forward" for the forward transform, or "ortho" for both, by its square root.
"""

import operator
from collections.abc import Sequence
from functools import cache
from typing import Literal, TypeAlias

from cltensor._api.arguments import node_of, tensor
from cltensor._api.manipulation import roll
from cltensor._compiler.graph import Node
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import C_TYPES, DType, compute_dtype, int64
from cltensor._core.shapes import as_integers, check_axes, check_axis, check_shape
from cltensor._ops.elementwise import call, cast, copy
from cltensor._ops.fourier.transforms import RealSide, transform
from cltensor._ops.views import coordinate
from cltensor._runtime.selection import DeviceLike, check_dtype, default_real, resolve_device
from cltensor._tensor import Tensor, TensorLike, wrap
from cltensor._tensor.memoise import memoised

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

_Norm: TypeAlias = Literal["backward", "ortho", "forward"]
_Integers: TypeAlias = Sequence[int] | None

#: The power of the length that divides a forward transform. The inverse takes the rest.
_FORWARD_POWER = {"backward": 0.0, None: 0.0, "ortho": 0.5, "forward": 1.0}


def fft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Tensor:
    """The discrete Fourier transform along `axis`, of `x` cut or padded with zeros to `n`."""
    return wrap(_along(node_of(x), n, axis, norm, False))


def ifft(
    x: TensorLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """The inverse of `fft` along `axis`, of `x` cut or padded with zeros to `n`."""
    return wrap(_along(node_of(x), n, axis, norm, True))


def rfft(
    x: TensorLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """The first `n // 2 + 1` elements of `fft` of real `x`. The rest are their conjugates."""
    return wrap(_along(node_of(x), n, axis, norm, False, "input"))


def irfft(
    x: TensorLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """The real signal of length `n` whose `rfft` is `x`. `n` is `2 * (len - 1)` unless given."""
    return wrap(_along(node_of(x), n, axis, norm, True, "output"))


def hfft(
    x: TensorLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """The real spectrum, of length `n`, of the Hermitian signal whose first half is `x`.

    `n` is `2 * (len - 1)` unless given.
    """
    return wrap(_along(node_of(x), n, axis, norm, False, "output"))


def ihfft(
    x: TensorLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """The inverse of `hfft`: the first `n // 2 + 1` elements of `ifft` of real `x`."""
    return wrap(_along(node_of(x), n, axis, norm, True, "input"))


def fftn(
    x: TensorLike, /, s: _Integers = None, axes: _Integers = None, norm: _Norm = "backward"
) -> Tensor:
    """`fft` along each of `axes`, with the lengths `s`, where -1 keeps a length.

    `axes` defaults to the last `len(s)` axes, or without `s` to all of them.
    """
    return wrap(_over(node_of(x), s, axes, norm, False))


def ifftn(
    x: TensorLike, /, s: _Integers = None, axes: _Integers = None, norm: _Norm = "backward"
) -> Tensor:
    """The inverse of `fftn`."""
    return wrap(_over(node_of(x), s, axes, norm, True))


def rfftn(
    x: TensorLike, /, s: _Integers = None, axes: _Integers = None, norm: _Norm = "backward"
) -> Tensor:
    """`fftn` of real `x`, with only the half that `rfft` keeps along the last of `axes`."""
    return wrap(_over(node_of(x), s, axes, norm, False, "input"))


def irfftn(
    x: TensorLike, /, s: _Integers = None, axes: _Integers = None, norm: _Norm = "backward"
) -> Tensor:
    """The real signal, with the lengths `s` along `axes`, whose `rfftn` is `x`."""
    return wrap(_over(node_of(x), s, axes, norm, True, "output"))


def fft2(
    x: TensorLike, /, s: _Integers = None, axes: _Integers = (-2, -1), norm: _Norm = "backward"
) -> Tensor:
    """`fftn`, by default over the last two axes. NumPy has this; the standard does not."""
    return fftn(x, s=s, axes=axes, norm=norm)


def ifft2(
    x: TensorLike, /, s: _Integers = None, axes: _Integers = (-2, -1), norm: _Norm = "backward"
) -> Tensor:
    """The inverse of `fft2`."""
    return ifftn(x, s=s, axes=axes, norm=norm)


def rfft2(
    x: TensorLike, /, s: _Integers = None, axes: _Integers = (-2, -1), norm: _Norm = "backward"
) -> Tensor:
    """`rfftn`, by default over the last two axes. NumPy has this; the standard does not."""
    return rfftn(x, s=s, axes=axes, norm=norm)


def irfft2(
    x: TensorLike, /, s: _Integers = None, axes: _Integers = (-2, -1), norm: _Norm = "backward"
) -> Tensor:
    """The inverse of `rfft2`."""
    return irfftn(x, s=s, axes=axes, norm=norm)


def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """The frequency of each element of `fft`'s result, for `n` samples that are `d` apart."""
    n = _check_length(n)
    return wrap(_frequencies(n, n, (n + 1) // 2, d, dtype, device))


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """The frequency of each element of `rfft`'s result, for `n` samples that are `d` apart."""
    n = _check_length(n)
    return wrap(_frequencies(n, n // 2 + 1, n + 1, d, dtype, device))


@memoised
def fftshift(x: TensorLike, /, axes: int | Sequence[int] | None = None) -> Tensor:
    """`x` rolled so that the zero frequency is in the middle of `axes`, or of all axes."""
    return _shift(x, axes, 1)


@memoised
def ifftshift(x: TensorLike, /, axes: int | Sequence[int] | None = None) -> Tensor:
    """The inverse of `fftshift`. The two differ along axes of odd length."""
    return _shift(x, axes, -1)


def _along(
    x: Node, n: int | None, axis: int, norm: _Norm, is_inverse: bool, real_side: RealSide = None
) -> Node:
    axis = check_axis(axis, len(x.shape))
    if n is None:
        n = 2 * (x.shape[axis] - 1) if real_side == "output" else x.shape[axis]
    n = _check_length(n)
    if norm not in _FORWARD_POWER:
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    if real_side == "input" and x.dtype.kind == "c":
        raise TypeError(f"this transform takes real values, not {x.dtype}: use fft or ifft")
    if x.dtype.kind not in "fc":
        x = cast(x, default_real(x.device))
    power = 1 - _FORWARD_POWER[norm] if is_inverse else _FORWARD_POWER[norm]
    return transform(x, n, axis, is_inverse, n**-power, real_side)


def _over(
    x: Node,
    s: _Integers,
    axes: _Integers,
    norm: _Norm,
    is_inverse: bool,
    real_side: RealSide = None,
) -> Node:
    if axes is None and s is not None:
        axes = range(-len(as_integers(s)), 0)
    rank = len(x.shape)
    chosen = range(rank) if axes is None else [check_axis(a, rank) for a in as_integers(axes)]
    lengths: Sequence[int | None] = [None] * len(chosen) if s is None else as_integers(s)
    if len(lengths) != len(chosen):
        raise ValueError(f"s={s} must have one length for each of axes={axes}")
    if not chosen:
        if real_side is not None:
            raise ValueError("a transform of real values needs at least one axis")
        return copy(x)
    steps: list[tuple[int, int | None, RealSide]] = [
        (axis, x.shape[axis] if n == -1 else n, real_side if number == len(chosen) else None)
        for number, (axis, n) in enumerate(zip(chosen, lengths, strict=True), 1)
    ]
    for axis, n, side in steps if real_side == "output" else reversed(steps):
        x = _along(x, n, axis, norm, is_inverse, side)
    return x


def _check_length(n: int) -> int:
    (length,) = check_shape((max(operator.index(n), 0),))
    if not length:
        raise ValueError(f"a Fourier transform needs a length of at least 1, not {n}")
    return length


def _frequencies(
    n: int, count: int, negative_from: int, d: float, dtype: DType | None, device: DeviceLike | None
) -> Node:
    target = resolve_device(device)
    dtype = default_real(target) if dtype is None else check_dtype(dtype, target)
    if dtype.kind != "f":
        raise TypeError(f"frequencies need a real floating-point dtype, not {dtype}")
    index = coordinate((count,), 0, target)
    signature = _frequency(compute_dtype(dtype))
    return cast(call(signature, index, negative_from, n, 1 / (n * float(d))), dtype)


@cache
def _frequency(dtype: DType) -> Signature:
    expression = f"({C_TYPES[dtype]})($a < $b ? $a : $a - $c) * $d"
    return Signature("frequency", (int64, int64, int64, dtype), dtype, expression)


def _shift(x: TensorLike, axes: int | Sequence[int] | None, direction: int) -> Tensor:
    x = tensor(x)
    chosen = check_axes(axes, x.ndim)
    return roll(x, tuple(direction * (x.shape[axis] // 2) for axis in chosen), axis=chosen)
