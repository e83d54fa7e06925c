"""`einsum`: contracts operands in pairs, each by a matrix product or a fused reduction."""

import re
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

import numpy as np

from cltensor._api.arguments import check_casting, store_where, tensors
from cltensor._api.data_types import result_type
from cltensor._compiler.graph import Node, locate, view
from cltensor._core.dtypes import DType, compute_dtype
from cltensor._core.layout import Layout
from cltensor._core.shapes import MAX_SIZE, Shape
from cltensor._ops.elementwise import binary, cast
from cltensor._ops.matmul import matmul
from cltensor._ops.primitives import MULTIPLY
from cltensor._ops.reduce import total
from cltensor._ops.views import permute, reshape
from cltensor._runtime.selection import check_dtype
from cltensor._tensor import Tensor, wrap
from cltensor._tensor.memoise import memoised

__all__ = ["einsum"]

_LETTERS = ascii_uppercase + ascii_lowercase
_SUBSCRIPTS = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Term(NamedTuple):
    """A value, and a distinct letter for each of its axes."""

    value: Node
    labels: str


class _Plan(NamedTuple):
    inputs: list[str]
    output: str
    #: Which terms to take out of the list for each step, whose result goes at its end.
    steps: list[tuple[int, ...]]


@memoised
def einsum(
    *operands: Any,
    out: Tensor | None = None,
    dtype: DType | None = None,
    order: str = "K",
    casting: str = "safe",
    optimize: Any = False,
) -> Tensor:
    """Einstein summation, such as `einsum("bij,bjk->bik", a, b)`, with NumPy's notations.

    The operands are always contracted in pairs, in a cheap order, whatever `optimize` says. The
    result is never a view.
    """
    subscripts, *arrays = (
        operands if operands and isinstance(operands[0], str) else _spelled(operands)
    )
    given = tensors(arrays)
    plan = _plan(subscripts, tuple([x.shape for x in given]))
    if dtype is None:
        dtype = result_type(*given)
    else:
        dtype = check_dtype(dtype, given[0].device)
        for x in given:
            check_casting(x.dtype, dtype, casting)
    terms = [
        _term(cast(x._read(), dtype), each) for x, each in zip(given, plan.inputs, strict=True)
    ]
    for step in plan.steps:
        first, *others = [terms.pop(position) for position in sorted(step, reverse=True)][::-1]
        while others:
            second = others.pop(0)
            needed = plan.output + "".join([term.labels for term in terms + others])
            first = _contracted(first, second, needed)
        terms.append(first)
    result = _summed(terms[0], plan.output)
    value = _grouped(result, [[label] for label in plan.output])
    answer = wrap(cast(value, dtype))
    return answer if out is None else store_where(answer, out, True, casting)


def _spelled(operands: Sequence[Any]) -> tuple[Any, ...]:
    """The arguments `a, [0, 1], b, [1, 2], [0, 2]` as `"AB,BC->AC", a, b`."""

    def letters(numbers: Sequence[Any]) -> str:
        if not all(n is ... or 0 <= n < len(_LETTERS) for n in numbers):
            raise ValueError(f"einsum's subscripts are from 0 to 51, not {numbers}")
        return "".join(["..." if n is ... else _LETTERS[n] for n in numbers])

    count = len(operands) // 2
    output = "->" + letters(operands[-1]) if len(operands) % 2 else ""
    return (",".join(map(letters, operands[1::2])) + output, *operands[: 2 * count : 2])


@lru_cache(1024)
def _plan(subscripts: str, shapes: tuple[Shape, ...]) -> _Plan:
    def error(problem: str) -> ValueError:
        return ValueError(f"einsum {subscripts!r} of shapes {list(shapes)}: {problem}")

    left, arrow, right = subscripts.replace(" ", "").partition("->")
    parsed = [_SUBSCRIPTS.fullmatch(text) for text in (*left.split(","), right)]
    if not all(parsed):
        raise error("subscripts are letters, with at most one ellipsis for each operand")
    *parts, (head, dots, tail) = [match.groups("") for match in parsed if match]
    if len(parts) != len(shapes):
        raise error(f"there are subscripts for {len(parts)} operands")
    unnamed = [len(s) - len(part[0] + part[2]) for s, part in zip(shapes, parts, strict=True)]
    if any(
        count < 0 or (count and not part[1]) for count, part in zip(unnamed, parts, strict=True)
    ):
        raise error("each axis needs one subscript")
    # The axes under an ellipsis get unused letters, matched from the last as broadcasting does.
    spare = "".join([letter for letter in _LETTERS if letter not in subscripts])[: max(unnamed)]
    if len(spare) < max(unnamed):
        raise error(f"there are over {len(_LETTERS)} distinct axes")
    inputs = [a + spare[len(spare) - n :] + b for (a, _, b), n in zip(parts, unnamed, strict=True)]
    if not arrow:
        output = spare + "".join([letter for letter in _LETTERS if left.count(letter) == 1])
    elif spare and not dots:
        raise error("the output needs an ellipsis for the axes that have no subscript")
    else:
        output = head + spare + tail

    lengths: dict[str, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        for label, length in zip(labels, shape, strict=True):
            known = lengths.get(label, 1)
            if length != shape[labels.index(label)] or len({1, known, length}) > 2:
                raise error(f"the lengths for {'...' if label in spare else label} do not match")
            lengths[label] = length if known == 1 else known
    if len(set(output)) < len(output) or not lengths.keys() >= set(output):
        raise error("the output's subscripts must be distinct, and among those of the operands")
    return _Plan(inputs, output, _steps(inputs, output, shapes))


def _steps(inputs: list[str], output: str, shapes: Sequence[Shape]) -> list[tuple[int, ...]]:
    if len(inputs) <= 2:
        return [tuple(range(len(inputs)))]
    outlines = [np.broadcast_to(False, shape) for shape in shapes]
    # With no limit on intermediates, since NumPy's default would leave a nest of loops instead.
    path, _ = np.einsum_path(
        f"{','.join(inputs)}->{output}", *outlines, optimize=("greedy", MAX_SIZE)
    )
    return list(path[1:])


def _term(x: Node, labels: str) -> _Term:
    """`x` with the diagonal for a repeated label, and without axes of length 1, which broadcast."""
    base, (shape, strides, offset) = locate(x)
    lengths = {label: length for label, length in zip(labels, shape, strict=True) if length != 1}
    steps = [
        sum(s for s, own in zip(strides, labels, strict=True) if own == label) for label in lengths
    ]
    return _Term(
        view(base, Layout(tuple(lengths.values()), tuple(steps), offset)), "".join(lengths)
    )


def _summed(term: _Term, needed: str) -> _Term:
    """`term` summed over the labels that are not `needed`."""
    value, labels = term
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    if not axes:
        return term
    kept = "".join([label for label in labels if label in needed])
    return _Term(total(value, axes, compute_dtype(value.dtype), False), kept)


def _contracted(first: _Term, second: _Term, needed: str) -> _Term:
    first = _summed(first, needed + second.labels)
    second = _summed(second, needed + first.labels)
    shared = [label for label in first.labels if label in second.labels]
    batch, depth = ([x for x in shared if (x in needed) is is_kept] for is_kept in (True, False))
    rows, columns = ([x for x in term.labels if x not in shared] for term in (first, second))
    if rows and columns and depth:
        stacked = [[label] for label in batch]
        a, b = (
            _grouped(first, [*stacked, rows, depth]),
            _grouped(second, [*stacked, depth, columns]),
        )
        lengths = _lengths(first) | _lengths(second)
        labels = "".join(batch + rows + columns)
        return _Term(reshape(matmul(a, b), tuple([lengths[label] for label in labels])), labels)
    # No element is used often enough for a matrix product, which would store its operands, to pay.
    labels = "".join(dict.fromkeys("".join(sorted((first.labels, second.labels), key=len)[::-1])))
    a, b = (_grouped(term, [[label] for label in labels]) for term in (first, second))
    products = binary(MULTIPLY, cast(a, compute_dtype(a.dtype)), b)
    return _summed(_Term(products, labels), needed)


def _grouped(term: _Term, groups: Sequence[Sequence[str]]) -> Node:
    """`term` with one axis for each group of labels. A label that it lacks has length 1."""
    lengths = _lengths(term)
    order = [term.labels.index(label) for group in groups for label in group if label in lengths]
    shape = tuple([prod(lengths.get(label, 1) for label in group) for group in groups])
    return reshape(permute(term.value, order), shape)


def _lengths(term: _Term) -> dict[str, int]:
    return dict(zip(term.labels, term.value.shape, strict=True))
