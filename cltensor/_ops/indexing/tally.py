"""Counts small integers without sorting them; see `tally.cl`."""

from math import prod

import numpy as np

from cltensor._compiler.evaluation import bounded, joined
from cltensor._compiler.graph import Node
from cltensor._core.dtypes import C_TYPES, int64, uint32
from cltensor._core.shapes import ceil_divide
from cltensor._ops.elementwise import cast, constant
from cltensor._ops.launch import dense, launch, load_kernel
from cltensor._ops.reduce import total
from cltensor._ops.scan import plain_group

#: On a GPU, the counters that stay in its cache, and the keys that repay clearing and summing one.
_COUNTERS, _KEYS_PER_COUNTER = 1 << 19, 16
_LOCAL_BINS = 2048


def tally(numbers: Node, bins: int) -> Node:
    """How many of `numbers`, which are from -1 to `bins - 1`, equal each of `range(bins)`."""
    device, count = numbers.device, prod(numbers.shape)
    if not count or not bins:
        return constant(0, (bins,), int64, device)
    if numbers.op is not None:  # They have yet to be stored, so they may as well be narrow.
        numbers = cast(numbers, np.min_scalar_type(bins))
    keys, traits = dense(numbers), device.traits
    is_cpu = traits.kind == "cpu"
    is_local = not is_cpu and bins <= _LOCAL_BINS and traits.local_bytes >= 8 * _LOCAL_BINS
    slots = {"owns_row": int(is_cpu), "local_bins": _LOCAL_BINS * is_local, "has_weights": 0}
    kernel = load_kernel(device, "tally.cl", "tally", key_type=C_TYPES[keys.dtype], **slots)
    if is_cpu:
        group, items = 1, min(count // bins, traits.compute_units)
        rows = items
    else:
        group = plain_group(kernel)
        items = min(count, traits.compute_units * 8 * group)
        rows = 1 if is_local else min(count // _KEYS_PER_COUNTER, _COUNTERS) // bins
    # A row gets at most twice its share of the keys, which must not overflow a counter.
    least = ceil_divide(count, 2**30)
    rows, items = max(min(rows, items), least), max(items, least * group)
    counters = dense(constant(0, (rows, bins), uint32, device))
    counters.faults = bounded(joined([keys.faults]))
    launch(kernel, (items,), (group,), counters, keys, count, bins, rows)
    return total(counters, 0, int64, False)


def weighted_tally(numbers: Node, weights: Node, bins: int) -> Node:
    """On a CPU, the sums of the float64 `weights` by their `numbers`, which may lie past `bins`."""
    device, count = numbers.device, prod(numbers.shape)
    keys, weights = dense(numbers), dense(weights)
    slots = {"owns_row": 1, "local_bins": 0, "has_weights": 1, "key_type": C_TYPES[keys.dtype]}
    rows = max(min(count // (_KEYS_PER_COUNTER * bins), 4 * device.traits.compute_units), 1)
    sums = dense(constant(0, (rows, bins), weights.dtype, device))
    sums.faults = bounded(joined([keys.faults, weights.faults]))
    kernel = load_kernel(device, "tally.cl", "tally_weights", **slots)
    launch(kernel, (rows,), (1,), sums, keys, weights, count, bins)
    return total(sums, 0, None, False)
