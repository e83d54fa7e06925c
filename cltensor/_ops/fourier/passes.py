"""Fourier transforms of lengths with small prime factors, as passes over memory.

`fft_pass.cl` describes the method.
"""

import struct
from enum import IntEnum
from functools import cache, lru_cache
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cltensor._compiler.graph import Node
from cltensor._compiler.primitive import type_names
from cltensor._core.dtypes import DType, real_dtype
from cltensor._core.shapes import ceil_divide, round_up
from cltensor._ops.launch import load_kernel
from cltensor._runtime.device import Buffer, Device, lock
from cltensor._runtime.programs import Kernel
from cltensor._runtime.transfers import upload

#: The radices for which `fft_mixed.cl` has butterflies, best first.
_RADICES = (10, 8, 9, 6, 4, 7, 5, 3, 2)
#: Other primes cost time in proportion to their size. Past these, Bluestein's method is faster.
_PRIMES = tuple(n for n in range(255, 1, -1) if all(n % d for d in range(2, min(n, 16))))
#: The pairs of results that a work-item computes together for such a prime.
_PAIRS = 4
#: The lengths for which a GPU has `fft_power_of_two.cl`.
_POWERS_OF_TWO = frozenset(1 << bits for bits in range(6, 13))
#: On a GPU, so many neighbouring elements move together at the least: a 32-byte sector.
_SHORTEST_RUN = 4
_CPU_BUNDLE_BYTES = 64
#: Larger tiles would leave a CPU's second-level cache, or starve a GPU of resident groups. NVIDIA's
#: driver needs a few of the 48 KiB that it reports.
_LARGEST_TILE_BYTES = {"cpu": 256 << 10, "gpu": 47 << 10}
#: Where local memory is a window on global memory, a tile this small stays in cache.
_EMULATED_TILE_BYTES = 16 << 10
_GPU_GROUP = 256


class Form(IntEnum):
    """How an array in memory relates to the complex sequence that passes work on."""

    COMPLEX = 0
    REAL = 1
    #: The first half of a sequence whose second half is its mirrored conjugate.
    HALF_SPECTRUM = 2
    #: The half spectrum of a real sequence, which the passes see as pairs; see `untangle`.
    TANGLED = 3


class End(NamedTuple):
    """What the first pass reads, or the last pass writes."""

    length: int
    form: Form = Form.COMPLEX
    is_conjugated: bool = False
    #: Whether each element is multiplied by a factor; a result is conjugated before that.
    has_factors: bool = False


class Problem(NamedTuple):
    """A forward transform of `length`, along the middle axis of (outer, ..., inner)."""

    device: Device
    dtype: DType
    outer: int
    length: int
    inner: int
    #: The length of the sequence that `source` stands for. Zeros follow it.
    period: int
    source: End
    target: End
    scale: float = 1.0


class _Tile(NamedTuple):
    """What a work-group holds on chip. A bundle is as many lines as a CPU's vector has lanes."""

    lanes: int
    capacity: int  # In elements of bundles.
    group: int


class _Method(NamedTuple):
    kernel: Kernel
    group: int
    bundles: int  # For each work-group.
    radices: tuple[int, ...]


class _Pass(NamedTuple):
    kernel: Kernel
    items: tuple[int]
    group: tuple[int]
    target_bytes: int
    tables: tuple[Buffer, Buffer]
    numbers: bytes


def run_passes(
    problem: Problem,
    source: Buffer,
    source_factors: Node | None = None,
    target_factors: Node | None = None,
) -> Buffer:
    """A new buffer with the transform of `source`. The length must be `is_smooth`."""
    with lock:
        for kernel, items, group, target_bytes, tables, numbers in _plan(problem):
            target = problem.device.allocate(target_bytes)
            factors = [
                tables[0] if f is None else f.buffer for f in (source_factors, target_factors)
            ]
            kernel.launch(items, group, source, target, *factors, *tables, numbers)
            source = target
    return source


def is_smooth(length: int) -> bool:
    """Whether passes can transform this length."""
    return prod(_factors(length, _PRIMES)) == length


def takes_one_pass(device: Device, dtype: DType, length: int) -> bool:
    """Whether contiguous rows of this length are transformed on chip."""
    return is_smooth(length) and len(_pass_lengths(device, dtype, length, True)) == 1


def angle(period: int) -> bytes:
    """The kernels' `Angle` for one turn in `period`."""
    return struct.pack("QQ", *divmod(ceil_divide(1 << 128, period) % (1 << 128), 1 << 64))


@lru_cache(256)
def _plan(problem: Problem) -> list[_Pass]:
    lengths = _pass_lengths(problem.device, problem.dtype, problem.length, problem.inner == 1)
    between = End(problem.length)
    passes = []
    for number, length in enumerate(lengths):
        part = problem
        if number > 0:
            part = part._replace(source=between, period=problem.length)
        if number < len(lengths) - 1:
            part = part._replace(target=between, scale=1.0)
        passes.append(_plan_pass(part, length, prod(lengths[:number])))
    return passes


def _plan_pass(problem: Problem, length: int, done: int) -> _Pass:
    device, dtype, outer, whole, inner, period, source, target, scale = problem
    spacing = whole // length
    lines = outer * spacing * inner
    kernel, group, bundles, radices = _power_of_two(problem, length) or _mixed(problem, length)
    numbers = struct.pack(
        f"7q16s16sQ6i4{real_dtype(dtype).char}",
        *(lines, inner, spacing, done, source.length, target.length, period),
        angle(done * length),
        angle(2 * period),
        int.from_bytes(bytes(radices), "little"),
        *(length, _bits(bundles), source.form, target.form, source.has_factors, target.has_factors),
        *(-1 if source.is_conjugated else 1, scale, -scale if target.is_conjugated else scale, 0),
    )
    itemsize = dtype.itemsize // 2 if target.form == Form.REAL else dtype.itemsize
    items = ceil_divide(lines, bundles * _tile(device, dtype).lanes) * group
    target_bytes = outer * target.length * inner * itemsize
    return _Pass(kernel, (items,), (group,), target_bytes, _tables(device, dtype, radices), numbers)


@lru_cache(1024)
def _pass_lengths(device: Device, dtype: DType, length: int, is_last_axis: bool) -> list[int]:
    """The fewest factors of `length`, as even as they come, that each fit a tile."""
    lanes, capacity, _ = _tile(device, dtype)
    longest = capacity // _SHORTEST_RUN if lanes == 1 else capacity
    primes = _factors(length, _PRIMES)
    for count in range(1, len(primes) + 1):
        lengths = [1] * count
        for prime in primes:
            lengths[lengths.index(min(lengths))] *= prime
        if max(lengths) <= (capacity if count == 1 and is_last_axis else longest):
            return lengths
    return [length]


@lru_cache(1024)
def _factors(length: int, candidates: tuple[int, ...]) -> list[int]:
    """The candidates that divide `length`, each as often as it does after those before it."""
    factors = []
    for candidate in candidates:
        while length % candidate == 0:
            factors.append(candidate)
            length //= candidate
    return factors


@cache
def _tile(device: Device, dtype: DType) -> _Tile:
    traits = device.traits
    size = min(traits.local_bytes or _EMULATED_TILE_BYTES, _LARGEST_TILE_BYTES[traits.kind])
    if traits.kind == "cpu":
        return _Tile(_CPU_BUNDLE_BYTES // dtype.itemsize, size // _CPU_BUNDLE_BYTES, 1)
    group = _power_of_two_below(min(_GPU_GROUP, traits.max_group_size))
    return _Tile(1, size // dtype.itemsize, group)


def _power_of_two(problem: Problem, length: int) -> _Method | None:
    device, dtype = problem.device, problem.dtype
    _, capacity, group = _tile(device, dtype)
    group = min(group, _power_of_two_below(capacity // 16))
    if length not in _POWERS_OF_TWO or length > 16 * group:
        return None
    slots = {"W": "", "length_bits": _bits(length), "group_bits": _bits(group)}
    kernel = _pass_kernel(device, dtype, "fft_power_of_two", 16, **slots)
    radices = (16, 16, length // 256) if length > 256 else (16, length // 16)
    return _Method(kernel, group, 16 * group // length, radices)


def _mixed(problem: Problem, length: int) -> _Method:
    lanes, capacity, group = _tile(problem.device, problem.dtype)
    is_plain = lanes == 1 and all(
        (end.length, end.form, end.has_factors) == (problem.length, Form.COMPLEX, False)
        for end in (problem.source, problem.target)
    )
    is_contiguous = problem.inner == 1 and length == problem.length
    bundles = _power_of_two_below(capacity // (length | 1) or 1)
    if not (is_plain and is_contiguous):  # A work-item then keeps to one line.
        team = _SHORTEST_RUN if is_contiguous and length >= 16 else 1
        bundles = min(bundles, ceil_divide(group, team))
    # Odd radices come last, where the strides are short: those are free of bank conflicts.
    radices = sorted(_factors(length, _RADICES + _PRIMES), key=lambda radix: radix % 2)
    # On a GPU, the registers of the stage for large primes would slow other lengths by a third.
    has_primes = lanes > 1 or not set(radices) <= set(_RADICES)
    kernel = _pass_kernel(
        problem.device,
        problem.dtype,
        "fft_mixed",
        max(_RADICES),
        W=lanes if lanes > 1 else "",
        lanes=lanes,
        bundle_width=2 * lanes,
        capacity=capacity,
        group_bits=_bits(group),
        is_plain=int(is_plain),
        largest_prime=max(_PRIMES) if has_primes else 0,
        pairs=_PAIRS,
    )
    return _Method(kernel, group, bundles, tuple(radices))


@cache
def _pass_kernel(
    device: Device, dtype: DType, name: str, largest_radix: int, **slots: object
) -> Kernel:
    suffix = "f" if dtype.itemsize == 8 else ""
    roots = ", ".join(
        f"(number)({root.real!r}{suffix}, {root.imag!r}{suffix})"
        for radix in range(1, largest_radix + 1)
        for root in _roots(np.arange(radix), radix).tolist()
    )
    names = type_names(real_dtype(dtype))
    return load_kernel(device, f"{name}.cl", name, roots=roots, **names, **slots)


@lru_cache(64)
def _tables(device: Device, dtype: DType, radices: tuple[int, ...]) -> tuple[Buffer, Buffer]:
    """Each stage's constants in turn, and the place in a tile of each element of the result.

    The places repeat after the line's length, by one element.
    """
    twiddles = [np.empty(0, dtype)]
    places = np.zeros(1, np.int64)
    span = prod(radices)
    for radix in radices:
        gap = span // radix
        twiddles.append(_root_matrix(radix - 1, gap, span))
        if radix % 2 and radix not in _RADICES:
            twiddles.append(_root_matrix(radix // 2, round_up(radix // 2 + 1, _PAIRS), radix))
        places = np.add.outer(np.arange(radix) * gap, places).ravel()
        span = gap
    return (
        upload(device, np.concatenate(twiddles).astype(dtype)),
        upload(device, np.append(places, 0).astype(np.uint16)),
    )


def _root_matrix(rows: int, columns: int, period: int) -> NDArray[np.complex128]:
    """The roots for the products of 1..`rows` with 0..`columns - 1`, row after row."""
    return _roots(np.outer(np.arange(1, rows + 1), np.arange(columns)).ravel(), period)


def _roots(powers: NDArray[np.int64], period: int) -> NDArray[np.complex128]:
    """`exp(-2j * pi * powers / period)`, from angles that are reduced before they are rounded."""
    quadrants = (8 * powers + period) // (2 * period)
    angles = (4 * powers - quadrants * period) * (np.pi / 2) / period
    roots: NDArray[np.complex128] = np.exp(-1j * angles) * np.array([1, -1j, -1, 1j])[quadrants % 4]
    return roots


def _bits(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1


def _power_of_two_below(value: int) -> int:
    """The largest power of two that is at most `value`."""
    return 1 << _bits(value)
