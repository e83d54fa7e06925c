"""Convolutions, pools, padding and resizing, against loops over the taps in NumPy."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import (
    ACTIVATIONS,
    DTYPES,
    FLOATS,
    assert_close,
    assert_equal,
    covers,
    laid_out,
    random_array,
    small_integers,
    widened,
)

import cltensor as ct
from cltensor._compiler.matmul import selection
from cltensor.nn import functional

floats = st.sampled_from(FLOATS)
layouts = st.sampled_from(["NCHW", "NHWC"])


def pairs(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


def row(*values):
    return ct.asarray([[[list(values)]]], dtype=ct.float32)


def call(function, layout, x, *arguments, **options):
    """`function` of the NCHW tensor `x`, called in `layout`."""
    if layout == "NCHW":
        return function(x, *arguments, **options)
    result = function(ct.moveaxis(x, 1, -1), *arguments, layout=layout, **options)
    return ct.moveaxis(result, -1, 1)


def margins(padding, lengths, extents, stride):
    if padding == "same":
        totals = [
            max((math.ceil(n / s) - 1) * s + e - n, 0)
            for n, e, s in zip(lengths, extents, stride, strict=True)
        ]
        return [(total // 2, total - total // 2) for total in totals]
    if padding == "valid" or isinstance(padding, int):
        padding = (0, 0) if padding == "valid" else (padding, padding)
    return [(p, p) if isinstance(p, int) else p for p in padding]


def windows(padded, size, stride, dilation):
    """(N, C, oh, ow, kh, kw)"""
    extents = [d * (k - 1) + 1 for k, d in zip(size, dilation, strict=True)]
    every = np.lib.stride_tricks.sliding_window_view(padded, extents, (2, 3))
    return every[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def convolution(x, weight, stride=(1, 1), padding=0, dilation=(1, 1), groups=1):
    size = weight.shape[2:]
    extents = [d * (k - 1) + 1 for k, d in zip(size, dilation, strict=True)]
    padded = np.pad(
        np.float64(x), [(0, 0), (0, 0), *margins(padding, x.shape[2:], extents, stride)]
    )
    parts = zip(
        np.split(windows(padded, size, stride, dilation), groups, 1),
        np.split(np.float64(weight), groups),
        strict=True,
    )
    return np.concatenate([np.einsum("nchwij,ocij->nohw", *p, optimize=True) for p in parts], 1)


def test_cases_that_other_libraries_got_wrong(device):
    assert_equal(functional.max_pool2d(row(-3, -1, -2), (1, 3), 2, (0, 1)), row(-1, -1).numpy())
    assert_equal(functional.avg_pool2d(row(2, 4, 6), (1, 2), 2, ceil_mode=True), row(3, 6).numpy())
    same = functional.conv2d(row(1, 2, 3, 4), row(1, 1, 1), stride=2, padding="same")
    assert_equal(same, row(6, 7).numpy())


paddings = st.one_of(
    st.sampled_from(["same", "valid", 1]), pairs(0, 3), st.tuples(pairs(0, 3), pairs(0, 3))
)


@covers(functional.conv2d)
@given(st.data(), floats, layouts, pairs(1, 3), pairs(1, 3), paddings, pairs(1, 2), pairs(1, 3))
def test_conv2d(device, data, dtype, layout, size, stride, padding, dilation, channels):
    groups, batch = data.draw(pairs(1, 3))
    x = small_integers((batch, groups * channels[0], *data.draw(pairs(5, 9))), dtype)
    weight = small_integers((groups * channels[1], channels[0], *size), dtype, 1)
    bias = small_integers(len(weight), dtype, 2)
    activation = data.draw(st.sampled_from([None, "relu", "relu6"]))
    result = call(
        functional.conv2d,
        layout,
        *[data.draw(laid_out(array)) for array in (x, weight, bias)],
        *(stride, padding, dilation, groups),
        activation=activation,
    )
    expected = convolution(x, weight, stride, padding, dilation, groups) + bias[:, None, None]
    assert_equal(result, ACTIVATIONS[activation](expected).astype(dtype))


@pytest.mark.parametrize("dtype", [ct.float32, ct.float16], ids=str)
@pytest.mark.parametrize(
    ("channels", "outputs", "size", "stride", "groups"),
    [(64, 136, 3, 1, 1), (3, 70, 7, 2, 1), (74, 66, 2, 2, 2)],
)
def test_convolutions_of_several_tiles_on_every_core(
    device, dtype, channels, outputs, size, stride, groups
):
    x = small_integers((2, channels, 19, 23), dtype)
    weight = small_integers((outputs, channels // groups, size, size), dtype, 1)
    expected = convolution(x, weight, (stride, stride), "same", groups=groups).astype(dtype)
    for core in selection.cores_for(device.traits, dtype):
        with ct.matmul_core(core):
            result = functional.conv2d(
                *map(ct.asarray, (x, weight)), None, stride, "same", 1, groups
            )
            assert_equal(result, expected)


def test_half_precision_is_rounded_once(device):
    x, weight = random_array((1, 40, 6, 6), ct.float16), random_array((8, 40, 3, 3), ct.float16, 1)
    bias = random_array(8, ct.float16, 2)
    result = functional.conv2d(*map(ct.asarray, (x, weight, bias)), activation="silu")
    expected = ACTIVATIONS["silu"](convolution(x, weight) + bias[:, None, None])
    summing = 360 * 2.0**-24 * convolution(abs(x), abs(weight))
    assert_close(result, expected, 2.0**-11 * abs(expected) + summing, ct.float16)


@pytest.mark.parametrize("multiplier", [1, 3])
def test_mobile_filters_are_permuted_views(device, multiplier):
    x = small_integers((2, 20, 17, 18), ct.float32)
    ohwi = small_integers((5, 3, 2, 20), ct.float32, 1)
    depthwise = small_integers((1, 3, 3, 20 * multiplier), ct.float32, 2)
    for filters, axes, groups in ((ohwi, (0, 3, 1, 2), 1), (depthwise, (3, 0, 1, 2), 20)):
        weight = ct.permute_dims(ct.asarray(filters), axes)
        result = call(functional.conv2d, "NHWC", ct.asarray(x), weight, None, 2, "same", 1, groups)
        expected = convolution(x, filters.transpose(axes), (2, 2), "same", groups=groups)
        assert_equal(result, np.float32(expected))


@covers(functional.conv1d)
@pytest.mark.parametrize("padding", [2, ((0, 3),), "same"], ids=str)
def test_conv1d_with_and_without_a_batch(device, padding):
    x, weight = small_integers((2, 4, 11), ct.float32), small_integers((6, 2, 3), ct.float32, 1)
    across = padding if padding == "same" else (0, padding if padding == 2 else padding[0])
    expected = np.float32(convolution(x[:, :, None], weight[:, :, None], (1, 2), across, (1, 2), 2))
    arguments = (ct.asarray(weight), None, 2, padding, 2, 2)
    assert_equal(functional.conv1d(ct.asarray(x), *arguments), expected[:, :, 0])
    assert_equal(
        functional.conv1d(ct.asarray(x[1].T), *arguments, layout="NLC"), expected[1, :, 0].T
    )


@covers(functional.conv_transpose2d)
@given(st.data(), layouts, pairs(1, 3), pairs(1, 3), pairs(1, 2), pairs(1, 2), st.integers(1, 2))
def test_conv_transpose2d(device, data, layout, size, stride, dilation, channels, groups):
    x = small_integers((2, groups * channels[0], 5, 6), ct.float32)
    weight = small_integers((groups * channels[0], channels[1], *size), ct.float32, 1)
    padding = (top, bottom), (left, right) = data.draw(st.tuples(pairs(0, 2), pairs(0, 2)))
    extra = [data.draw(st.integers(0, s - 1)) for s in stride]
    rows, columns = (s * np.arange(n) for s, n in zip(stride, x.shape[2:], strict=True))
    height = rows[-1] + dilation[0] * (size[0] - 1) + 1 + extra[0]
    width = columns[-1] + dilation[1] * (size[1] - 1) + 1 + extra[1]
    full = np.zeros((2, groups * channels[1], height, width), np.float32)
    for c, o, i, j in np.ndindex(weight.shape):
        output = c // channels[0] * channels[1] + o
        places = (rows[:, None] + i * dilation[0], columns + j * dilation[1])
        full[:, output, *places] += x[:, c] * weight[c, o, i, j]
    operands = [data.draw(laid_out(array)) for array in (x, weight)]
    transposed = functional.conv_transpose2d
    result = call(transposed, layout, *operands, None, stride, padding, extra, groups, dilation)
    assert_equal(result, full[:, :, top : height - bottom, left : width - right])
    same = call(transposed, layout, *operands, None, stride, "same", 0, groups, dilation)
    assert same.shape[2:] == (5 * stride[0], 6 * stride[1])


@pytest.mark.parametrize(("size", "stride"), [(2, 2), (4, 2), (3, 3), (6, 3)])
def test_a_transposed_convolution_by_phases_equals_one_by_taps(device, size, stride):
    x = ct.asarray(small_integers((2, 9, 5, 6), ct.float32))
    weight, bias = small_integers((9, 4, size, 2), ct.float32, 1), ct.arange(4, dtype=ct.float32)
    # A last row of zero taps adds only a row of bias, but makes the phases uneven.
    uneven = np.pad(weight, [(0, 0), (0, 0), (0, 1), (0, 0)])
    for padding in range(size + 1):
        got, longer = (
            functional.conv_transpose2d(
                x, ct.asarray(w), bias, (stride, 2), (padding, 1), activation="relu"
            )
            for w in (weight, uneven)
        )
        assert_equal(got, longer.numpy()[:, :, :-1])


def test_a_residual_block_adds_no_launch_to_its_convolution(device):
    x = ct.moveaxis(ct.asarray(random_array((2, 24, 24, 16), ct.float32)), -1, 1)
    weight, *vectors = (ct.asarray(random_array(s, ct.float32)) for s in [(16, 16, 3, 3), 16, 16])
    with ct.profile() as bare:
        ct.evaluate(functional.conv2d(x, weight, padding=1))
    with ct.profile() as block:
        y = functional.conv2d(x, weight, vectors[0], padding=1)
        y = functional.batch_norm(y, vectors[1], ct.ones(16, dtype=ct.float32))
        y = functional.relu(y + x, inplace=True)
        ct.evaluate(y)
    assert block.launches == bare.launches
    ct.reshape(ct.moveaxis(y, 1, -1), (-1,), copy=False)


def pooled_windows(x, size, stride, padding, dilation, ceil_mode, fill):
    """With `fill` in the padding, and masked where `ceil_mode` hangs over that."""
    extents = [d * (k - 1) + 1 for k, d in zip(size, dilation, strict=True)]
    borders = margins(padding, x.shape[2:], extents, stride)
    overhangs = []
    for n, (before, after), extent, step in zip(x.shape[2:], borders, extents, stride, strict=True):
        last = math.ceil((n + before + after - extent) / step) * step
        overhangs.append((0, step - 1 if ceil_mode and last < n + before else 0))

    def spread(array, border, overhang):
        array = np.pad(array, [(0, 0), (0, 0), *borders], constant_values=border)
        array = np.pad(array, [(0, 0), (0, 0), *overhangs], constant_values=overhang)
        return windows(array, size, stride, dilation)

    is_absent = spread(np.zeros(x.shape, bool), fill is None, True)
    return np.ma.array(spread(widened(x), fill or 0, 0), mask=is_absent)


@st.composite
def pools(draw):
    size = draw(pairs(1, 3))
    numbers = st.tuples(*[pairs(0, k - 1) for k in size])
    padding = draw(st.one_of(numbers, st.sampled_from(["same", "valid"])))
    x = random_array((2, draw(st.integers(1, 5)), *draw(pairs(5, 9))), draw(floats))
    return x, size, draw(pairs(1, 3)), padding, draw(st.booleans())


@covers(functional.max_pool2d)
@given(st.data(), layouts, pools(), pairs(1, 2))
def test_max_pool2d(device, data, layout, pool, dilation):
    x, size, stride, padding, ceil_mode = pool
    x = -abs(x)  # Padding with zeros would win.
    x[0, 0, 2, 2], x[1, 0, :3] = np.nan, -np.inf
    arguments = (size, stride, padding, dilation, ceil_mode)
    expected = pooled_windows(x, *arguments, None).filled(-np.inf).max((4, 5))
    result = call(functional.max_pool2d, layout, data.draw(laid_out(x)), *arguments)
    assert_equal(result, expected.astype(x.dtype))


def assert_mean(result, expected, x, count):
    """A sum of `count` of `x` in at least float32, divided, and rounded to its dtype."""
    summing = (count + 3) * np.finfo(np.result_type(x, np.float32)).eps * float(abs(x).max())
    rounding = np.finfo(x.dtype).eps / 2 * abs(expected)
    assert_close(result, expected, summing + rounding, x.dtype)


@covers(functional.avg_pool2d)
@given(st.data(), layouts, pools(), st.booleans())
def test_avg_pool2d(device, data, layout, pool, counts_padding):
    x, size, stride, padding, ceil_mode = pool
    cells = pooled_windows(
        x, size, stride, padding, (1, 1), ceil_mode, 0 if counts_padding else None
    )
    arguments = (data.draw(laid_out(x)), size, stride, padding, ceil_mode, counts_padding)
    total = cells.filled(0).sum((4, 5))
    assert_mean(call(functional.avg_pool2d, layout, *arguments), total / cells.count((4, 5)), x, 9)
    overridden = call(functional.avg_pool2d, layout, *arguments, -9, activation="relu")
    assert_mean(overridden, np.maximum(total / -9, 0), x, 9)


@covers(functional.adaptive_avg_pool2d)
@given(floats, layouts, pairs(1, 9), pairs(1, 11))
@example(ct.float16, "NCHW", (7, 7), (1, 1))
@example(ct.float32, "NHWC", (6, 8), (3, None))
def test_adaptive_avg_pool2d(dtype, layout, lengths, size):
    x = random_array((2, 3, *lengths), dtype)
    expected = widened(x)
    for axis, n, m in zip((2, 3), lengths, size, strict=True):
        m = m or n
        bins = [range(i * n // m, math.ceil((i + 1) * n / m)) for i in range(m)]
        expected = np.stack([expected.take(cells, axis).mean(axis) for cells in bins], axis)
    result = call(functional.adaptive_avg_pool2d, layout, ct.asarray(x), size)
    assert_mean(result, expected, x, math.prod(lengths))


@covers(functional.pad)
@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@given(st.data(), st.sampled_from(DTYPES), st.lists(pairs(0, 2), max_size=3))
def test_pad(mode, data, dtype, widths):
    x = random_array((3, 4, 5), dtype)
    value = 1 if mode == "constant" else None
    result = functional.pad(data.draw(laid_out(x)), [*itertools.chain(*widths)], mode, value)
    options = {"constant_values": value} if value else {}
    name = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    assert_equal(result, np.pad(x, [(0, 0)] * (3 - len(widths)) + widths[::-1], name, **options))


def test_negative_padding_crops_and_empty_tensors_grow():
    x = row(1, 2, 3, 4)
    assert_equal(functional.pad(x, (-1, 2)), row(2, 3, 4, 0, 0).numpy())
    assert_equal(functional.pad(x, (-2, 3), "reflect"), row(3, 4, 3, 2, 1).numpy())
    assert_equal(functional.pad(x, (-1, 2), "circular"), row(2, 3, 4, 2, 3).numpy())
    assert_equal(functional.pad(x[..., :0], (1, 1), value=7), row(7, 7).numpy())


@covers(functional.interpolate)
@given(st.data(), floats, layouts, pairs(1, 6), pairs(1, 12), st.booleans())
def test_bilinear_interpolation(data, dtype, layout, lengths, size, aligns):
    x = random_array((2, 3, *lengths), dtype)
    expected = np.float64(x)
    for axis, n, m in zip((2, 3), lengths, size, strict=True):
        points = np.linspace(0, n - 1, m) if aligns else (np.arange(m) + 0.5) * n / m - 0.5
        weights = np.array([np.interp(points, np.arange(n), unit) for unit in np.eye(n)])
        expected = np.moveaxis(np.moveaxis(expected, axis, -1) @ weights, -1, axis)
    tensor = data.draw(laid_out(x))
    result = call(functional.interpolate, layout, tensor, size, None, "bilinear", aligns)
    assert_mean(
        result, expected, x, 40
    )  # A point up to 6 is 1.5 ulp out, on a slope up to 2, twice.


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_nearest_interpolation(layout):
    x = random_array((2, 3, 4, 5), ct.uint8)
    doubled = call(functional.interpolate, layout, ct.asarray(x), scale_factor=(2, 3))
    assert_equal(doubled, x.repeat(2, 2).repeat(3, 3))
    for options, columns in (
        ({"size": (4, 3)}, [0, 1, 3]),
        ({"size": (4, 3), "mode": "nearest-exact"}, [0, 2, 4]),
        ({"scale_factor": (1, 0.79)}, [0, 1, 2]),
        ({"scale_factor": (1, 0.79), "recompute_scale_factor": True}, [0, 1, 3]),
    ):
        assert_equal(
            call(functional.interpolate, layout, ct.asarray(x), **options), x[..., columns]
        )


def test_padding_may_be_an_array():
    assert functional.conv2d(row(1), row(1), padding=np.array([1, 2])).shape == (1, 1, 3, 5)


def test_an_empty_batch_and_mixed_dtypes():
    x, weight = ct.zeros((0, 2, 5, 5), dtype=ct.uint8), ct.zeros((3, 2, 2, 2), dtype=ct.float32)
    y = functional.conv2d(x, weight)
    assert_equal(y, np.zeros((0, 3, 4, 4), np.float32))
    assert_equal(functional.max_pool2d(y, 2), np.zeros((0, 3, 2, 2), np.float32))
    assert_equal(functional.avg_pool2d(y, 3, 1, 1, False, False), y.numpy())
    assert_equal(functional.adaptive_avg_pool2d(y, 3), np.zeros((0, 3, 3, 3), np.float32))
    assert_equal(functional.interpolate(y, 5), np.zeros((0, 3, 5, 5), np.float32))


@pytest.mark.parametrize(
    ("name", "arguments", "options", "message"),
    [
        ("conv2d", [[4, 3, 3, 3]], {}, "takes 3 channels, but the input has 4"),
        ("conv2d", [[4, 4, 3]], {}, "must have 4 axes"),
        ("conv2d", [[4, 4, 3, 3], [3]], {}, r"bias has shape \(3,\), but must have \(4,\)"),
        ("conv2d", [[3, 2, 3, 3]], {"groups": 2}, "groups is 2"),
        ("conv2d", [[4, 4, 3, 3]], {"dilation": 3}, r"spans \(7, 7\).*only \(5, 6\)"),
        ("conv2d", [[4, 4, 3, 3]], {"stride": 0}, "stride must be .* at least 1"),
        ("conv2d", [[4, 4, 3, 3]], {"padding": -1}, "padding must be .* at least 0"),
        ("conv2d", [[4, 4, 3, 3]], {"padding": (1, 1, 1, 1)}, "each of 2 axes"),
        ("conv2d", [[4, 4, 3, 3]], {"padding": "full"}, "'full'"),
        ("conv2d", [[4, 4, 3, 3]], {"layout": "CHWN"}, "'CHWN'"),
        ("conv2d", [[4, 4, 3, 3]], {"activation": "swish"}, "'swish'"),
        ("conv1d", [[4, 4, 3]], {}, r"must be \(N, C, L\)"),
        ("conv_transpose2d", [[4, 4, 3, 3]], {"output_padding": 1}, "less than the stride"),
        ("conv_transpose2d", [[4, 4, 3, 3]], {"padding": 4}, "leaves an output"),
        ("max_pool2d", [2, 2, 2], {}, "nothing in it"),
        ("avg_pool2d", [2], {"divisor_override": 0}, "must not be zero"),
        ("adaptive_avg_pool2d", [0], {}, "output_size"),
        ("pad", [(1,)], {}, "must be pairs"),
        ("pad", [(6, 0), "reflect"], {}, "widths up to 5"),
        ("pad", [(-4, -3)], {}, "cannot lose more"),
        ("pad", [(1, 1), "edge"], {}, "'edge'"),
        ("interpolate", [], {}, "either size or scale_factor"),
        ("interpolate", [None, 0.1], {}, "the output size"),
        ("interpolate", [3], {"mode": "bicubic"}, "'bicubic'"),
        ("interpolate", [3], {"align_corners": True}, "does not apply"),
    ],
)
def test_bad_arguments_are_explained(name, arguments, options, message):
    arguments = [ct.zeros(x) if isinstance(x, list) else x for x in [[1, 4, 5, 6], *arguments]]
    with pytest.raises(ValueError, match=message):
        getattr(functional, name)(*arguments, **options)
