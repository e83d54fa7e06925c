"""The records that describe elementwise operations and reducers to the compiler."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from string import Template
from typing import Any, Literal, NamedTuple, TypeAlias

from cltensor._core import dtypes
from cltensor._core.dtypes import C_TYPES, DType, OperandType
from cltensor._runtime.programs import fill_source

_KIND_NAMES = {"b": "boolean", "i": "integer", "u": "integer", "f": "real", "c": "complex"}

#: An operand's gradient, from the result's gradient `g`. Its other parameters name what it needs,
#: which is all that gets saved: the operands `a`, `b`, `c`... and the result `y`. It is written
#: with operators and calls of primitives, so it can be differentiated in turn.
Formula: TypeAlias = Callable[..., Any]
#: A formula for each operand. One that is absent or `None` is zero.
Gradients: TypeAlias = tuple[Formula | None, ...]


@dataclass(eq=False, slots=True)
class Signature:
    """An elementwise operation with its dtypes decided. Compared by identity, so make each once.

    `expression` is OpenCL C over `$a`, `$b`, `$c`..., which arrive converted to `operands`.
    """

    name: str
    operands: tuple[DType, ...]
    dtype: DType
    expression: str
    #: Source that defines the functions that `expression` calls.
    headers: tuple[str, ...] = ()
    #: Whether storing the result beats computing it many times over.
    is_costly: bool = False
    #: Whether `expression` stores through an operand that is an address.
    writes: bool = False
    #: Without these, differentiating through the operation is an error.
    gradients: Gradients | None = None
    #: For each operand, the Python scalars that need no conversion.
    ranges: tuple[tuple[float, float], ...] = field(init=False)

    def __post_init__(self) -> None:
        nothing = (1, 0)
        self.ranges = tuple(
            nothing if t.kind == "c" else dtypes.exact_range(t) for t in self.operands
        )


class Code(NamedTuple):
    """An expression, and the files in `cltensor.kernels` that define the functions it calls."""

    expression: str
    headers: tuple[str, ...] = ()


@dataclass(eq=False, slots=True)
class Primitive:
    """An elementwise operation for every dtype: its dtype rule, OpenCL C and gradients.

    The operands are promoted to one dtype, and `code` is looked up by that dtype's kind: a key is
    any of "b", "i", "u", "f" and "c" run together. Booleans with no code count as int8 if there is
    integer code; otherwise they and integers become floats if there is float code, as in NumPy.
    In expressions and headers, `$T` is the C type, `$R` the type of one of its components, `$U` an
    unsigned type in which its arithmetic wraps, and `$BITS` its width.
    """

    name: str
    code: Mapping[str, str | Code]
    #: The result has the operands' dtype, the dtype of its components, or is boolean.
    result: Literal["same", "real", "bool"] = "same"
    #: How many leading operands are conditions, which take no part in promotion.
    conditions: int = 0
    #: Kinds that are an error although promotion would find code for them.
    refuses: str = ""
    #: Whether integers become the default real dtype rather than the smallest float that fits.
    divides: bool = False
    is_costly: bool = False
    gradients: Gradients | None = None
    #: Signatures by operand types, where the default dtype cannot change them.
    known: dict[tuple[OperandType, ...], Signature] = field(default_factory=dict, init=False)

    def __call__(self, first: Any, *others: Any) -> Any:
        """This primitive within a `Formula`."""
        return first.apply(self, *others)

    def resolve(self, operands: tuple[OperandType, ...], default_real: DType) -> Signature:
        signature = _resolve(self, operands, default_real)
        if all(_resolve(self, operands, d) is signature for d in (dtypes.float32, dtypes.float64)):
            self.known[operands] = signature
        return signature

    def code_for(self, kind: str) -> Code | None:
        for kinds, code in self.code.items():
            if kind in kinds:
                return Code(code) if isinstance(code, str) else code
        return None


@dataclass(eq=False, slots=True)
class Reducer:
    """An associative, commutative way to merge states. Compared by identity, so make each once.

    A state has one field for each of `dtypes`. `merge` is OpenCL C statements that fold the state
    `b0`, `b1`... into the variables `a0`, `a1`...
    """

    name: str
    dtypes: tuple[DType, ...]
    identity: tuple[str, ...]
    merge: str
    #: The field that is the reduction's result.
    result: int = 0
    headers: tuple[str, ...] = ()
    #: In place of `merge`, folds one element, whose operands `b0`, `b1`... have the first dtypes.
    #: After a short block of elements, `close` makes a state of `a0`, `a1`...
    absorb: str = ""
    close: str = ""
    #: Whether `absorb` is only a shortcut for elements that arrive in the order of their positions.
    absorbs_in_order: bool = False


def type_names(dtype: DType) -> dict[str, str]:
    """The values of `$T`, `$R`, `$U` and `$BITS`."""
    return {
        "T": C_TYPES[dtype],
        "R": C_TYPES[dtypes.real_dtype(dtype)],
        "U": "ulong" if dtype.itemsize == 8 else "uint",
        "BITS": str(8 * dtypes.compute_dtype(dtype).itemsize),
    }


@cache
def specialize(primitive: Primitive, dtype: DType, arity: int) -> Signature:
    """`primitive` on operands of `dtype`, for which it must have code."""
    code = primitive.code_for(dtype.kind)
    assert code is not None
    names = type_names(dtype)
    results = {"same": dtype, "real": dtypes.real_dtype(dtype), "bool": dtypes.bool_}
    return Signature(
        primitive.name,
        (dtypes.bool_,) * primitive.conditions + (dtype,) * (arity - primitive.conditions),
        results[primitive.result],
        Template(code.expression).safe_substitute(names),
        tuple(fill_source(header, **names) for header in code.headers),
        primitive.is_costly,
        gradients=primitive.gradients,
    )


@cache
def _resolve(primitive: Primitive, operands: tuple[OperandType, ...], real: DType) -> Signature:
    promoted = operands[primitive.conditions :]
    given = dtype = dtypes.promote(promoted, real)
    if dtype.kind == "b" and not primitive.code_for("b") and primitive.code_for("i"):
        dtype = dtypes.int8
    if dtype.kind in "biu" and not primitive.code_for(dtype.kind) and primitive.code_for("f"):
        dtype = real if primitive.divides else dtypes.promote((dtype, dtypes.float16), real)
    if given.kind in primitive.refuses or not primitive.code_for(dtype.kind):
        names = ", ".join(t.__name__ if isinstance(t, type) else t.name for t in promoted)
        raise TypeError(
            f"{primitive.name} is not defined for {_KIND_NAMES[given.kind]} values, but got {names}"
        )
    return specialize(primitive, dtype, len(operands))
