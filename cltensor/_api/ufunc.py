"""Gives an elementwise function the arguments and methods of NumPy's universal functions."""

import functools
from collections.abc import Callable
from math import inf, prod
from typing import Any

import numpy as np

from cltensor._api import statistics, utility
from cltensor._api.arguments import (
    check_out,
    deliver,
    device_for,
    masked,
    store,
    store_where,
    tensor,
    tensors,
)
from cltensor._api.creation import asarray, full, zeros
from cltensor._api.data_types import astype
from cltensor._api.manipulation import concat, moveaxis
from cltensor._compiler.journal import is_watched
from cltensor._core.dtypes import SCALAR_TYPES, DType, bool_
from cltensor._core.shapes import Axes, broadcast_shapes, check_axis
from cltensor._ops.reduce import Rows
from cltensor._ops.scan import running_extreme
from cltensor._runtime.selection import check_dtype
from cltensor._tensor import Tensor, TensorLike, as_tensor, wrap
from cltensor._tensor.dispatch import unsupported
from cltensor._tensor.indexing import add_to_item

#: The functions that have a kernel of their own for `reduce`, and for `accumulate`.
_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "add": statistics.sum,
    "multiply": statistics.prod,
    "maximum": statistics.max,
    "minimum": statistics.min,
    "logical_and": utility.all,
    "logical_or": utility.any,
}
_SCANS = {"add": statistics.cumulative_sum, "multiply": statistics.cumulative_prod}
#: The associative functions, which can be folded in parallel, and any identities that they have.
_IDENTITIES: dict[str, float | None] = {
    "add": 0,
    "bitwise_and": -1,
    "bitwise_or": 0,
    "bitwise_xor": 0,
    "fmax": None,
    "fmin": None,
    "gcd": 0,
    "hypot": 0,
    "lcm": None,
    "logaddexp": -inf,
    "logical_and": True,
    "logical_or": False,
    "logical_xor": False,
    "maximum": None,
    "minimum": None,
    "multiply": 1,
}


class Ufunc:
    """An elementwise function that also takes host data, and NumPy's options.

    `out` receives the result, converted as `casting` allows, and is returned. Where `where` is
    false, `out` keeps its values, and a new result is zero. `dtype` is the one to compute in.
    """

    __name__: str

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function = function
        functools.update_wrapper(self, function)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"<ufunc cltensor.{self.__name__}>"

    def __reduce__(self) -> str:
        return self.__name__

    def _call(
        self, inputs: tuple[Any, ...], out: Any, where: TensorLike, dtype: Any, casting: Any
    ) -> Tensor:
        (out,) = out if type(out) is tuple else (out,)
        device = device_for((*inputs, out, where))
        # Python scalars stay weak, if there is an array to take a dtype from.
        weak = () if SCALAR_TYPES.issuperset(map(type, inputs)) else SCALAR_TYPES
        operands = [x if type(x) in weak else as_tensor(x, device) for x in inputs]
        if dtype is not None:
            dtype = check_dtype(dtype, device)
            if dtype != bool_:  # A comparison's dtype is only that of its result.
                operands = [_converted(x, dtype, casting) for x in operands]
        result = self._function(*operands)
        if dtype is not None and result.dtype != dtype:
            raise TypeError(
                f"{self.__name__} of these operands gives {result.dtype}, and cannot give {dtype} "
                f"with casting={casting!r}"
            )
        if out is None and where is not True:
            where = as_tensor(where, device)
            out = zeros(broadcast_shapes(result.shape, where.shape), result.dtype, device=device)
        return result if out is None else store_where(result, out, where, casting)


class Unary(Ufunc):
    def __call__(
        self,
        x: TensorLike,
        /,
        out: Tensor | None = None,
        *,
        where: TensorLike = True,
        dtype: DType | None = None,
        casting: str = "same_kind",
    ) -> Tensor:
        if type(x) is Tensor and out is None and where is True and dtype is None:
            return self._function(x)
        return self._call((x,), out, where, dtype, casting)


class Binary(Ufunc):
    def __call__(
        self,
        x1: TensorLike,
        x2: TensorLike,
        /,
        out: Tensor | None = None,
        *,
        where: TensorLike = True,
        dtype: DType | None = None,
        casting: str = "same_kind",
    ) -> Tensor:
        is_plain = out is None and where is True and dtype is None
        if is_plain and (type(x1) is Tensor or type(x2) is Tensor):
            return self._function(x1, x2)
        return self._call((x1, x2), out, where, dtype, casting)

    def outer(self, x1: TensorLike, x2: TensorLike, /, **options: Any) -> Tensor:
        """The function of every pair: the result has `x1`'s axes, and then `x2`'s."""
        left, right = tensors((x1, x2))
        return self(left[(..., *[None] * right.ndim)], right, **options)

    def reduce(
        self,
        x: TensorLike,
        /,
        axis: Axes = 0,
        dtype: DType | None = None,
        out: Tensor | None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: TensorLike = True,
    ) -> Tensor:
        """`x` folded along `axis` with this function, which must be associative."""
        name, x = self.__name__, self._foldable(x, dtype, "reduce")
        axis = None if axis in (0, -1) and not x.ndim else axis
        if name in _REDUCTIONS and (initial is None or not name.startswith("logical")):
            given = {"dtype": dtype if name in _SCANS else None, "initial": initial}
            options = {key: value for key, value in given.items() if value is not None}
            return _REDUCTIONS[name](x, axis, out=out, keepdims=keepdims, where=where, **options)

        identity = _IDENTITIES[name]
        start = None if initial is None else asarray(initial, x.dtype, device=x.device)
        neutral = (
            start if identity is None else astype(full((), identity, device=x.device), x.dtype)
        )
        if where is not True and neutral is None:
            raise ValueError(f"{name}.reduce has no identity, so where needs an initial value")
        node = x._read() if neutral is None else masked(x._read(), where, neutral._read())
        rows = Rows(node, axis, keepdims)
        values = wrap(rows.x).reshape(prod(rows.kept_shape), rows.length)
        if not rows.length:
            if neutral is None:
                raise ValueError(f"{name}.reduce over an axis of length 0 has no value")
            values = full((len(values), 1), neutral, device=x.device)
        while (length := values.shape[1]) > 1:
            half = length // 2
            folded = self(values[:, :half], values[:, half : 2 * half])
            values = concat([folded, values[:, -1:]], 1) if length % 2 else folded
        result = values.reshape(rows.shape)
        start = neutral if start is None else start
        return store(result.copy() if start is None else self(start, result), out)

    def accumulate(
        self, x: TensorLike, /, axis: int = 0, dtype: DType | None = None, out: Tensor | None = None
    ) -> Tensor:
        """The running fold of `x` along `axis` with this function, which must be associative."""
        x = self._foldable(x, dtype, "accumulate")
        axis = check_axis(axis, x.ndim)
        if self.__name__ in _SCANS:
            return _SCANS[self.__name__](x, axis=axis, dtype=dtype, out=out)
        if self.__name__ in ("maximum", "minimum") and x.size and not is_watched(x._read()):
            return deliver(running_extreme(x._read(), axis, self.__name__ == "maximum"), out)
        values, reach = moveaxis(x, axis, 0).copy("K"), 1
        while reach < len(values):  # Each pass doubles the number of elements in every fold.
            values = concat([values[:reach], self(values[:-reach], values[reach:])])
            reach *= 2
        return store(moveaxis(values, 0, axis), out)

    def at(self, x: Tensor, key: Any, values: TensorLike, /) -> None:
        """`x[key] += values`, or `-=`, once for each time that `key` selects an element.

        Repeats are summed in a fixed order. Only `add` and `subtract` have this method.
        """
        if self.__name__ not in ("add", "subtract"):
            raise unsupported(f"{self.__name__}.at")
        terms = tensors((check_out(x), values))[1]
        if x.dtype.kind in "biu" and terms.dtype.kind in "fc":  # NumPy would round after each.
            raise TypeError(f"{self.__name__}.at cannot add {terms.dtype} values to {x.dtype}")
        terms = astype(terms, x.dtype, copy=False)
        add_to_item(x, key, terms if self.__name__ == "add" else -terms)

    def _foldable(self, x: TensorLike, dtype: DType | None, method: str) -> Tensor:
        """`x` in the dtype that folding it gives."""
        if self.__name__ not in _IDENTITIES:
            raise unsupported(f"{self.__name__}.{method}")
        x = tensor(x)
        if self.__name__ in _SCANS:
            return x
        x = x if dtype is None else astype(x, dtype, copy=False)
        return astype(x, self(x, x).dtype, copy=False)


def _converted(x: Any, dtype: DType, casting: Any) -> Any:
    is_allowed = type(x) is Tensor and np.can_cast(x.dtype, dtype, casting)
    return astype(x, dtype, copy=False) if is_allowed else x
