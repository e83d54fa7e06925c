"""`custom_kernel`: a user's OpenCL C as a function on tensors."""

import inspect
import keyword
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from math import prod
from typing import Any, TypeAlias

import numpy as np

from cltensor._compiler.graph import Operand
from cltensor._core import c_source
from cltensor._core.dtypes import SCALAR_TYPES, canonical
from cltensor._core.shapes import Shape, ShapeLike, check_shape
from cltensor._ops.custom.expression import Expression, apply_expression, check_expression
from cltensor._ops.custom.whole_kernel import Sizes, WholeKernel, declare_kernel, run_kernel
from cltensor._ops.elementwise import device_of
from cltensor._runtime.device import Device
from cltensor._runtime.selection import resolve_device
from cltensor._tensor import Tensor, as_operand, as_tensor, wrap
from cltensor._transforms.gradients import custom_gradient

__all__ = ["custom_kernel"]

#: A size, or a function from a call's arguments to one.
SizeRule: TypeAlias = ShapeLike | Sequence[ShapeLike] | Callable[..., Any]


def custom_kernel(
    source: str,
    inputs: str | Sequence[str] | None = None,
    *,
    header: str = "",
    dtype: Any = None,
    shape: SizeRule | None = None,
    items: SizeRule | None = None,
    group: SizeRule | None = None,
    zeroed: bool = False,
    name: str | None = None,
    gradient: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """A function on tensors, from OpenCL C. In the source, `T` is the arguments' promoted type.

    With `inputs`, such as "x, y" or "x, int n", `source` is an expression over one element of
    each, or statements that end in `return`. The function broadcasts and fuses as a built-in
    does, and its result has `dtype`, by default `T`.

    Otherwise `source` holds a whole kernel; `name` chooses among several. Its `global` pointers
    that are not `const` are the outputs, which the function returns. Parameters such as `x_size`
    and `x_shape0` are filled in from the tensor `x`. The function takes the rest: a tensor for a
    pointer, which sees it in C order, a number for a value, and a number of elements for a
    `local` pointer. The outputs have `shape`, or each its own if that is a list of tuples, and by
    default the first tensor's. They start as zeros only if `zeroed`. `items` work-items run, by
    default one for each element of the first output, rounded up to whole groups if `group` is
    given. Each of those three may be a function of the arguments. Nothing checks a kernel's
    accesses.

    `header` is source that comes first, such as functions to call. `gradient` is a rule as for
    `custom_gradient`; without one, `grad` raises. A mistake in the source raises `BuildError`
    from the first call with each dtype.
    """
    if not isinstance(source, str) or not isinstance(header, str):
        raise TypeError("a custom kernel's source and header are strings of OpenCL C")
    if gradient is not None and not callable(gradient):
        raise TypeError(
            "gradient must be a Python function (upstream, result, *args), which may call other "
            f"custom kernels, not a {type(gradient).__name__}"
        )
    if not c_source.find_kernels(c_source.without_comments(source)):
        if inputs is None:
            raise TypeError(
                "the source has no 'kernel void name(...)', so it is an expression: name its "
                "inputs, as in custom_kernel('x * y', 'x, y')"
            )
        if zeroed or any(rule is not None for rule in (shape, items, group)):
            raise TypeError("shape, items, group and zeroed are for whole kernels, not expressions")
        parameters = c_source.parse_parameters(
            inputs if isinstance(inputs, str) else ",".join(inputs)
        )
        result = None if dtype is None else canonical(dtype)
        expression = Expression(name or "custom_kernel", source, header, parameters, result)
        check_expression(expression)
        return CustomKernel(expression, gradient)
    if inputs is not None:
        raise TypeError("a whole kernel declares its own parameters: leave out inputs")
    dtypes = dtype if isinstance(dtype, list | tuple) else [] if dtype is None else [dtype]
    declared = declare_kernel(source, header, name, [*map(canonical, dtypes)], zeroed)
    return CustomKernel(declared, gradient, shape, items, group)


@dataclass(eq=False, repr=False)
class CustomKernel:
    """What `custom_kernel` returns. It is a class so that it can be pickled."""

    declared: Expression | WholeKernel
    gradient: Callable[..., Any] | None
    shape: SizeRule | None = None
    items: SizeRule | None = None
    group: SizeRule | None = None

    def __post_init__(self) -> None:
        self.__name__ = self.declared.name
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        names = [parameter.name for parameter in self.declared.inputs]
        # C allows names such as `in`, which Python does not.
        names = [f"{name}_" if keyword.iskeyword(name) else name for name in names]
        self.__signature__ = inspect.Signature([inspect.Parameter(n, kind) for n in names])

        def run(*args: Any) -> Any:
            return self._run(args)

        run.__name__ = self.__name__
        self._ruled = custom_gradient(run, self.gradient)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != len(self.declared.inputs):
            try:
                args = self.__signature__.bind(*args, **kwargs).args
            except TypeError as error:
                message = f"{self.__name__}{self.__signature__}: {error}"
                if isinstance(self.declared, WholeKernel):
                    outputs = ", ".join(output.name for output in self.declared.outputs)
                    message += f". It returns {outputs}: a pointer is an input only if it is const"
                raise TypeError(message) from None
        return self._ruled(*args)

    def __repr__(self) -> str:
        return f"<custom kernel {self.__name__}{self.__signature__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return CustomKernel, tuple(getattr(self, field.name) for field in fields(self))

    def _run(self, args: Sequence[Any]) -> Any:
        declared = self.declared
        device = next((x.device for x in args if type(x) is Tensor), None) or resolve_device(None)
        if isinstance(declared, Expression):
            return wrap(apply_expression(declared, *[as_operand(x, device) for x in args]))
        args = [_argument(x, device) for x in args]
        operands: list[Operand] = [as_operand(x, device) for x in args]
        if any(type(x) is Tensor for x in args):
            device_of(*operands)
        outputs = run_kernel(declared, self._sizes(declared, args), device, *operands)
        return wrap(outputs[0]) if len(outputs) == 1 else tuple(map(wrap, outputs))

    def _sizes(self, declared: WholeKernel, args: Sequence[Any]) -> Sizes:
        rules: list[Any] = [self.shape, self.items, self.group]
        shape, items, group = (rule(*args) if callable(rule) else rule for rule in rules)
        if shape is None:
            shape = next((x.shape for x in args if type(x) is Tensor), None)
            if shape is None:
                raise TypeError(f"{self.__name__} gets no tensor, so it must be given a shape")
        shapes = _each_shape(shape, len(declared.outputs))
        return Sizes(
            shapes,
            (prod(shapes[0]),) if items is None else check_shape(items),
            None if group is None else check_shape(group),
        )


def _argument(x: Any, device: Device) -> Any:
    """A Python scalar or a tensor."""
    if isinstance(x, np.generic):
        return x.item()
    return x if type(x) in SCALAR_TYPES else as_tensor(x, device)


def _each_shape(shape: Any, count: int) -> list[Shape]:
    """One shape for all `count` outputs, or a sequence with a shape for each."""
    if not isinstance(shape, list | tuple) or not any(isinstance(x, list | tuple) for x in shape):
        return [check_shape(shape)] * count
    if len(shape) != count:
        raise ValueError(f"the kernel has {count} outputs, but {len(shape)} shapes: {shape}")
    return [check_shape(each) for each in shape]
