"""Layers, the module tree, checkpoints, and folding batch norms."""

import copy
import importlib
import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
from support import (
    COVERED,
    DEVICE,
    DTYPES,
    altered,
    assert_close,
    assert_equal,
    covers,
    random_array,
    run_python,
)

import cltensor as ct
from cltensor import nn
from cltensor.nn import functional

EPSILON = np.finfo(np.float32).eps


def tensor(*shape, seed=0):
    return ct.asarray(random_array(shape, ct.float32, seed))


def randomized(model):
    """`model` in eval mode, with no tensor at its initial ones or zeros."""
    for seed, (key, value) in enumerate(model.state_dict().items()):
        if value.dtype.kind == "f":
            values = random_array(value.shape, value.dtype, seed) / 2
            value[...] = abs(values) + 0.5 if key.endswith("var") else values
    return model.eval()


def assert_same(result, expected):
    """Equal but for the roundings of a few small layers."""
    expected = np.asarray(expected)
    assert_close(result, expected, 64 * EPSILON * abs(expected).max(), ct.float32)


def small_model():
    return nn.Sequential(
        nn.Conv2d(3, 4, 3, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.Sequential({"flatten": nn.Flatten(), "head": nn.Linear(36, 2)}),
    )


#: A layer, its arguments, and its function with the arguments that follow the layer's tensors.
LAYERS = [
    *[
        (layer, (), getattr(functional, layer.__name__.lower()), {})
        for layer in (
            *(nn.ReLU, nn.ReLU6, nn.ELU, nn.SELU, nn.GELU, nn.SiLU, nn.Mish, nn.Sigmoid, nn.Tanh),
            *(nn.LogSigmoid, nn.Softplus, nn.Hardtanh, nn.Hardsigmoid, nn.Hardswish, nn.GLU),
            *(nn.SwiGLU, nn.Softmax, nn.PReLU),
        )
    ],
    (nn.LeakyReLU, (0.2,), functional.leaky_relu, {"negative_slope": 0.2}),
    (nn.LogSoftmax, (1,), functional.log_softmax, {"dim": 1}),
    (nn.MaxPool2d, (3, 2, 1), lambda x: functional.max_pool2d(x, 3, 2, 1), {}),
    (nn.AvgPool2d, (2, 2, 0, True), lambda x: functional.avg_pool2d(x, 2, ceil_mode=True), {}),
    (nn.AdaptiveAvgPool2d, (1,), functional.adaptive_avg_pool2d, {"output_size": 1}),
    (nn.Pad, ((1, 2), "reflect"), functional.pad, {"pad": (1, 2), "mode": "reflect"}),
    (nn.Upsample, (None, 2), functional.interpolate, {"scale_factor": 2}),
    (nn.Linear, (6, 3), functional.linear, {}),
    (nn.Conv1d, (4, 3, 2, 2), functional.conv1d, {"stride": 2}),
    (nn.Conv2d, (4, 2, 2, 1, 1, 2), functional.conv2d, {"padding": 1, "dilation": 2}),
    (
        nn.Conv2d,
        (4, 2, 3, 1, ((0, 1), (2, 0)), 1, 1, True, "circular"),
        lambda x, *state: functional.conv2d(functional.pad(x, (2, 0, 0, 1), "circular"), *state),
        {},
    ),
    (
        nn.ConvTranspose2d,
        (4, 6, 3, 2, 0, 1, 2),
        functional.conv_transpose2d,
        {"stride": 2, "output_padding": 1, "groups": 2},
    ),
    (nn.LayerNorm, ((5, 6),), lambda x, *state: functional.layer_norm(x, (5, 6), *state), {}),
    (nn.RMSNorm, (6,), lambda x, weight: functional.rms_norm(x, 6, weight), {}),
    (nn.GroupNorm, (2, 4), lambda x, *state: functional.group_norm(x, 2, *state), {}),
    (nn.BatchNorm2d, (4,), lambda x, *s: functional.batch_norm(x, *s[2:4], *s[:2]), {}),
    (nn.Dropout, (), lambda x: x, {}),
    (nn.Identity, (), lambda x: x, {}),
    (nn.Flatten, (1, 2), lambda x: ct.reshape(x, (2, 20, 6)), {}),
    (nn.Reshape, ((-1, 8),), lambda x: ct.reshape(x, (30, 8)), {}),
    (nn.Permute, ((0, 2, 3, 1),), lambda x: ct.moveaxis(x, 1, -1), {}),
]


@covers(*[case[0] for case in LAYERS])
@pytest.mark.parametrize("case", LAYERS, ids=lambda case: case[0].__name__)
def test_a_layer_is_its_function(case):
    kind, arguments, function, options = case
    layer = randomized(kind(*arguments))
    x = tensor(2, 4, 5) if kind is nn.Conv1d else tensor(2, 4, 5, 6)
    assert_equal(layer(x), function(x, *layer.state_dict().values(), **options).numpy())
    assert_equal(copy.deepcopy(layer)(x), layer(x).numpy())


@covers(nn.Add, nn.Concatenate)
def test_layers_with_several_inputs():
    a, b = random_array((2, 2, 3, 4, 5), ct.float32)
    x, y = ct.asarray(a).mT, ct.asarray(b).mT
    assert_equal(nn.Add(activation="relu")(x, y, x), np.maximum(a + b + a, 0).mT)
    assert_equal(nn.Concatenate(-1)([x, y]), np.concatenate([a.mT, b.mT], -1))
    with pytest.raises(ValueError, match=r"tensor 1 has shape \(2, 3, 4, 5\)"):
        nn.Concatenate()(x, y.mT)


@covers(nn.manual_seed, nn.Embedding)
def test_initial_weights():
    nn.manual_seed(3)
    weight = nn.Conv2d(50, 40, (1, 4), groups=2).weight.numpy()
    assert weight.dtype == np.float32 and 0.099 < abs(weight).max() <= np.float32(0.1)
    table = nn.Embedding(100, 40, padding_idx=-1)(ct.arange(100)).numpy()
    assert not table[-1].any() and abs(table.std() - 1) < 0.05
    nn.manual_seed(3)
    assert_equal(nn.Conv2d(50, 40, (1, 4), groups=2).weight, weight)


@covers(nn.BatchNorm1d)
def test_batch_norm_without_momentum_averages_every_batch():
    norm, batches = nn.BatchNorm1d(3, momentum=None), random_array((4, 8, 3), ct.float32)
    step = ct.compile(norm)
    for batch in batches:
        step(ct.asarray(batch))
    norm.eval()
    step(tensor(8, 3))
    assert_equal(norm.num_batches_tracked, np.int64(4))
    assert_same(norm.running_mean, batches.mean((0, 1)))
    assert_same(norm.running_var, batches.var(1, ddof=1).mean(0))


@covers(nn.MultiheadAttention)
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("width", [None, 8, 3], ids=["self", "packed", "separate"])
def test_multihead_attention(batch_first, width):
    layer = randomized(nn.MultiheadAttention(8, 2, kdim=width, vdim=width, batch_first=batch_first))
    state = {key: np.float64(value.numpy()) for key, value in layer.state_dict().items()}
    query = random_array((3, 5, 8), ct.float32)
    memory = random_array((3, 5, width), ct.float32, 1) if width else query
    is_padding, added = np.arange(5) >= [[5], [2], [4]], random_array((6, 5, 5), ct.float32, 2)

    weights = (
        [state[f"{letter}_proj_weight"] for letter in "qkv"]
        if width == 3
        else np.split(state["in_proj_weight"], 3)
    )
    inputs = zip((query, memory, memory), weights, np.split(state["in_proj_bias"], 3), strict=True)
    q, k, v = ((x @ w.T + b).reshape(3, 5, 2, 4).swapaxes(1, 2) for x, w, b in inputs)
    shares = np.exp(q @ k.mT / 2 + added.reshape(3, 2, 5, 5)) * ~is_padding[:, None, None]
    shares = np.tril(shares) / np.tril(shares).sum(-1, keepdims=True)
    expected = (shares @ v).swapaxes(1, 2).reshape(3, 5, 8) @ state["out_proj.weight"].T
    expected += state["out_proj.bias"]

    arrange = (lambda x: x) if batch_first else (lambda x: x.swapaxes(0, 1))
    x = ct.asarray(arrange(query))
    y = ct.asarray(arrange(memory)) if width else x
    options = {"attn_mask": ct.asarray(added), "is_causal": True}
    result, averaged = layer(x, y, y, ct.asarray(is_padding), **options)
    assert_same(result, arrange(expected))
    assert_same(averaged, shares.mean(1))
    result, nothing = layer(x, y, y, ct.asarray(is_padding), need_weights=False, **options)
    assert_same(result, arrange(expected))
    assert nothing is None


@covers(nn.Module, nn.Sequential)
def test_keys_and_repr():
    model = small_model()
    norm = ["1.weight", "1.bias", "1.running_mean", "1.running_var", "1.num_batches_tracked"]
    assert list(model.state_dict()) == ["0.weight", *norm, "3.head.weight", "3.head.bias"]
    assert [name for name, _ in model.named_buffers()] == norm[2:]
    assert len(list(model.parameters())) == 5
    model[1].register_buffer("scratch", ct.zeros(1), persistent=False)
    assert "1.scratch" not in model.state_dict() and len(list(model.buffers())) == 4
    assert repr(model[:2].append(nn.MaxPool2d(2, ceil_mode=True))) == (
        "Sequential(\n  (0): Conv2d(3, 4, (3, 3), bias=False)\n  (1): BatchNorm2d(4)\n"
        "  (2): MaxPool2d(2, ceil_mode=True)\n)"
    )


@covers(nn.ModuleList, nn.ModuleDict)
def test_containers():
    model = nn.ModuleDict({"blocks": nn.ModuleList([nn.ReLU(), nn.PReLU()])})
    model["blocks"][0] = model["blocks"][-1]
    assert list(model.state_dict()) == ["blocks.0.weight", "blocks.1.weight"]
    assert len(list(model.parameters())) == 1
    with pytest.raises(ValueError, match="'train' cannot name a child"):
        model["train"] = nn.ReLU()
    with pytest.raises(TypeError, match="must be a Module"):
        nn.Sequential(functional.relu)
    model.forgotten = [nn.ReLU()]
    with pytest.raises(TypeError, match=r"ModuleDict\.forgotten is a list .* ModuleList"):
        model.state_dict()


def test_to_converts_real_tensors_and_keeps_them_shared():
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3), nn.BatchNorm1d(3))
    model[1].weight = model[0].weight
    assert model.to(ct.float16) is model and model[1].weight is model[0].weight
    assert {t.dtype for t in model.state_dict().values()} == {ct.float16, ct.int64}
    with pytest.raises(TypeError, match="has no float64"):
        model.to(altered(has_float64=False), ct.float64)
    assert {t.device for t in model.state_dict().values()} == {DEVICE}


@covers(nn.ToDevice)
def test_a_model_split_across_two_devices():
    model, x, other = randomized(small_model()), tensor(2, 3, 5, 5), altered(has_float64=False)
    expected = model(x).numpy()
    model[3].to(other)
    with pytest.raises(ValueError, match="different devices"):
        model(x)
    split = nn.Sequential(model[:3], nn.ToDevice(other), model[3])
    split.load_state_dict({key: t.to_device(DEVICE) for key, t in split.state_dict().items()})
    assert split(x).device is other
    assert_same(split(x), expected)


def test_a_compiled_model_follows_its_changes():
    model, x = randomized(small_model()), tensor(2, 3, 5, 5)
    traces = []
    model[2].forward = lambda x: traces.append(None) or functional.relu(x)
    compiled = ct.compile(model)

    def retraces():
        before = len(traces)
        result = compiled(x)
        is_traced = len(traces) > before
        assert_same(result, model(x))
        return is_traced

    assert retraces() and not retraces()
    model.eval().load_state_dict(small_model().state_dict())
    assert not retraces()
    for change in (
        model.train,
        model.eval,
        lambda: setattr(model[3].head, "bias", tensor(2)),
        lambda: model[3].append(nn.Tanh()),
        lambda: delattr(model[3], "2"),
        lambda: nn.fuse_batchnorm(model, x),
    ):
        change()
        assert retraces() and not retraces()


def test_compiled_dropout_draws_anew():
    x, compiled = ct.ones(1000, dtype=ct.float32), ct.compile(nn.Dropout())
    nn.manual_seed(0)
    replayed = [compiled(x) for _ in range(3)]
    nn.manual_seed(0)
    for result in replayed:
        assert_equal(result, functional.dropout(x).numpy())


@covers(nn.save, nn.load, nn.SavedArray)
def test_a_checkpoint_round_trip(tmp_path):
    model, other, path = randomized(small_model()), small_model().eval(), tmp_path / "model"
    nn.save(model.state_dict(), path, {"format": "pt"})
    saved = nn.load(path)
    arrays = {
        str(dtype): random_array((3, 2), dtype).T for dtype in DTYPES if dtype != "complex128"
    }
    nn.save(arrays | {"empty": np.zeros((0, 2), np.float32)}, path)
    other.load_state_dict(saved)
    assert_equal(other(tensor(2, 3, 5, 5)), model(tensor(2, 3, 5, 5)).numpy())
    saved = nn.load(path)
    for key, array in arrays.items():
        assert_equal(ct.asarray(saved[key]), array)
    assert ct.asarray(saved["empty"]).shape == (0, 2)


def test_bfloat16_loads_as_float32(tmp_path):
    values = np.array([[1, -2.5, np.inf], [2.0**-130, 2.0**100, np.nan]], np.float32)
    header = json.dumps(
        {
            "flag": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
            "weight": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [1, 13]},
        }
    ).encode()
    data = b"\1" + (values.view(np.uint32) >> 16).astype("<u2").tobytes()
    (tmp_path / "model").write_bytes(len(header).to_bytes(8, "little") + header + data)
    layer = nn.Linear(3, 2)
    assert layer.load_state_dict(nn.load(tmp_path / "model"), strict=False) == (["bias"], ["flag"])
    assert_equal(layer.weight, values)


@pytest.mark.parametrize("content", [b"", pickle.dumps({"weight": 1}), None], ids=str)
def test_a_file_of_another_kind_is_refused(tmp_path, content):
    cut_short = safetensors.numpy.save({"weight": np.ones(9)})[:-1]
    (tmp_path / "model").write_bytes(cut_short if content is None else content)
    with pytest.raises(ValueError, match="model is not a valid safetensors file"):
        nn.load(tmp_path / "model")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(arrays, path, metadata):
        path.write_bytes(b"half")
        raise OSError("no space left")

    (tmp_path / "model").write_bytes(b"old")
    monkeypatch.setattr(safetensors.numpy, "save_file", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        nn.save(small_model().state_dict(), tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_state_that_does_not_fit_changes_nothing():
    model = small_model()
    before = {key: value.numpy() for key, value in model.state_dict().items()}
    state = {key: value + 1 for key, value in before.items() if key != "1.bias"}
    state |= {"3.head.bias": np.ones(1), "extra": np.ones(1), "1.weight": np.ones(4, complex)}
    with pytest.raises(ValueError, match="does not fit") as caught:
        model.load_state_dict(state)
    assert str(caught.value).splitlines()[1:] == [
        "  '1.weight' has dtype complex128, which cannot be stored as float32",
        "  '3.head.bias' has shape (1,), but must have (2,)",
        "  '1.bias' is missing",
        "  'extra' is unexpected",
    ]
    for key, value in model.state_dict().items():
        assert_equal(value, before[key])


def test_a_model_can_load_its_own_tensors_swapped():
    norm = nn.LayerNorm(3)
    norm.load_state_dict({"weight": norm.bias, "bias": norm.weight})
    assert (norm.weight.tolist(), norm.bias.tolist()) == ([0] * 3, [1] * 3)


def test_loading_needs_memory_for_one_tensor_more_than_the_model(tmp_path):
    model = nn.Sequential(*[nn.Linear(256, 256, bias=False) for _ in range(8)])
    nn.save(model.state_dict(), tmp_path / "model")
    before = ct.memory_stats(reset_peak=True).active
    model.load_state_dict(nn.load(tmp_path / "model"))
    assert ct.memory_stats().peak - before <= 256 * 256 * 4


def test_safetensors_is_imported_only_when_needed():
    assert run_python("import sys, cltensor.nn; print('safetensors' in sys.modules)") == "False"


def norms_left(model):
    return sum(isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d) for m in model.modules())


@covers(nn.fuse_batchnorm)
def test_folding_scales_the_bias_too():
    model = nn.Sequential(nn.Linear(1, 1), nn.BatchNorm1d(1, eps=0))
    model[0].weight[...], model[0].bias[...], model[1].weight[...] = 1, 2, 3
    with pytest.raises(ValueError, match=r"'1' is in training mode"):
        nn.fuse_batchnorm(model)
    assert nn.fuse_batchnorm(model.eval())(ct.ones((1, 1), dtype=ct.float32)).item() == 9
    assert not norms_left(model)
    with pytest.raises(ValueError, match="folded for inputs of 2 axes"):
        model(ct.ones((1, 1, 1), dtype=ct.float32))


@pytest.mark.parametrize("observes", [False, True])
@pytest.mark.parametrize(
    ("build", "rank", "left"),
    [
        (lambda: [nn.Conv2d(4, 6, 3, groups=2, bias=False), nn.BatchNorm2d(6)], 4, 0),
        (lambda: [nn.Conv1d(4, 6, 3), nn.BatchNorm1d(6, affine=False)], 3, 0),
        (lambda: [nn.ConvTranspose2d(4, 6, 2, 2, groups=2), nn.BatchNorm2d(6)], 4, 0),
        (lambda: [nn.ConvTranspose2d(4, 4, 2), nn.BatchNorm2d(4), nn.BatchNorm2d(4)], 4, 1),
        (lambda: [nn.Conv2d(4, 4, 1, layout="NHWC"), nn.BatchNorm2d(4, layout="NHWC")], 4, 0),
        (lambda: [nn.Linear(4, 6), nn.BatchNorm1d(6, layout="NLC")], 3, 0),
        (lambda: [nn.Conv2d(4, 4, 1, layout="NHWC"), nn.BatchNorm2d(4)], 4, 1),
        (lambda: [nn.Linear(4, 4), nn.BatchNorm2d(4)], 4, 1),
        (lambda: [nn.Conv2d(4, 4, 1, activation="relu"), nn.BatchNorm2d(4)], 4, 1),
        (lambda: [nn.Conv2d(4, 4, 1), nn.ReLU(inplace=True), nn.BatchNorm2d(4)], 4, 1),
        (lambda: [nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4, track_running_stats=False)], 4, 1),
        (lambda: [shared := nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), shared], 4, 1),
        (lambda: [nn.Conv2d(4, 4, 1), shared := nn.BatchNorm2d(4), shared], 4, 1),
    ],
)
def test_folding_a_sequence(build, rank, left, observes):
    model, x = randomized(nn.Sequential(*build())), tensor(*[4] * rank)
    expected = model(x).numpy()
    assert norms_left(nn.fuse_batchnorm(model, *[x] * observes)) == left
    assert_same(model(x), expected)


class Wired(nn.Module):
    def __init__(self, wiring):
        self.other, self.norm, self.layer = nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 4)
        self.wiring = wiring

    def forward(self, x):
        return self.wiring(self, x, self.layer(x))


@pytest.mark.parametrize(
    ("wiring", "left"),
    [
        (lambda m, x, y: m.other(m.norm(y)) + x, 0),
        (lambda m, x, y: m.norm(y) + m.norm(m.layer(x * y.shape[0])), 0),
        (lambda m, x, y: m.norm(y) + y, 1),
        (lambda m, x, y: m.norm(y) + y[0], 1),
        (lambda m, x, y: m.norm(y.T), 1),
        (lambda m, x, y: m.norm(y.__iadd__(1)), 1),
        (lambda m, x, y: (m.norm(y), y.T)[1], 1),
        (lambda m, x, y: m.norm(y) + m.layer(x), 1),
        (lambda m, x, y: m.norm(y) + m.norm(m.other(x)), 1),
        (lambda m, x, y: m.norm(y) + m.layer.weight, 1),
        (lambda m, x, y: m.norm(y) + m.norm.bias, 1),
        (lambda m, x, y: m.norm(m.layer(x[None] + x[:, None]))[0], 1),
    ],
)
def test_folding_follows_the_dataflow_of_an_example(wiring, left):
    model, x = randomized(Wired(wiring)), tensor(4, 4)
    expected = model(x).numpy()
    assert norms_left(nn.fuse_batchnorm(model)) == 1
    assert norms_left(nn.fuse_batchnorm(model, x)) == left
    assert_same(model(x), expected)


def test_folding_spares_tied_weights_and_overridden_layers():
    class Shifted(nn.Linear):
        def forward(self, x):
            return super().forward(x) + 1

    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), Shifted(4, 4), nn.BatchNorm1d(4))
    model[2].weight = model[0].weight
    expected = randomized(model)(tensor(3, 4)).numpy()
    assert norms_left(nn.fuse_batchnorm(model)) == 1
    assert_same(model(tensor(3, 4)), expected)


def test_every_layer_and_function_is_covered():
    for topic in ("nn_functions", "nn_spatial", "training"):
        importlib.import_module(f"test_{topic}")
    members = {n: getattr(module, n) for module in (nn, functional) for n in module.__all__}
    assert not [name for name, x in members.items() if callable(x) and x not in COVERED]
