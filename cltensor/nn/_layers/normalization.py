"""Normalisation layers. Each `weight` starts as ones, and each `bias` as zeros."""

from typing import ClassVar

from cltensor._api.creation import zeros
from cltensor._api.data_types import astype
from cltensor._core.dtypes import DType, compute_dtype, int64
from cltensor._core.shapes import ShapeLike, check_shape
from cltensor._runtime.selection import DeviceLike
from cltensor._tensor import Tensor, check_tensor
from cltensor.nn._functions.normalization import batch_norm, group_norm, layer_norm, rms_norm
from cltensor.nn._functions.operands import ChannelLayout
from cltensor.nn._layers.initial import Initial
from cltensor.nn._module import Module


class _BatchNorm(Module):
    #: How many axes an input may have.
    ranks: ClassVar[tuple[int, ...]]

    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        layout: ChannelLayout = "NCHW",
    ) -> None:
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats, self.layout = affine, track_running_stats, layout
        initial = Initial(device, dtype)
        self.weight = initial.full(num_features, 1) if affine else None
        self.bias = initial.full(num_features, 0) if affine else None
        for name, tensor in (
            ("running_mean", initial.full(num_features, 0)),
            ("running_var", initial.full(num_features, 1)),
            ("num_batches_tracked", zeros((), dtype=int64, device=initial.device)),
        ):
            self.register_buffer(name, tensor if track_running_stats else None)

    def forward(self, input: Tensor) -> Tensor:
        if check_tensor(input).ndim not in self.ranks:
            raise ValueError(
                f"{type(self).__name__} takes {' or '.join(map(str, self.ranks))} axes, "
                f"not the shape {input.shape}"
            )
        is_frozen = self.training and not self.track_running_stats
        mean, var = (None, None) if is_frozen else (self.running_mean, self.running_var)
        batches = self.num_batches_tracked if self.training else None
        momentum: float | Tensor = self.momentum or 0.0
        if self.momentum is None and batches is not None and mean is not None:
            momentum = 1 / astype(batches + 1, compute_dtype(mean.dtype))
        uses_batch = self.training or mean is None
        result = batch_norm(
            input,
            mean,
            var,
            self.weight,
            self.bias,
            uses_batch,
            momentum,
            self.eps,
            layout=self.layout,
        )
        if batches is not None and not is_frozen:
            batches += 1
        return result


class BatchNorm1d(_BatchNorm):
    """`BatchNorm2d` for inputs of (N, C) or (N, C, L)."""

    ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """`functional.batch_norm` for images: by the batch in training, and else by running statistics.

    With `momentum=None` those are the plain average of all batches so far.
    """

    ranks = (4,)


class LayerNorm(Module):
    """`functional.layer_norm` over the last axes, which have `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: ShapeLike,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        self.normalized_shape, self.eps = check_shape(normalized_shape), eps
        self.elementwise_affine = elementwise_affine
        initial = Initial(device, dtype)
        self.weight = initial.full(normalized_shape, 1) if elementwise_affine else None
        self.bias = initial.full(normalized_shape, 0) if elementwise_affine and bias else None

    def forward(self, input: Tensor) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """`functional.rms_norm` over the last axes, which have `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: ShapeLike,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        self.normalized_shape, self.eps = check_shape(normalized_shape), eps
        self.elementwise_affine = elementwise_affine
        initial = Initial(device, dtype)
        self.weight = initial.full(normalized_shape, 1) if elementwise_affine else None

    def forward(self, input: Tensor) -> Tensor:
        return rms_norm(input, self.normalized_shape, self.weight, self.eps)


class GroupNorm(Module):
    """`functional.group_norm`, with a `weight` and a `bias` for each channel if `affine`."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        layout: ChannelLayout = "NCHW",
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: {num_channels} channels cannot be split into {num_groups} groups"
            )
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine, self.layout = eps, affine, layout
        initial = Initial(device, dtype)
        self.weight = initial.full(num_channels, 1) if affine else None
        self.bias = initial.full(num_channels, 0) if affine else None

    def forward(self, input: Tensor) -> Tensor:
        return group_norm(
            input, self.num_groups, self.weight, self.bias, self.eps, layout=self.layout
        )
