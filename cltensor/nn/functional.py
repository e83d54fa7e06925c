"""The operations of neural networks, with PyTorch's names, argument order and weight layouts.

float16 is computed in float32 and rounded once. Results keep the memory order that suits the next
layer, so an (N, C, H, W) result may be a view of channels-last memory.
"""

from cltensor.nn._functions.activations import (
    elu,
    gelu,
    glu,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    log_softmax,
    logsigmoid,
    mish,
    prelu,
    relu,
    relu6,
    selu,
    sigmoid,
    silu,
    softmax,
    softplus,
    swiglu,
    tanh,
)
from cltensor.nn._functions.attention import scaled_dot_product_attention
from cltensor.nn._functions.convolution import conv1d, conv2d, conv_transpose2d
from cltensor.nn._functions.dense import embedding, linear
from cltensor.nn._functions.losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss
from cltensor.nn._functions.normalization import batch_norm, group_norm, layer_norm, rms_norm
from cltensor.nn._functions.pooling import adaptive_avg_pool2d, avg_pool2d, max_pool2d
from cltensor.nn._functions.randomness import dropout
from cltensor.nn._functions.resampling import interpolate, pad

__all__ = [
    "adaptive_avg_pool2d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv_transpose2d",
    "cross_entropy",
    "dropout",
    "elu",
    "embedding",
    "gelu",
    "glu",
    "group_norm",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "interpolate",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "max_pool2d",
    "mish",
    "mse_loss",
    "pad",
    "prelu",
    "relu",
    "relu6",
    "rms_norm",
    "scaled_dot_product_attention",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "swiglu",
    "tanh",
]
