"""NumPy's array methods and dispatch protocols, each of which hands over to a function."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Protocol, Self, TypeVar, cast

import numpy as np

from cltensor._core.shapes import ShapeLike
from cltensor._ops.elementwise import call, complex_from_parts
from cltensor._tensor.dispatch import FUNCTIONS, call_function, call_ufunc
from cltensor._tensor.readout import Readable

T = TypeVar("T")


class _Method(Protocol):
    def __get__(self, instance: T, owner: Any = None, /) -> Callable[..., T]: ...


def _method(name: str) -> _Method:
    key = f"numpy.{name}"

    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return FUNCTIONS[key](self, *args, **kwargs)

    method.__name__, method.__qualname__ = name, f"Tensor.{name}"
    method.__doc__ = f"`cltensor.{name}(self, ...)`."
    return cast(_Method, method)


class NumPyMethods(Readable):
    """What makes a tensor look like a NumPy array, to its users and to NumPy."""

    __slots__ = ()
    #: Dask joins mixed chunks as the type with the highest. NumPy's is 0, and Dask's own is 11.
    __array_priority__ = 1.0

    all = _method("all")
    any = _method("any")
    argmax = _method("argmax")
    argmin = _method("argmin")
    argpartition = _method("argpartition")
    argsort = _method("argsort")
    choose = _method("choose")
    clip = _method("clip")
    cumprod = _method("cumprod")
    cumsum = _method("cumsum")
    diagonal = _method("diagonal")
    dot = _method("dot")
    max = _method("max")
    mean = _method("mean")
    min = _method("min")
    prod = _method("prod")
    ravel = _method("ravel")
    repeat = _method("repeat")
    round = _method("round")
    searchsorted = _method("searchsorted")
    squeeze = _method("squeeze")
    std = _method("std")
    sum = _method("sum")
    swapaxes = _method("swapaxes")
    take = _method("take")
    trace = _method("trace")
    var = _method("var")

    @property
    def real(self) -> Self:
        """The real parts: a copy if the tensor is complex. Assigning to it overwrites them."""
        return self._call("real") if self.dtype.kind == "c" else self

    @real.setter
    def real(self, value: Any) -> None:
        if self.dtype.kind == "c":
            self._set_parts(value, self.imag)
        else:
            self.fill(value)

    @property
    def imag(self) -> Self:
        """A copy of the imaginary parts. Assigning to it overwrites them."""
        return self._call("imag")

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError(f"a tensor of dtype {self.dtype} has no imaginary part to set")
        self._set_parts(self.real, value)

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Self:
        """`cltensor.astype(self, dtype)`, if NumPy's rule `casting` allows the conversion."""
        if not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"{self.dtype} cannot become {np.dtype(dtype)} under {casting=}")
        converted = self._call("astype", dtype, copy=copy)
        return converted if order == "K" else converted._call("asarray", order=order)

    def compress(self, condition: Any, axis: int | None = None) -> Self:
        """`cltensor.compress(condition, self, axis)`."""
        return FUNCTIONS["numpy.compress"](condition, self, axis)  # type: ignore[no-any-return]

    def conj(self) -> Self:
        """`cltensor.conj(self)`, except that booleans stay booleans."""
        return self.copy() if self.dtype.kind == "b" else self._call("conj")

    conjugate = conj

    def copy(self, order: str = "C") -> Self:
        """A tensor with the same values, that shares no writes with this one."""
        return self._call("copy", order)

    def fill(self, value: Any) -> None:
        """Overwrite every element with `value`."""
        FUNCTIONS["numpy.copyto"](self, value, "unsafe")

    def flatten(self, order: str = "C") -> Self:
        """A copy of the elements as a vector."""
        return self.ravel(order).copy()

    def nonzero(self) -> tuple[Self, ...]:
        """`cltensor.nonzero(self)`."""
        return FUNCTIONS["numpy.nonzero"](self)  # type: ignore[no-any-return]

    def put(self, indices: Any, values: Any, mode: str = "raise") -> None:
        """`cltensor.put(self, indices, values, mode)`."""
        FUNCTIONS["numpy.put"](self, indices, values, mode)

    def reshape(self, *shape: ShapeLike, order: str = "C", copy: bool | None = None) -> Self:
        """`cltensor.reshape(self, shape)`. The lengths may be separate arguments."""
        if not shape:
            raise TypeError("reshape needs a shape: pass () for a 0-d tensor")
        return self._call("reshape", shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def sort(self, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        """Sort in place along `axis`; see `cltensor.sort`."""
        self._assign(self._call("sort", axis, kind))

    def transpose(self, *axes: ShapeLike | None) -> Self:
        """`cltensor.transpose(self, axes)`. The axes may be separate arguments."""
        return self._call("transpose", axes[0] if len(axes) == 1 else axes or None)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        for operand in inputs + kwargs.get("out", ()):
            if _is_foreign(type(operand), "__array_ufunc__"):
                return NotImplemented
        return call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Collection[type],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
    ) -> Any:
        for kind in types:
            if _is_foreign(kind, "__array_function__"):
                return NotImplemented
        return call_function(function, args, kwargs, self.device)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Self:
        return FUNCTIONS[f"numpy.{name}"](self, *args, **kwargs)  # type: ignore[no-any-return]

    def _set_parts(self, real: Any, imag: Any) -> None:
        parts = [self._call("real"), self._call("imag")]
        parts[0].fill(real)
        parts[1].fill(imag)
        self._assign(self._wrap(call(complex_from_parts(self.dtype), *[p._read() for p in parts])))


def _is_foreign(kind: type, protocol: str) -> bool:
    """Whether `kind` is another library's array, such as xarray's, which may know of tensors."""
    ordinary = getattr(np.ndarray, protocol)
    return not issubclass(kind, Readable) and getattr(kind, protocol, ordinary) is not ordinary
