"""Layers and models, with PyTorch's names, initial weights and checkpoint keys.

model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU())
model.load_state_dict(nn.load("model.safetensors"))
predict = cltensor.compile(nn.fuse_batchnorm(model.eval()))
"""

from cltensor.nn import functional
from cltensor.nn._checkpoints import SavedArray, load, save
from cltensor.nn._folding import fuse_batchnorm
from cltensor.nn._functions.randomness import manual_seed
from cltensor.nn._layers.activations import (
    ELU,
    GELU,
    GLU,
    SELU,
    Hardsigmoid,
    Hardswish,
    Hardtanh,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    Mish,
    PReLU,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    SwiGLU,
    Tanh,
)
from cltensor.nn._layers.attention import MultiheadAttention
from cltensor.nn._layers.containers import ModuleDict, ModuleList, Sequential
from cltensor.nn._layers.convolution import Conv1d, Conv2d, ConvTranspose2d
from cltensor.nn._layers.dense import Embedding, Linear
from cltensor.nn._layers.losses import BCEWithLogitsLoss, CrossEntropyLoss, MSELoss
from cltensor.nn._layers.normalization import (
    BatchNorm1d,
    BatchNorm2d,
    GroupNorm,
    LayerNorm,
    RMSNorm,
)
from cltensor.nn._layers.plumbing import (
    Add,
    Concatenate,
    Dropout,
    Flatten,
    Identity,
    Permute,
    Reshape,
    ToDevice,
)
from cltensor.nn._layers.spatial import AdaptiveAvgPool2d, AvgPool2d, MaxPool2d, Pad, Upsample
from cltensor.nn._module import Module
from cltensor.nn._training import value_and_grad

__all__ = [
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "AdaptiveAvgPool2d",
    "Add",
    "AvgPool2d",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Concatenate",
    "Conv1d",
    "Conv2d",
    "ConvTranspose2d",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "Flatten",
    "GroupNorm",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "Identity",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSigmoid",
    "LogSoftmax",
    "MSELoss",
    "MaxPool2d",
    "Mish",
    "Module",
    "ModuleDict",
    "ModuleList",
    "MultiheadAttention",
    "PReLU",
    "Pad",
    "Permute",
    "RMSNorm",
    "ReLU",
    "ReLU6",
    "Reshape",
    "SavedArray",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "SwiGLU",
    "Tanh",
    "ToDevice",
    "Upsample",
    "functional",
    "fuse_batchnorm",
    "load",
    "manual_seed",
    "save",
    "value_and_grad",
]
