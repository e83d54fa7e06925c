"""Loading and calling models: inputs, shapes, rewrites, custom operators and errors."""

import re

import numpy as np
import onnx
import pytest
from onnx_support import assert_like_reference, normal, parse, reference
from support import as_gpu, assert_equal, covers, run_python

import cltensor as ct

W = normal(3, 4)


def linear():
    text = """(float[N, 3] x, float[4] shift) => (float[N, 4] y, float[N, 4] product) {
        product = MatMul(x, w)  y = Add(product, shift)
    }"""
    return parse(text, w=W)


def check_linear(model):
    y, product = model(np.eye(3, dtype=">f4"), shift=[1, 1, 1, 1])
    assert_equal(product, W)
    assert_equal(y, W + 1)


@covers(ct.onnx.load)
def test_a_model_is_a_path_a_message_or_bytes(tmp_path):
    model, path = linear(), tmp_path / "model.onnx"
    onnx.save(model, path)
    for source in (path, str(path), model, path.read_bytes()):
        check_linear(ct.onnx.load(source))
    assert model == linear()
    assert repr(ct.onnx.load(model)) == (
        "Model(x: float32[N, 3], shift: float32[4]) -> (y: float32[N, 4], product: float32[N, 4])"
    )


def test_a_model_stays_on_its_device():
    model = ct.onnx.load(linear(), as_gpu())
    check_linear(model)
    assert model(shift=normal(4), x=normal(2, 3))[0].device is as_gpu()
    with pytest.raises(ValueError, match=r"'x' is on .* to_device"):
        model(ct.asarray(normal(2, 3)), normal(4))


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ([W.T], {}, TypeError, r"nothing was given for 'shift'.*x: float32\[N, 3\]"),
        ([W.T, W[0], W], {}, TypeError, "3 inputs were given"),
        ([W.T], {"x": W.T}, TypeError, "both by position and by name"),
        ([W.T], {"bias": W[0]}, TypeError, "there is no input 'bias'"),
        ([W, W[0]], {}, ValueError, r"'x' has shape \(3, 4\), but must be float32\[N, 3\]"),
        ([W.T.astype(float), W[0]], {}, TypeError, "'x' is float64, but must be float32"),
    ],
)
def test_a_wrong_call_is_explained(args, kwargs, error, message):
    with pytest.raises(error, match=message):
        ct.onnx.load(linear())(*args, **kwargs)


def test_outputs_share_memory_with_nothing():
    text = "(float[3] x) => (float[3] x, float[3] y, float[3, 4] w) { y = Identity(x) }"
    model, x = ct.onnx.load(parse(text, w=W)), ct.asarray(W[:, 0])
    for _ in range(3):
        for output, expected in zip(model(x), (W[:, 0], W[:, 0], W), strict=True):
            assert_equal(output, expected)
            output[...] = 7


def test_shapes_are_computed_on_the_host_for_each_size(device):
    text = """(float[B, L, 6] x) => (float[B, ?] y) {
        shape = Shape(x)  batch = Gather(shape, zero)  length = Gather(shape, one)
        places = Range(zero, length, one)  rows = Gather(table, places)  sum = Add(x, rows)
        size = Size(x)  rest = Div(size, batch)  a = Unsqueeze(batch, first)
        b = Unsqueeze(rest, first)  flat = Concat<axis = 0>(a, b)  y = Reshape(sum, flat)
    }"""
    proto = parse(text, zero=0, one=1, first=[0], table=normal(20, 6))
    model, run = ct.onnx.load(proto), reference(proto)
    for batch, length in [(2, 3), (1, 20), (5, 1), (2, 3), (3, 0)]:
        x = normal(batch, length, 6)
        tensor = ct.asarray(x)
        with ct.forbid_transfers():
            (y,) = model(tensor)
        assert_equal(y, run(x)[0])


def test_an_input_may_decide_a_shape():
    text = "(float[12] x, int64[2] shape) => (float[A, B] y) { y = Reshape(x, shape) }"
    model = ct.onnx.load(parse(text))
    for shape in ([3, 4], [2, -1], ct.asarray([6, 2]), [3, 4]):
        assert_equal(model(W.ravel(), shape)[0], W.reshape(np.asarray(shape)))


def test_a_shape_may_depend_on_values():
    text = """(float[4] x) => (float[A] y) {
        found = NonZero(x)  shape = Shape<start = 1>(found)  y = Expand(two, shape)
    }"""
    model = ct.onnx.load(parse(text, two=np.float32(2)))
    for x in ([1, 0, 2, 0], [0, 0, 0, 0], [1, 1, 1, 0]):
        assert model(x)[0].tolist() == [2] * np.count_nonzero(x)


def test_many_sizes_do_not_each_keep_a_copy_of_the_weights():
    weight = normal(512, 512)
    model = ct.onnx.load(parse("(float[N, 512] x) => (y) { y = MatMul(x, w) }", w=weight))
    before = ct.memory_stats().active
    for rows in [*range(100, 120)] * 2:
        x = normal(rows, 512)
        np.testing.assert_allclose(model(x)[0].numpy(), x @ weight, atol=2e-4)
    assert ct.memory_stats().active - before < 8 * weight.nbytes


def test_a_failing_node_is_named():
    text = "(float[N] x, int64[M] at) => (y) { [pick] z = Gather(x, at)  [join] y = Add(z, x) }"
    model = ct.onnx.load(parse(text))
    with pytest.raises(ValueError, match=r"node 'join' \(Add\).* float32\[2\], float32\[3\]"):
        model([1, 2, 3], [0, 1])
    for _ in range(2):
        with pytest.raises(IndexError):
            model([1, 2, 3], [0, 1, 3])[0].numpy()
    assert model([1, 2, 3], [0, 0, -1])[0].tolist() == [2, 3, 6]


def test_a_model_can_be_compiled_into_more_and_differentiated():
    model, x, shift = ct.onnx.load(linear()), ct.asarray(normal(2, 3)), ct.asarray(normal(4))
    slope = ct.compile(ct.grad(lambda x: ct.sum(model(x, shift)[0])))
    for _ in range(2):
        np.testing.assert_allclose(slope(x).numpy(), [W.sum(axis=1)] * 2, atol=1e-6)


def test_a_models_functions_are_inlined():
    function = '<domain: "my", opset_import: ["": 18]> Twice (a) => (b) { b = Add(a, a) }'
    model = parse("(float[3, 4] x) => (y) { y = my.Twice(x) }", functions=function)
    assert_equal(ct.onnx.load(model)(W)[0], 2 * W)
    assert_equal(ct.onnx.load(model, custom_ops={"Twice": ct.negative})(W)[0], -W)


# Rewrites


def kernels(profile):
    return [name for name in profile.kernels.elements() if not name.endswith("_pack")]


@pytest.mark.parametrize(
    ("layer", "shape", "outputs", "launches"),
    [
        ("Conv(x, filters, bias)", (4, 4, 3, 3), "y", 1),
        ("Conv<group = 4>(x, filters)", (4, 1, 3, 3), "y", 1),
        ("Conv(x, filters, bias)", (4, 4, 3, 3), "y, features", None),
        ("ConvTranspose(x, filters, bias)", (4, 4, 3, 3), "y", None),
        ("ConvTranspose<group = 2>(x, filters)", (4, 2, 3, 3), "y", None),
        ("Neg(x)", (), "y", 1),
    ],
)
def test_batch_norms_and_constants_are_folded(layer, shape, outputs, launches):
    text = f"""(float[2, 4, 9, 9] x) => ({outputs}) {{
        filters = Tanh(raw)  variance = Exp(mean)  features = {layer}
        normed = BatchNormalization(features, gamma, beta, mean, variance)  y = Relu(normed)
    }}"""
    names = ("bias", "gamma", "beta", "mean")
    model = parse(text, raw=normal(*shape), **{n: normal(4, seed=s) for s, n in enumerate(names)})
    profile = assert_like_reference(model, normal(2, 4, 9, 9))
    assert profile.uploads == 0
    if launches:  # A convolution's input is first made channels-last.
        assert len(kernels(profile)) <= launches + layer.startswith("Conv")


def test_projections_of_one_input_are_one_product():
    text = """(float[2, 9, 40] x) => (q, k, v) {
        a = MatMul(x, wq)  q = Add(bq, a)  b = MatMul(x, wk)  k = Add(b, bk)  v = MatMul(x, wv)
    }"""
    weights = {"wq": normal(40, 16), "wk": normal(40, 24), "wv": normal(40, 8)}
    model = parse(text, **weights, bq=normal(16), bk=normal(24))
    profile = assert_like_reference(model, normal(2, 9, 40))
    assert sum(name.startswith("matmul") for name in kernels(profile)) == 2


@pytest.mark.parametrize(
    ("scores", "axis", "mask_shape", "outputs", "is_fused"),
    [
        ("s = Div(raw, c)  scores = Add(s, mask)", -1, (2, 1, 1, 7), "y", True),
        ("s = Mul(c, raw)  scores = Add(mask, s)", 3, (5, 7), "y", True),
        ("scores = Add(raw, mask)", -1, (2, 1, 5, 1), "y", True),
        ("scores = Div(raw, c)", 2, (7,), "y", False),
        ("scores = Div(c, raw)", -1, (7,), "y", False),
        ("scores = Add(raw, mask)", -1, (2, 2, 1, 5, 7), "y", False),
        ("scores = Add(raw, mask)", -1, (7,), "y, weights", False),
    ],
)
def test_attention_is_recognised(device, scores, axis, mask_shape, outputs, is_fused):
    declared = f"float[2, 3, 5, 8] q, float[2, 3, 7, 8] k, float{list(mask_shape)} mask"
    text = f"""({declared}) => ({outputs}) {{
        keys = Transpose<perm = [0, 1, 3, 2]>(k)  raw = MatMul(q, keys)  {scores}
        weights = Softmax<axis = {axis}>(scores)  y = MatMul(weights, k)
    }}"""
    mask = normal(*mask_shape)
    mask.flat[:7] = -np.inf  # A query that sees nothing gives NaN.
    inputs = normal(2, 3, 5, 8), normal(2, 3, 7, 8), mask
    profile = assert_like_reference(parse(text, c=np.float32(0.3)), *inputs)
    is_one_kernel = all(name.startswith("attention") for name in profile.kernels)
    assert is_one_kernel == (is_fused and device.traits.kind == "gpu")


@pytest.mark.parametrize(
    ("blind_shape", "fill", "is_fused"), [((5, 1), 0, True), ((5, 7), 0, False), ((5, 1), 1, False)]
)
def test_float16_attention_with_casts_and_blind_rows(device, blind_shape, fill, is_fused):
    declared = f"float16[3, 5, 8] q, float16[3, 8, 7] k, float16[3, 7, 8] v, bool{[*blind_shape]} b"
    text = f"""({declared}) => (float16[3, 5, 8] y) {{
        raw = MatMul(q, k)  scaled = Div(raw, c)  wide = Cast<to = 1>(scaled)
        shares = Softmax(wide)  narrow = Cast<to = 10>(shares)  f = CastLike(fill, narrow)
        weights = Where(b, f, narrow)  y = MatMul(weights, v)
    }}"""
    model = parse(text, c=np.float16(3), fill=np.float32([fill]))
    inputs = [normal(*shape).astype(np.float16) for shape in ((3, 5, 8), (3, 8, 7), (3, 7, 8))]
    profile = assert_like_reference(model, *inputs, normal(*blind_shape) > 0, tolerance=2e-3)
    has_kernel = any(name.startswith("attention") for name in profile.kernels)
    assert has_kernel == (is_fused and device.traits.kind == "gpu")


def test_float16_attention_survives_scores_that_float16_cannot_hold():
    text = """(float16[4, 8] q, float16[8, 4] k) => (y) {
        scores = MatMul(q, k)  weights = Softmax(scores)  y = MatMul(weights, q)
    }"""
    query = 300 * np.eye(4, 8, dtype=np.float16)
    (result,) = ct.onnx.load(parse(text))(query, query.T)
    np.testing.assert_array_equal(result.numpy(), query, strict=True)


@pytest.mark.parametrize(
    ("product", "root", "is_gelu"),
    [
        ("a = Mul(x, gate)  y = Mul(a, half)", 2**0.5, True),
        ("a = Mul(half, x)  y = Mul(gate, a)", 2**0.5, True),
        ("a = Mul(half, gate)  y = Mul(x, a)", 2**0.5, True),
        ("a = Mul(x, gate)  y = Mul(a, half)", 1.414, False),
        ("a = Mul(x, gate)  y = Mul(a, one)", 2**0.5, False),
        ("a = Mul(half, gate)  y = Mul(a, half)", 2**0.5, False),
    ],
)
def test_gelu_is_recognised(product, root, is_gelu):
    text = f"(float[N] x) => (y) {{ z = Div(x, root)  e = Erf(z)  gate = Add(e, one)  {product} }}"
    model = parse(text, root=np.float32(root), one=np.float32(1), half=np.float32(0.5))
    assert_like_reference(model, normal(50), tolerance=1e-6)
    # As written, the gate cancels to zero.
    assert (ct.onnx.load(model)([-8.0])[0].item() != 0) == is_gelu


# Custom operators


def test_a_custom_operator_gets_inputs_attributes_and_types():
    text = """(float[N, 4] x) => (float[N, 4] y, int64[N] z) {
        y, z = my.Rank<gain = 2.0, mode = "top", axes = [1], t = float[1] {3}>(x, "", w)
    }"""
    calls = []

    def rank(x, absent, weight, *, gain, mode, axes, t, output_types):
        calls.append((absent, mode, axes, t.tolist(), output_types))
        weight += 1  # This must not change the model.
        return x * gain + weight[0], ct.argmax(x, axis=axes[0])

    model = ct.onnx.load(parse(text, w=W), custom_ops={"my.Rank": rank})
    for x in (W, W, W[:2]):
        y, z = model(x)
        assert_equal(y, x * 2 + (W[0] + 1))
        assert_equal(z, x.argmax(axis=1))
    types = [((ct.float32, (n, 4)), (ct.int64, (n,))) for n in (3, 2)]
    assert calls == [(None, "top", [1], [3.0], each) for each in types]


def test_custom_kernels_are_operators_and_may_replace_standard_ones():
    text = "(float[3, 4] x) => (y) { a = my.Leak<slope = 0.5>(x)  b = Neg(a)  y = Det(b) }"
    leak = ct.custom_kernel("x < 0 ? x * slope : x", inputs="x, slope")
    turn = ct.custom_kernel(
        """kernel void turn(global const T *x, global T *y, long x_size) {
            y[get_global_id(0)] = x[x_size - 1 - get_global_id(0)];
        }"""
    )
    model = ct.onnx.load(parse(text), custom_ops={"Leak": leak, "Neg": ct.abs, "Det": turn})
    for _ in range(2):
        assert_equal(model(W)[0], np.flip(abs(np.where(W < 0, W / 2, W))))


def test_a_custom_operator_may_use_numpy():
    text = "(float[3, 4] x) => (y) { y = my.Sort(x) }"
    model = ct.onnx.load(parse(text), custom_ops={"Sort": lambda x: np.sort(x.numpy())})
    for x in (W, -W):
        assert_equal(model(x)[0], np.sort(x))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: None, "returned None"),
        (lambda x: (x > 0, x), r"returned bool, but the model declares float32\[3, 4\]"),
        (lambda x: (x[0], x), r"returned shape \(4,\), but .* float32\[3, 4\]"),
        (lambda x: x, "2 outputs are needed"),
        ("relu", "must map names to functions"),
    ],
)
def test_a_wrong_custom_operator_is_explained(function, message):
    model = parse("(float[3, 4] x) => (float[3, 4] y, z) { y, z = my.Pair(x) }")
    with pytest.raises((TypeError, ValueError), match=message):
        ct.onnx.load(model, custom_ops={"Pair": function})(W)


# Files and load errors


def test_one_error_names_everything_that_is_not_supported():
    text = """(float[N] x, string[1] words) => (y, lost) {
        [first] a = my.Mystery(x)  b = my.Mystery(a)  c = Det(b)  d = Relu<leak = 0.1>(c)
        e = Pad<mode = "mirror">(d, x)  f = Cast<to = 16>(e)  g = Concat(f, ghost)  h = Abs(g, g)
        y = Flatten<axis = 1.5>(h)
    }"""
    with pytest.raises(ct.onnx.ModelError) as caught:
        ct.onnx.load(parse(text))
    for problem in (
        r"dtype string is not supported \(input 'words'\)",
        r"operator my.Mystery is not supported: add it to custom_ops \(node 'first', node 1\)",
        "operator Det is not supported",
        "Relu's attribute leak is not supported",
        "Pad's attribute mode='mirror' is not supported, only 'constant'",
        "dtype bfloat16 is not supported",
        "Concat needs the attribute axis",
        "'ghost' is read before anything computes it",
        "Flatten's attribute axis must be of type INT",
        "Abs cannot have 2 inputs",
        r"nothing computes it \(output 'lost'\)",
    ):
        assert re.search(problem, str(caught.value))


@pytest.mark.parametrize(
    ("opset", "message"), [(6, "opset 9 or later"), (1000, "pip install --upgrade onnx")]
)
def test_an_opset_out_of_range_is_refused(opset, message):
    with pytest.raises(ct.onnx.ModelError, match=message):
        ct.onnx.load(parse("(float[N] x) => (y) { y = Add(x, x) }", opset))


def test_float64_is_refused_on_a_device_without_it():
    model = parse("(double[N] x) => (float[N] y) { y = Cast<to = 1>(x) }")
    with pytest.raises(ct.onnx.ModelError, match="has no float64"):
        ct.onnx.load(model, as_gpu(has_float64=False))


def test_a_file_that_is_cut_anywhere_is_refused():
    data = parse("(float[3] x) => (y) { y = MatMul(x, w) }", w=W)
    del data.opset_import[1]
    data = data.SerializeToString()
    for length in range(len(data)):
        with pytest.raises(ct.onnx.ModelError, match=r"not an ONNX model, or is cut short"):
            ct.onnx.load(data[:length])


def test_a_damaged_file_loads_or_gives_a_model_error():
    data, refused = linear().SerializeToString(), 0
    for position in range(len(data)):
        for flipped in (0x01, 0x08, 0x80):
            damaged = bytearray(data)
            damaged[position] ^= flipped
            try:
                ct.onnx.load(bytes(damaged))
            except ct.onnx.ModelError:
                refused += 1
    assert refused > len(data)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<!DOCTYPE html>", r"model.onnx is not an ONNX model"),
        (b"PK\x03\x04" + bytes(100), r"model.onnx is not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_another_kind_of_file_is_refused(tmp_path, content, message):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(ct.onnx.ModelError, match=message):
        ct.onnx.load(tmp_path / "model.onnx")


def stored_in(folder, location, **entries):
    model = linear()
    weight = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weight, location, **entries)
    weight.ClearField("raw_data")
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_weights_are_read_from_the_models_folder(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "w.bin").write_bytes(bytes(16) + W.tobytes() + bytes(8))
    check_linear(ct.onnx.load(stored_in(tmp_path, "parts/w.bin", offset=16, length=W.nbytes)))
    for path, message in (
        (lambda: stored_in(tmp_path, "parts/w.bin", offset=32), "'w' cannot be read"),
        (lambda: stored_in(tmp_path, "absent.bin"), "no such file"),
        (lambda: stored_in(tmp_path, "parts/w.bin").read_bytes(), "load the model by its path"),
    ):
        with pytest.raises(ct.onnx.ModelError, match=message):
            ct.onnx.load(path())


@pytest.mark.parametrize("location", ["../w.bin", "{outside}/w.bin", "link.bin", "up/w.bin"])
def test_external_weights_are_read_from_nowhere_else(tmp_path, location):
    (tmp_path / "w.bin").write_bytes(W.tobytes())
    path = stored_in(tmp_path / "model", location.format(outside=tmp_path))
    (path.parent / "link.bin").symlink_to(tmp_path / "w.bin")
    (path.parent / "up").symlink_to(tmp_path)
    with pytest.raises(ct.onnx.ModelError, match="outside the model's folder"):
        ct.onnx.load(path)


def test_a_missing_onnx_package_is_explained():
    code = """
        import sys
        sys.modules["onnx"] = None
        try:
            ct.onnx
        except ImportError as error:
            print(error)
    """
    assert "pip install 'cltensor[onnx]'" in run_python(code)
