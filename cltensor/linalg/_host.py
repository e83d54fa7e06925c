"""The way to NumPy's LAPACK and back."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cltensor._compiler.graph import Node
from cltensor._core.dtypes import DType, compute_dtype
from cltensor._ops.host import from_host, to_host
from cltensor._runtime import profiling
from cltensor._runtime.transfers import check_download_allowed


def on_host(function: Callable[[NDArray[Any]], Any], a: Node, *dtypes: DType) -> list[Node]:
    """The results of NumPy's `function` of `a`, as `dtypes`."""
    check_download_allowed()
    array = to_host(a).astype(compute_dtype(a.dtype), copy=False)
    profiling.note("host_calls")
    with np.errstate(over="ignore", under="ignore"):
        results = function(array)
    pairs = zip(results if len(dtypes) > 1 else [results], dtypes, strict=True)
    return [from_host(result, dtype, a.device) for result, dtype in pairs]
