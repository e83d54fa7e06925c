"""The tensors that a new layer starts with. They take no memory until they are used."""

from cltensor._api.creation import full
from cltensor._core.dtypes import DType, float32
from cltensor._core.shapes import ShapeLike, check_shape
from cltensor._runtime.selection import DeviceLike, check_dtype, resolve_device
from cltensor._tensor import Tensor
from cltensor.nn._functions.randomness import default_generator


class Initial:
    """Makes one layer's tensors. They are float32 by default, whatever the default dtype is."""

    def __init__(self, device: DeviceLike | None, dtype: DType | None) -> None:
        self.device = resolve_device(device)
        self.dtype = float32 if dtype is None else check_dtype(dtype, self.device)
        if self.dtype.kind != "f":
            raise TypeError(f"a layer's dtype must be real floating-point, not {self.dtype}")

    def full(self, shape: ShapeLike, value: float) -> Tensor:
        return full(check_shape(shape), value, dtype=self.dtype, device=self.device)

    def uniform(self, shape: ShapeLike, fan: float) -> Tensor:
        """Values within `1 / sqrt(fan)` of zero."""
        bound = fan**-0.5 if fan else 0.0
        generator = default_generator()
        return generator.uniform(-bound, bound, shape, dtype=self.dtype, device=self.device)

    def normal(self, shape: ShapeLike, deviation: float = 1.0) -> Tensor:
        return default_generator().normal(0, deviation, shape, dtype=self.dtype, device=self.device)
