"""The linear algebra extension of the array API standard.

A function of matrices takes a stack of them in the last two axes. Integers become the default real
dtype where a result needs it, and float16 is computed in float32.
"""

from numpy.linalg import LinAlgError

from cltensor._api.linear_algebra import matmul, matrix_transpose, tensordot, vecdot
from cltensor.linalg._any_norm import norm
from cltensor.linalg._factorizations import cholesky, det, inv, matrix_power, qr, slogdet, solve
from cltensor.linalg._norms import matrix_norm, vector_norm
from cltensor.linalg._products import cross, diagonal, outer, trace
from cltensor.linalg._spectral import eig, eigh, eigvals, eigvalsh, matrix_rank, pinv, svd, svdvals

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
