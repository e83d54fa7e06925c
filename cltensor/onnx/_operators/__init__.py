"""The standard operators. Importing a module registers its lowerings."""

from cltensor.onnx._operators import (  # noqa: F401
    convolution,
    creation,
    elementwise,
    indexing,
    normalization,
    pooling,
    products,
    reductions,
    resampling,
    shapes,
)
from cltensor.onnx._operators.registry import LOWERINGS, Lowering

#: The opsets whose specifications the lowerings follow.
FIRST_OPSET, LAST_OPSET = 9, 29


def supported_operators() -> list[str]:
    """The names of the operators that `load` accepts without `custom_ops`, in order."""
    return sorted(LOWERINGS)


def find_lowering(name: str, opset: int) -> Lowering | None:
    versions = LOWERINGS.get(name, {})
    return versions.get(max([since for since in versions if since <= opset], default=0))
