"""Operators against ONNX Runtime where the node tests are thin: old opsets, mixed attributes."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx_support import assert_like_reference, normal

X = normal(2, 4, 5, 6)
AUTO_PADS = ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


def check(operator, opset, x, *weights, outputs=1, **attributes):
    """One node, whose inputs after the first are initializers or, if `None`, left out."""
    names = ["" if w is None else f"w{n}" for n, w in enumerate(weights)]
    results = [f"y{n}" for n in range(outputs)]
    code = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(operator, ["x", *names], results, **attributes)],
        operator,
        [onnx.helper.make_tensor_value_info("x", code, x.shape)],
        [onnx.ValueInfoProto(name=name) for name in results],
        [
            onnx.numpy_helper.from_array(np.asarray(weight), name)
            for name, weight in zip(names, weights, strict=True)
            if name
        ],
    )
    opsets = [onnx.helper.make_opsetid("", opset)]
    assert_like_reference(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), x)


def reals(*values):
    return np.array(values, np.float32)


def window(data, rank, auto_pad, can_dilate=True):
    def some(low, high, count=rank):
        return data.draw(st.lists(st.integers(low, high), min_size=count, max_size=count))

    size = some(2, 3)
    attributes = {"auto_pad": auto_pad, "kernel_shape": size, "strides": some(1, 2)}
    if auto_pad == "NOTSET":
        attributes["pads"] = some(0, 1, 2 * rank)
    if can_dilate and not auto_pad.startswith("SAME"):  # ONNX Runtime has no dilated SAME.
        attributes["dilations"] = some(1, 2)
    return some(5, 8), size, attributes


@given(st.data(), st.sampled_from(AUTO_PADS), st.integers(1, 3), st.sampled_from([1, 2, 4]))
def test_convolutions(data, auto_pad, rank, group):
    lengths, size, attributes = window(data, rank, auto_pad)
    weight = normal(data.draw(st.sampled_from([4, 8])), 4 // group, *size)
    check(
        "Conv", 11, normal(2, 4, *lengths), weight, normal(len(weight)), group=group, **attributes
    )


@given(st.data(), st.sampled_from(AUTO_PADS), st.integers(1, 3), st.sampled_from([1, 2]))
def test_transposed_convolutions(data, auto_pad, rank, group):
    lengths, size, attributes = window(data, rank, auto_pad)
    extras = [data.draw(st.integers(0, stride - 1)) for stride in attributes["strides"]]
    operands = normal(2, 4, *lengths), normal(4, 3, *size), normal(3 * group)
    check("ConvTranspose", 11, *operands, group=group, output_padding=extras, **attributes)


@given(st.data(), st.sampled_from(AUTO_PADS), st.integers(1, 3), st.booleans(), st.booleans())
def test_pools(data, auto_pad, rank, is_ceiling, counts_padding):
    operator = data.draw(st.sampled_from(["AveragePool", "LpPool", "MaxPool"]))
    is_average = operator == "AveragePool"
    lengths, _, attributes = window(data, rank, auto_pad, not (is_average and counts_padding))
    attributes["ceil_mode"] = is_ceiling and auto_pad == "NOTSET"
    if is_average:
        attributes["count_include_pad"] = counts_padding
    check(operator, 19, normal(2, 3, *lengths), **attributes)


@given(
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
    st.sampled_from(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
    st.lists(st.sampled_from([0.5, 0.7, 1, 1.7, 2, 4]), min_size=2, max_size=2),
    st.booleans(),
)
def test_resizing(mode, coordinates, rounding, scales, is_by_size):
    x, scales = normal(1, 2, 6, 8), reals(1, 1, *scales)
    target = [None, (x.shape * scales).astype(np.int64)] if is_by_size else [scales]
    options = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    check("Resize", 13, x, None, *target, mode=mode, **options)


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "align_corners", "asymmetric"])
def test_nearest_pixels_at_scales_that_float32_rounds(coordinates, rounding):
    options = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    for scales in ((1.7, 0.6), (1.2, 2.2), (1 / 3, 1.4)):
        check("Resize", 13, normal(1, 1, 42, 42), None, reals(1, 1, *scales), **options)
    for sizes in ((9, 35), (6, 69)):
        check("Resize", 13, normal(1, 1, 20, 14), None, None, [1, 1, *sizes], **options)


bounds = st.sampled_from([-(2**63), -7, -6, -2, 0, 1, 5, 6, 2**62])


@given(bounds, bounds, st.sampled_from([-2, -1, 1, 3]))
def test_slices(start, end, step):
    check("Slice", 13, X, [start], [end], [-1], [step])


CASES = [
    ("AveragePool", 9, [], {"kernel_shape": [3, 3], "pads": [1, 0, 1, 2]}),
    ("BatchNormalization", 9, [normal(4), normal(4), normal(4), reals(1, 2, 3, 4)], {}),
    ("Clip", 9, [], {"min": -0.5}),
    ("Clip", 11, [None, np.float32(0.5)], {}),
    ("Dropout", 9, [], {"ratio": 0.3}),
    ("Dropout", 10, [], {"ratio": 0.3}),
    ("Flatten", 9, [], {"axis": 0}),
    ("Gather", 9, [np.int64(-1)], {"axis": 2}),
    ("Gather", 9, [np.int32([[0, 3], [1, 1]])], {"axis": 1}),
    ("GlobalLpPool", 9, [], {"p": 3}),
    ("Hardmax", 11, [], {"axis": 2}),
    ("LogSoftmax", 9, [], {}),
    ("LRN", 9, [], {"size": 3, "alpha": 0.5}),
    ("MaxPool", 9, [], {"kernel_shape": [2, 3], "outputs": 2}),
    ("Pad", 9, [], {"pads": [0, 1, 2, -1, 0, 0, -2, 1], "value": 1.5}),
    ("Pad", 9, [], {"pads": [0, 0, 2, 1, 0, 0, 3, 1], "mode": "reflect"}),
    ("Pad", 18, [[1, 2], None, [-1]], {"mode": "edge"}),
    ("Pow", 12, [np.int64(3)], {}),
    ("ReduceL2", 9, [], {"axes": [1, 3], "keepdims": 0}),
    ("ReduceMean", 9, [], {}),
    ("ReduceSum", 11, [], {"axes": [-1]}),
    ("Resize", 10, [reals(1, 1, 0.6, 2)], {}),
    ("Resize", 10, [reals(1, 1, 2, 1.5)], {"mode": "linear"}),
    ("Resize", 11, [reals(), reals(), [2, 4, 7, 3]], {"mode": "linear"}),
    ("Slice", 9, [], {"starts": [1, -4], "ends": [100, -1], "axes": [1, 3]}),
    ("Softmax", 11, [], {"axis": 1}),
    ("Split", 9, [], {"axis": 2, "split": [1, 4], "outputs": 2}),
    ("Split", 11, [], {"axis": -1, "outputs": 3}),
    ("Sum", 9, [normal(5, 1), normal(6)], {}),
    ("TopK", 9, [], {"k": 2, "outputs": 2}),
    ("Unsqueeze", 9, [], {"axes": [5, 0]}),
    ("Upsample", 9, [reals(1, 1, 2, 3)], {}),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[1]}")
def test_an_operator_of_an_earlier_opset(case):
    operator, opset, weights, attributes = case
    check(operator, opset, X, *weights, **attributes)
