"""The matrix product: the standard's shape rules, dtypes, bias and activation."""

from functools import lru_cache
from math import prod

from cltensor._compiler.graph import Node, locate, view
from cltensor._compiler.schedule import evaluate, record
from cltensor._core.dtypes import DType, compute_dtype, promote, uint32, uint64
from cltensor._core.layout import contiguous
from cltensor._core.shapes import Shape, broadcast_shapes, check_shape
from cltensor._ops.activations import Activation, activate
from cltensor._ops.elementwise import (
    apply,
    binary,
    call,
    cast,
    complex_from_parts,
    constant,
    device_of,
)
from cltensor._ops.matmul_cores import choose_method, forced_core
from cltensor._ops.primitives import ADD, IMAG, REAL, SUBTRACT
from cltensor._ops.views import reshape
from cltensor._runtime.selection import default_real


def matmul(a: Node, b: Node, bias: Node | None = None, activation: Activation = None) -> Node:
    """`activation(a @ b + bias)`, rounded to its dtype once."""
    shape, a_shape, b_shape = _shapes(a.shape, b.shape)
    if bias is not None and (len(b.shape) == 1 or bias.shape != shape[-1:]):
        raise ValueError(
            f"matmul: bias has shape {bias.shape}, but must be 1-D with one value for each column "
            f"of the second operand, whose shape is {b.shape}"
        )
    dtype = a.dtype
    if b.dtype != dtype or b.device is not a.device:
        dtype = promote((dtype, b.dtype), default_real(device_of(a, b)))
    if len(a.shape) == 1 or len(b.shape) == 1:
        result = reshape(_multiply(reshape(a, a_shape), reshape(b, b_shape), dtype), shape)
    else:
        result = _multiply(a, b, dtype)
    if dtype.kind in "biu":
        result = cast(result, dtype)
    if bias is not None:
        result = binary(ADD, result, bias)
        if bias.dtype != dtype:
            dtype = promote((dtype, bias.dtype), default_real(a.device))
    result = activate(result, activation)
    return cast(result, dtype) if dtype.kind == "f" else result


@lru_cache(1024)
def _shapes(a: Shape, b: Shape) -> tuple[Shape, Shape, Shape]:
    """The result's shape, and the operands' with a vector made a matrix."""
    if not a or not b:
        raise ValueError(f"matmul needs at least one axis in each operand, not shapes {a} and {b}")
    left, right = (1, *a) if len(a) == 1 else a, (*b, 1) if len(b) == 1 else b
    if left[-1] != right[-2]:
        raise ValueError(
            f"matmul: shapes {a} and {b} do not fit: the first has {left[-1]} columns, "
            f"but the second has {right[-2]} rows"
        )
    try:
        batch = broadcast_shapes(left[:-2], right[:-2])
    except ValueError as error:
        raise ValueError(f"matmul of {a} and {b}: the batch {error}") from None
    return check_shape((*batch, *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))), left, right


def _multiply(a: Node, b: Node, dtype: DType) -> Node:
    """The product of matrices as `dtype`, or as the wider dtype that its sums are kept in."""
    if dtype.kind != "c":
        return _multiply_real(cast(a, dtype), cast(b, dtype))
    a_real, a_imag, b_real, b_imag = (
        apply(part, cast(x, dtype)) for x in (a, b) for part in (REAL, IMAG)
    )
    real = binary(SUBTRACT, _multiply_real(a_real, b_real), _multiply_real(a_imag, b_imag))
    imag = binary(ADD, _multiply_real(a_real, b_imag), _multiply_real(a_imag, b_real))
    return call(complex_from_parts(dtype), real, imag)


def _multiply_real(a: Node, b: Node) -> Node:
    shape = (*a.shape[:-1], b.shape[-1])
    if len(b.shape) > 2:
        shape = broadcast_shapes(a.shape[:-2], b.shape[:-2]) + shape[-2:]
    dtype = _sum_dtype(a.dtype)
    depth = a.shape[-1]
    if not depth or 0 in shape:
        return constant(0, shape, dtype, a.device)
    if a.op is not None or b.op is not None:
        evaluate((a, b))
    folded = shape
    if len(shape) > 2 and prod(b.shape[:-2]) == 1:
        # A batch against one matrix, as in a linear layer, is one tall product.
        base, layout = locate(a)
        if tall := layout.reshape((prod(shape[:-1]), depth)):
            a, b = view(base, tall), reshape(b, b.shape[-2:])
            folded = (tall.shape[0], shape[-1])
    is_along_depth = a.op is None or locate(a)[1].strides[-1] == 1
    method = choose_method(a.device, folded, depth, a.dtype, dtype, forced_core(), is_along_depth)
    product = record(method, (a, b), folded, dtype, a.device, 3)
    return product if folded is shape else view(product, contiguous(shape))


@lru_cache
def _sum_dtype(dtype: DType) -> DType:
    """Integers are summed unsigned, where they wrap, and narrowed to the same bits afterwards."""
    if dtype.kind == "f":
        return compute_dtype(dtype)
    return uint64 if dtype.itemsize == 8 else uint32
