"""NumPy-style arrays for any OpenCL device."""

import importlib as _importlib
import typing as _typing

from cltensor import _einops as _einops
from cltensor import fft as fft
from cltensor import lib as lib
from cltensor import linalg as linalg
from cltensor import random as random
from cltensor import special as special
from cltensor._api.constants import *
from cltensor._api.creation import *
from cltensor._api.data_types import *
from cltensor._api.dtypes import *
from cltensor._api.elementwise import *
from cltensor._api.execution import *
from cltensor._api.indexing import *
from cltensor._api.inspection import *
from cltensor._api.linear_algebra import *
from cltensor._api.manipulation import *
from cltensor._api.searching import *
from cltensor._api.sets import *
from cltensor._api.sharing import *
from cltensor._api.sorting import *
from cltensor._api.statistics import *
from cltensor._api.utility import *
from cltensor._numpy.aliases import *
from cltensor._numpy.einsum import *
from cltensor._numpy.elementwise import *
from cltensor._numpy.grids import *
from cltensor._numpy.histograms import *
from cltensor._numpy.joining import *
from cltensor._numpy.nan_reductions import *
from cltensor._numpy.ordering import *
from cltensor._numpy.padding import *
from cltensor._numpy.products import *
from cltensor._numpy.quantiles import *
from cltensor._numpy.selection import *
from cltensor._numpy.shapes import *
from cltensor._numpy.statistics import *
from cltensor._tensor import Tensor as Tensor
from cltensor._tensor import dispatch as _dispatch
from cltensor._transforms.compile import compile as compile
from cltensor._transforms.custom_kernel import *
from cltensor._transforms.gradients import *

if _typing.TYPE_CHECKING:
    from cltensor import nn as nn
    from cltensor import onnx as onnx
    from cltensor import optim as optim
    from cltensor import testing as testing
else:

    def __getattr__(name: str) -> object:
        if name not in ("nn", "onnx", "optim", "testing"):
            raise AttributeError(f"module 'cltensor' has no attribute {name!r}")
        return _importlib.import_module(f"cltensor.{name}")  # On first use, for a quick import.


_dispatch.register("numpy", globals())
_dispatch.register("numpy.fft", vars(fft))
_dispatch.register("numpy.lib.stride_tricks", vars(lib.stride_tricks))
_dispatch.register("numpy.linalg", vars(linalg))
_dispatch.register("scipy.special", vars(special))

__version__ = "0.2.0"
__array_api_version__ = "2025.12"
