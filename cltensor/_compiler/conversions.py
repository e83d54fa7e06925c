"""OpenCL C for converting between dtypes, and between registers and memory."""

from cltensor._core.dtypes import (
    C_TYPES,
    DType,
    float16,
    float64,
    int64,
    real_dtype,
    uint32,
    uint64,
)


def convert(value: str, source: DType, target: DType) -> str:
    """`value`, a variable of dtype `source`, as `target`."""
    name = C_TYPES[target]
    if source == target:
        return value
    if source.kind == "c":
        if target.kind == "c":
            return f"convert_{name}({value})"
        if target.kind == "b":
            return f"(uchar)({value}.x != 0 || {value}.y != 0)"
        return convert(f"{value}.x", real_dtype(source), target)
    if target.kind == "c":
        return f"(({name})({convert(value, source, real_dtype(target))}, 0))"
    if target.kind == "b":
        return f"(uchar)({value} != 0)"
    if target == float16:
        return f"round_to_half({'narrow_to_odd' if source == float64 else '(float)'}({value}))"
    if source.kind == "f" and target.kind != "f":
        # Out of range, a cast is undefined in C. Small negative values wrap, as in NumPy.
        if target == uint64:
            return f"({value} < 0 ? (ulong)convert_long_sat({value}) : convert_ulong_sat({value}))"
        wide = "long" if target.itemsize == 8 or target == uint32 else "int"
        return f"({name})convert_{wide}_sat({value})"
    return f"WIDE({value})" if target == int64 else f"({name}){value}"


def rounded(expression: str, dtype: DType) -> str:
    """The result of arithmetic as `dtype` holds it."""
    if dtype == float16:
        return f"round_to_half({expression})"
    return f"WIDE(({expression}))" if dtype == int64 else f"({C_TYPES[dtype]})({expression})"


def from_memory(value: str, dtype: DType) -> str:
    return f"half_to_float({value})" if dtype == float16 else value


def to_memory(value: str, dtype: DType) -> str:
    return f"float_to_half({value})" if dtype == float16 else value
