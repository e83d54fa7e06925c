"""`cltensor.random`: the exact stream, the distributions, and NumPy's argument rules."""

import hashlib
import itertools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DEVICE, FLOATS, INTEGERS, as_gpu, assert_close, assert_equal, covers

import cltensor as ct
from cltensor._compiler.primitive import Signature
from cltensor._ops.elementwise import call
from cltensor._runtime.programs import fill_source
from cltensor._tensor import read, wrap
from cltensor.random import Generator, default_rng

WORD = 2**32 - 1
MANY = 200_000


def philox(counter, key):
    """The four words for a 128-bit counter and a 64-bit key, in Python integers."""
    a, b, c, d = (counter >> shift & WORD for shift in (0, 32, 64, 96))
    for turn in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        low, high = key + turn * 0x9E3779B9, (key >> 32) + turn * 0xBB67AE85
        a, b, c, d = (
            w & WORD for w in (second >> 32 ^ b ^ low, second, first >> 32 ^ d ^ high, first)
        )
    return a, b, c, d


def blocks(seed, count):
    """The first `count` blocks of a seed's stream, each as one integer, first word highest."""
    stream, key = map(int, np.random.SeedSequence(seed).generate_state(2, np.uint64))
    words = [philox(stream << 64 | counter, key) for counter in range(count)]
    return [a << 96 | b << 64 | c << 32 | d for a, b, c, d in words]


def on_device(expression, dtype, *arrays):
    """An expression in the functions of the kernel files, of arrays of uint64."""
    real = "double" if dtype == ct.float64 else "float"
    headers = (
        fill_source("random_bits.cl"),
        fill_source("random_real.cl", R=real, W="", BITS=64 if dtype == ct.float64 else 32),
    )
    signature = Signature("probe", (ct.uint64,) * len(arrays), dtype, expression, headers)
    return wrap(call(signature, *[read(ct.asarray(a, dtype=ct.uint64)) for a in arrays]))


def assert_frequencies(counts, probabilities):
    """Pearson's statistic is within six standard deviations of its mean."""
    expected = np.sum(counts) * np.broadcast_to(probabilities, np.shape(counts))
    freedom = expected.size - 1
    assert abs(np.sum((counts - expected) ** 2 / expected) - freedom) < 6 * math.sqrt(2 * freedom)


def assert_uniform(fractions):
    """Successive pairs of values from 0 to 1 fill a grid evenly."""
    cells = np.minimum(np.asarray(fractions, np.float64) * 16, 15).astype(int)
    assert_frequencies(np.bincount(cells[::2] * 16 + cells[1::2], minlength=256), 1 / 256)


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [  # The known answers that come with the authors' Random123 library.
        (0, 0, (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
        (2**128 - 1, 2**64 - 1, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
        (
            0x03707344_13198A2E_85A308D3_243F6A88,
            0x299F31D0_A4093822,
            (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
        ),
    ],
)
def test_philox_known_answers(counter, key, expected):
    assert philox(counter, key) == expected
    word = "philox($a, $b, $c)"
    expression = f"$d == 0 ? {word}.a : $d == 1 ? {word}.b : $d == 2 ? {word}.c : {word}.d"
    got = on_device(expression, ct.uint32, counter % 2**64, counter >> 64, key, [0, 1, 2, 3])
    assert tuple(got.tolist()) == expected


PINNED = {
    "float32": (lambda rng: rng.normal(1, 3, MANY, dtype=ct.float32), "2641a786e75b"),
    "float16": (lambda rng: rng.standard_normal(MANY, ct.float16), "72d4d84ede95"),
    "uniform": (lambda rng: rng.uniform(-1, 0.3, MANY, dtype=ct.float32), "71d6020fc8ee"),
    "permutation": (lambda rng: rng.permutation(MANY), "8285d24e579d"),
    "weighted": (lambda rng: rng.choice(5000, MANY, p=np.arange(5000) / 12497500), "2bf745443853"),
    "distinct": (
        lambda rng: rng.choice(5000, 999, False, np.arange(5000) / 12497500),
        "b87ed3056723",
    ),
}
if ct.float64 in FLOATS:
    PINNED["float64"] = (lambda rng: rng.normal(1, 3, MANY, dtype=ct.float64), "23223566fa6d")


@pytest.mark.parametrize("name", PINNED)
def test_every_device_gives_the_same_bits(device, name):
    draw, digest = PINNED[name]
    assert hashlib.sha256(draw(default_rng(7)).numpy()).hexdigest()[:12] == digest


@covers(default_rng, Generator, Generator.random)
@given(seed=st.integers(0, 2**130), dtype=st.sampled_from(FLOATS))
def test_random_is_the_leading_digits_of_the_stream(seed, dtype):
    digits = np.finfo(dtype).nmant + 1
    expected = np.array([(block >> 128 - digits) / 2**digits for block in blocks(seed, 8)], dtype)
    rng = default_rng(seed)
    assert_equal(rng.random((2, 3), dtype), expected[:6].reshape(2, 3))
    assert_equal(rng.random(0, dtype), expected[:0])
    assert_equal(rng.random(dtype=dtype), expected[6])


@covers(Generator.standard_normal)
@pytest.mark.parametrize("dtype", [t for t in FLOATS if t != ct.float16])
def test_normal_is_box_muller_to_a_few_roundings(dtype):
    stream = blocks(3, 3000)
    high = np.array([(2**64 - 1 - (block >> 64)) | 1 for block in stream], np.uint64)
    low = np.array([block % 2**64 for block in stream], np.uint64)
    radius = np.sqrt(-2 * np.log(high / np.longdouble(2**64)))
    expected = radius * np.cos(low / np.longdouble(2**64) * 8 * np.arctan(np.longdouble(1)))
    bound = 4 * np.finfo(dtype).eps * np.maximum(radius, 1)
    assert_close(default_rng(3).standard_normal(3000, dtype), expected, bound, dtype)


@pytest.mark.parametrize("dtype", [t for t in FLOATS if t != ct.float16])
def test_both_ends_of_the_logarithm(dtype):
    odd = [1, 3, 2**31 + 1, 2**62 - 1, 2**62 + 1, 2**63 - 1]
    name = "exponential_double" if dtype == ct.float64 else "exponential_float"
    got = on_device(f"{name}($a >> 32, $a)", dtype, odd + [2**64 - 1 - n for n in odd])
    expected = np.array(
        [-math.log1p(-n / 2**64) for n in odd] + [-math.log(n / 2**64) for n in odd]
    )
    assert_close(got, expected, 3 * np.finfo(dtype).eps * expected, dtype)


@covers(Generator.normal)
@pytest.mark.parametrize("dtype", FLOATS)
def test_normal_distribution(dtype):
    values = default_rng(0).normal(-1, 2, MANY, dtype=dtype).numpy().astype(np.float64)
    assert_uniform(np.vectorize(math.erfc)(-(values + 1) / math.sqrt(8)) / 2)
    assert abs(np.mean(((values + 1) / 2) ** 4) - 3) < 6 * math.sqrt(96 / MANY)


@covers(Generator.uniform)
def test_uniform_distribution():
    values = default_rng(0).uniform(3, 7, MANY, dtype=ct.float32).numpy()
    assert 3 <= values.min() <= values.max() <= 7
    assert_uniform((values - 3) / 4)


def test_neighbouring_seeds_are_unrelated():
    streams = [default_rng(seed).random(MANY, ct.float32).numpy() for seed in (0, 1)]
    assert_uniform(np.stack(streams, axis=1).ravel())


@pytest.mark.parametrize("convert", [list, np.array, ct.asarray])
def test_parameters_broadcast(convert):
    first, second = [[0], [-5]], [1, 2, 9]
    low, high = np.float32(first), np.float32(second)
    parameters = convert(first), convert(second)
    unit = default_rng(1).random((2, 3), ct.float32).numpy()
    assert_equal(default_rng(1).uniform(*parameters, dtype=ct.float32), unit * (high - low) + low)
    unit = default_rng(1).standard_normal((4, 2, 3), ct.float32).numpy()
    assert_equal(default_rng(1).normal(*parameters, (4, 2, 3), dtype=ct.float32), unit * high + low)
    expected = [
        a + ((block >> 32) * (b - a) >> 96)
        for block, ((a,), b) in zip(blocks(1, 6), itertools.product(first, second), strict=True)
    ]
    assert_equal(default_rng(1).integers(*parameters), np.reshape(expected, (2, 3)))


@covers(Generator.integers)
@pytest.mark.parametrize("dtype", [*INTEGERS, ct.bool])
@given(data=st.data(), endpoint=st.booleans())
def test_integers_scale_96_bits_exactly(dtype, data, endpoint):
    least, most = (0, 1) if dtype == ct.bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    low = data.draw(st.just(least) | st.integers(least, most))
    last = data.draw(st.just(most) | st.integers(low, most))
    expected = [low + ((block >> 32) * (last - low + 1) >> 96) for block in blocks(5, 40)]
    got = default_rng(5).integers(low, last + (not endpoint), 40, dtype, endpoint)
    assert_equal(got, np.array(expected, dtype))


@covers(Generator.permutation)
@pytest.mark.parametrize("length", [0, 1, 2, 255, 257, 1000, 2**17 + 1])
def test_permutation_has_every_index_once(device, length):
    np.testing.assert_array_equal(np.sort(default_rng(0).permutation(length)), np.arange(length))


def test_every_order_is_as_likely():
    rng = default_rng(0)
    counts = dict.fromkeys(itertools.permutations(range(4)), 0)
    for _ in range(1200):
        counts[tuple(rng.permutation(4).tolist())] += 1
    assert_frequencies(list(counts.values()), 1 / 24)


def test_the_cipher_keeps_no_trace_of_neighbours_or_parity():
    """On the smallest grid, where it mixes most slowly."""
    keys, index = np.arange(4000)[:, None], np.arange(256)
    expression = "random_place(philox($a, 0, 0), $b, 256, 16, 4)"
    orders = on_device(expression, ct.int64, keys, index).numpy()
    for distance in (1, 16):
        steps = (orders[:, distance:] - orders[:, :-distance]) % 256
        assert_frequencies(np.bincount(steps.ravel())[1:], 1 / 255)
    inversions = [np.triu(order[:, None] > order).sum() for order in orders[:400]]
    assert_frequencies(np.bincount(np.array(inversions) % 2), 0.5)


@covers(Generator.shuffle)
@pytest.mark.parametrize("axis", [0, -1])
def test_permuting_items(axis):
    items = np.arange(30, dtype=np.float32).reshape(5, 6)
    expected = np.take(items, default_rng(2).permutation(items.shape[axis]).numpy(), axis)
    assert_equal(default_rng(2).permutation(items, axis), expected)
    tensor = ct.asarray(items)
    default_rng(2).shuffle(tensor, axis)
    assert_equal(tensor, expected)


@covers(Generator.choice)
@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize("p", [None, [0.25, 0.25, 0.125, 0.125, 0.25]])
@pytest.mark.parametrize("size", [None, 0, (2, 2)])
def test_choice_of_items(replace, p, size):
    items = np.arange(15, dtype=np.float32).reshape(3, 5)
    index = default_rng(4).choice(5, size, replace, p).numpy()
    assert index.shape == np.shape(np.random.default_rng().choice(5, size, replace, p))
    assert replace or len(np.unique(index)) == index.size
    p = p and ct.asarray(p, dtype=ct.float32)
    got = default_rng(4).choice(ct.asarray(items), size, replace, p, axis=1)
    assert_equal(got, np.take(items, index, 1))


def test_choice_follows_the_probabilities():
    p = np.array([0, 0.5, 0, 0.001, 0.2, 0.299, 0])
    counts = np.bincount(default_rng(0).choice(7, MANY, p=p).numpy(), minlength=7)
    assert not counts[p == 0].any()
    assert_frequencies(counts[p > 0], p[p > 0])


def test_choice_without_replacement_follows_the_probabilities():
    p = np.array([0.6, 0.3, 0.1, 0])
    rng = default_rng(0)
    counts = dict.fromkeys(itertools.permutations(range(3), 2), 0)
    for _ in range(600):
        counts[tuple(rng.choice(4, 2, False, p).tolist())] += 1
    assert_frequencies(list(counts.values()), [p[a] * p[b] / (1 - p[a]) for a, b in counts])


def test_a_few_distinct_values_from_a_huge_range():
    values = default_rng(0).choice(10**15, MANY, replace=False).numpy()
    assert len(np.unique(values)) == MANY
    assert_uniform(values / 10**15)


def test_draws_fuse_and_a_new_seed_or_shape_compiles_nothing(device):
    def noisy(seed, size):
        rng = default_rng(seed)
        noise = rng.normal(seed, 2, size, dtype=ct.float32) * rng.random(size, ct.float32)
        return noise + rng.integers(seed + 1, size=size, dtype=ct.int8)

    ct.evaluate(noisy(0, 4000))
    with ct.profile() as profile:
        ct.evaluate(noisy(1, 6000))
    assert (profile.launches, profile.compilations, profile.uploads) == (1, 0, 0)


def test_threads_never_share_a_counter():
    rng = default_rng(0)
    with ThreadPoolExecutor(4) as threads:
        pieces = list(threads.map(lambda _: rng.integers(2**62, size=10).numpy(), range(200)))
    expected = default_rng(0).integers(2**62, size=2000).numpy()
    np.testing.assert_array_equal(np.sort(pieces, axis=None), np.sort(expected))


def test_seeds_and_copies():
    rng = default_rng(np.random.SeedSequence([1, 2]))
    assert default_rng(rng) is rng
    assert rng.random().item() == default_rng([1, 2]).random().item()
    assert pickle.loads(pickle.dumps(rng)).random().item() == rng.random().item()
    assert default_rng().integers(2**62).item() != default_rng().integers(2**62).item()


def test_devices_and_default_dtypes():
    single = as_gpu(has_float64=False)
    rng = default_rng(0)
    for values in (rng.normal([0.0, 1.0], device=single), rng.uniform(ct.zeros(2, device=single))):
        assert (values.device, values.dtype) == (single, ct.float32)
    assert rng.choice(2, p=[0.0, 1.0], device=single).item() == 1
    with pytest.raises(ValueError, match="one device"):
        rng.normal(ct.zeros(2, device=single), device=DEVICE)


INVALID_VALUES = [
    lambda rng, a: rng.normal(0, a([1, -1])),
    lambda rng, a: rng.uniform(a([0, 2]), 1),
    lambda rng, a: rng.uniform(0, a([1, np.inf])),
    lambda rng, a: rng.integers(a([0, 3]), 3),
    lambda rng, a: rng.integers(a([0, 1])),
    lambda rng, a: rng.integers(0, a([1, 129]), dtype=ct.int8),
    lambda rng, a: rng.integers(a([-1, 0]), 4, dtype=ct.uint64),
    lambda rng, a: rng.choice([1, 2], 3, p=a([0.5, 0.6])),
    lambda rng, a: rng.choice([1, 2], 3, p=a([1.5, -0.5])),
    lambda rng, a: rng.choice([1, 2], 3, p=a([1, np.nan])),
    lambda rng, a: rng.choice([1, 2], 2, False, a([1.0, 0.0])),
]
INVALID_CALLS = [
    lambda rng: rng.random(-1),
    lambda rng: rng.random(2.5),
    lambda rng: rng.random(2, ct.int32),
    lambda rng: rng.normal(0, -1),
    lambda rng: rng.normal([0, 1], 1, 3),
    lambda rng: rng.normal([[0], [1]], 1, 2),
    lambda rng: rng.normal(1j),
    lambda rng: rng.integers(0),
    lambda rng: rng.integers(3, 2, endpoint=True),
    lambda rng: rng.integers(2**63 + 1),
    lambda rng: rng.integers(3, dtype=ct.float32),
    lambda rng: rng.choice(0),
    lambda rng: rng.choice(2.5),
    lambda rng: rng.choice([], 1),
    lambda rng: rng.choice(3, 4, False),
    lambda rng: rng.choice(3, p=[0.5, 0.5]),
    lambda rng: rng.permutation([1, 2], 1),
]


def error_in_numpy(attempt, *arguments):
    with pytest.raises((ValueError, TypeError, OverflowError)) as caught:
        attempt(np.random.default_rng(0), *arguments)
    return caught.type


@pytest.mark.parametrize("attempt", INVALID_VALUES)
def test_invalid_values_raise_at_the_call_or_from_a_tensor_when_read(attempt):
    error = error_in_numpy(attempt, np.array)
    with pytest.raises(error):
        attempt(default_rng(0), np.array)
    result = attempt(default_rng(0), ct.asarray)
    with pytest.raises(error):
        result.numpy()


@pytest.mark.parametrize("attempt", INVALID_CALLS)
def test_invalid_calls_raise_what_numpy_raises(attempt):
    with pytest.raises(error_in_numpy(attempt)):
        attempt(default_rng(0))


@pytest.mark.parametrize("method", ["random", "standard_normal"])
def test_a_bit_generator_is_a_seed_and_out_is_filled(method):
    out = ct.empty((2, 3), dtype=ct.float32)
    assert getattr(default_rng(np.random.PCG64(7)), method)(out=out) is out
    assert out.tolist() == getattr(default_rng(7), method)((2, 3), ct.float32).tolist()
    with pytest.raises(ValueError, match="broadcast"):
        getattr(default_rng(7), method)(3, out=out)
