"""Products with too little reuse for a tiled core, as the sums that they are."""

from functools import cache

from cltensor._compiler.elementwise import lower_elementwise
from cltensor._compiler.plan import Draft
from cltensor._compiler.primitive import Reducer, Signature
from cltensor._compiler.reduction import lower_reduction
from cltensor._compiler.terms import Apply, Fold, Product, Work
from cltensor._core.dtypes import DType


@cache
def summing(dtype: DType) -> Reducer:
    """Adds up terms of a product, whose dtype is a float or an unsigned integer."""
    return Reducer("sum", (dtype,), ("0",), "a0 += b0;")


def lower_as_fold(draft: Draft, work: Work, product: Product) -> None:
    """With the core "loop" each work-item sums alone; with "reduce", teams share a long sum."""
    dtype = product.dtype
    term = Apply(Signature("multiply", (dtype, dtype), dtype, "$a * $b"), product.operands, dtype)
    if product.method.core == "loop":
        work.replace(product, Fold(summing(dtype), [term], dtype, 0, work.reduced.pop()))
        lower_elementwise(draft, work)
    else:
        work.replace(product, Fold(summing(dtype), [term], dtype, 0))
        lower_reduction(draft, work)
