"""Control over when recorded work runs."""

from cltensor._compiler import schedule
from cltensor._tensor import Tensor, check_tensor


def evaluate(*tensors: Tensor) -> None:
    """Launch the work that `tensors` need, without waiting for it."""
    schedule.evaluate(
        [x._node if type(x) is Tensor and x._node else check_tensor(x)._cell._node for x in tensors]
    )
