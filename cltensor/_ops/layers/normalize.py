"""The two halves of a normalisation, with pullbacks that save nothing large but the input."""

from collections.abc import Sequence
from math import prod

from cltensor._compiler.graph import Node
from cltensor._compiler.journal import Pullback, differentiable
from cltensor._core.shapes import broadcast_shapes
from cltensor._ops import reduce
from cltensor._ops.elementwise import binary
from cltensor._ops.gradients.formulas import Value
from cltensor._ops.primitives import ADD, MULTIPLY, SUBTRACT
from cltensor._ops.views import broadcast, permute, reshape


def _moments_rule(result: tuple[Node, Node], x: Node, axes: Sequence[int]) -> Pullback:
    mean, share = result[0], 1 / max(prod([x.shape[axis] for axis in axes]), 1)

    def pullback(upstream: tuple[Node, Node]) -> list[Node]:
        of_mean, of_variance = map(Value, upstream)
        return [((Value(x) - Value(mean)) * (of_variance * (2 * share)) + of_mean * share).node]

    return pullback


@differentiable(_moments_rule)
def moments(x: Node, axes: Sequence[int]) -> tuple[Node, Node]:
    """The mean and the variance along `axes`, which are kept."""
    return reduce.mean(x, axes, True), reduce.variance(x, axes, 0, True)


def _normalize_rule(
    _: Node, x: Node, mean: Node | None, scale: Node, weight: Node | None, bias: Node | None
) -> Pullback:
    small = [each for each in (mean, scale, weight, bias) if each is not None]
    common = broadcast_shapes((1,) * len(x.shape), *[each.shape for each in small])
    # All the small operands are constant along these, so two sums serve all their gradients.
    axes = [axis for axis, length in enumerate(common) if length != x.shape[axis]]

    order = [axis for axis in range(len(common)) if axis not in axes] + axes

    def in_rows(each: Node) -> Node:  # Both sums read through one view, and so share a pass.
        return permute(broadcast(each, x.shape), order) if axes else each

    def summed(rows: Node) -> Value:
        last = tuple(range(-len(axes), 0))
        return Value(reshape(reduce.total(rows, last, None, False), common) if axes else rows)

    def pullback(upstream: Node) -> list[Node]:
        rows, centred = in_rows(upstream), _centred(in_rows(x), mean and in_rows(mean))
        plain, weighted = summed(rows), summed(binary(MULTIPLY, rows, centred))
        # The gain is made twice, since that is cheaper than a launch to store it.
        gradients = [
            _scaled(upstream, _scaled(scale, weight)),
            mean and _scaled((-plain).node, _scaled(scale, weight)),
            _scaled(weighted.node, weight),
            weight and _scaled(weighted.node, scale),
            bias and plain.node,
        ]
        return [each for each in gradients if each is not None]

    return pullback


@differentiable(_normalize_rule)
def normalize(
    x: Node, mean: Node | None, scale: Node, weight: Node | None, bias: Node | None
) -> Node:
    """`(x - mean) * scale * weight + bias`, where the others broadcast to the shape of `x`."""
    x = _scaled(_scaled(_centred(x, mean), scale), weight)
    return x if bias is None else binary(ADD, x, bias)


def _centred(x: Node, mean: Node | None) -> Node:
    return x if mean is None else binary(SUBTRACT, x, mean)


def _scaled(x: Node, factor: Node | None) -> Node:
    return x if factor is None else binary(MULTIPLY, x, factor)
