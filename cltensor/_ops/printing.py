"""Text for a node, made from no more of its data than is shown."""

import numpy as np

from cltensor._compiler.graph import Node
from cltensor._compiler.journal import paused
from cltensor._core.slicing import along
from cltensor._ops.concatenate import concatenate
from cltensor._ops.host import to_host
from cltensor._ops.views import select


@paused()
def format_values(x: Node, separator: str, prefix: str = "") -> str:
    """`x` as NumPy would print it, under NumPy's print options."""
    options = np.get_printoptions()
    if np.prod(x.shape, dtype=object) <= options["threshold"]:
        return np.array2string(to_host(x), separator=separator, prefix=prefix)
    edge = options["edgeitems"]
    for axis, length in enumerate(x.shape):
        if length > 2 * edge:  # One element more than is shown makes NumPy print its dots.
            ends = (slice(edge + 1), slice(length - edge, None))
            x = concatenate([select(x, along(axis, end)) for end in ends], axis)
    return np.array2string(to_host(x), separator=separator, prefix=prefix, threshold=0)
