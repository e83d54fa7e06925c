"""Lowers work with a matrix product onto one of the cores."""

from cltensor._compiler.matmul.cpu import lower_on_cpu
from cltensor._compiler.matmul.folded import lower_as_fold
from cltensor._compiler.matmul.portable import lower_portable
from cltensor._compiler.matmul.problem import Problem
from cltensor._compiler.matmul.sliding import lower_pool_gradient, lower_sliding
from cltensor._compiler.matmul.tensor_cores import lower_on_tensor_cores
from cltensor._compiler.plan import Draft
from cltensor._compiler.terms import Product, Work

_CORES = {
    "cpu": lower_on_cpu,
    "portable": lower_portable,
    "depthwise": lower_sliding,
    "max": lower_sliding,
    "sum": lower_sliding,
    "find_winners": lower_pool_gradient,
    "unpool": lower_pool_gradient,
    "hopper_direct": lower_on_tensor_cores,
    "mma": lower_on_tensor_cores,
    "hopper": lower_on_tensor_cores,
}


def lower_matmul(draft: Draft, work: Work, product: Product) -> None:
    method = product.method
    if method.core in _CORES:
        problem = Problem(draft, work, product)
        _CORES[method.core](problem)
        problem.merge_splits()
    else:
        lower_as_fold(draft, work, product)
