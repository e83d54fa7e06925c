"""What the modules of this package share."""

from importlib import import_module
from typing import Any

from cltensor._api.arguments import device_for
from cltensor._api.creation import asarray
from cltensor._api.data_types import astype, result_type
from cltensor._api.searching import where
from cltensor._core.dtypes import SCALAR_TYPES, compute_dtype
from cltensor._ops.indexing.gather import require
from cltensor._tensor import Tensor, TensorLike, as_tensor, wrap


def extra(name: str, *args: Any, **kwargs: Any) -> Any:
    """Call array-api-extra's function of this name. It is imported on first use, being large.

    Those of its functions that wait for the device, need float64, or lack NumPy's options are
    written out here instead.
    """
    function = getattr(import_module("array_api_extra"), name)
    return function(*args, xp=import_module("cltensor"), **kwargs)


def promoted(*operands: TensorLike, at_least: complex = False) -> list[Tensor]:
    """`operands` in the dtype that arithmetic on them and the scalar `at_least` would give."""
    device = device_for(operands)
    given: list[Any] = [x if type(x) in SCALAR_TYPES else as_tensor(x, device) for x in operands]
    dtype = result_type(as_tensor(at_least, device) if _are_scalars(given) else at_least, *given)
    return [asarray(x, dtype, device=device) for x in given]


def floating(x: TensorLike) -> Tensor:
    """`x`, in the default real dtype if it holds integers or booleans."""
    return promoted(x, at_least=0.0)[0]


def widened(x: Tensor) -> Tensor:
    """`x` in the dtype in which a calculation of several steps runs."""
    return astype(x, compute_dtype(x.dtype), copy=False)


def guarded(values: Tensor, condition: Tensor, error: type[Exception], message: str) -> Tensor:
    """`values`, of which every read raises unless the broadcast `condition` holds everywhere."""
    return where(wrap(require(condition._read(), error, message)), values, False)


def _are_scalars(operands: list[Any]) -> bool:
    return SCALAR_TYPES.issuperset(map(type, operands))
