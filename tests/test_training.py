"""Losses, optimisers and whole training steps."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from reference_training import LOSSES, RUNS, prepare
from support import FLOATS, assert_close, assert_equal, covers, random_array

import cltensor as ct
from cltensor import nn, optim
from cltensor.nn import functional as F

ROOT = Path(__file__).parents[1]
EPSILON = np.finfo(np.float32).eps


def floats(values):
    return ct.asarray(values, dtype=ct.float32)


class Run:
    def __init__(self, name, dtype):
        def convert(array):
            return ct.asarray(array, dtype=dtype if array.dtype.kind == "f" else None)

        self.model, self.optimizer, self.loss, self.batches = prepare(
            name, nn, optim, convert, dtype
        )

    def step(self, x, y):
        value, gradients = nn.value_and_grad(self.model, lambda: self.loss(self.model(x), y))()
        self.optimizer.step(gradients)
        return value


def check_against_pytorch(name, dtype, compile, tolerance):
    run = Run(name, dtype)
    step = compile(run.step)
    losses = [step(x, y) for x, y in run.batches]
    x, y = run.batches[-1]
    losses.append(run.loss(run.model.eval()(x), y))
    np.testing.assert_allclose(
        ct.stack(losses).numpy(), json.loads(LOSSES.read_text())[name], tolerance
    )


@pytest.mark.skipif(ct.float64 not in FLOATS, reason="needs float64")
@covers(nn.value_and_grad, nn.MSELoss, nn.CrossEntropyLoss, nn.BCEWithLogitsLoss)
@pytest.mark.parametrize("name", RUNS)
def test_twenty_steps_match_pytorch(name):
    check_against_pytorch(name, ct.float64, lambda step: step, 1e-10)


@pytest.mark.parametrize("name", ["nesterov", "adamw"])
def test_twenty_compiled_float32_steps_match_pytorch(name, device):
    check_against_pytorch(name, ct.float32, ct.compile, 1e-4)


@pytest.mark.parametrize("name", ["nesterov", "adamw"])
def test_training_resumes_from_files(name, tmp_path):
    first, second = Run(name, ct.float32), Run(name, ct.float32)
    for x, y in first.batches[:3]:
        first.step(x, y)
    first.optimizer.lr, first.optimizer.weight_decay = 0.003, 0.2
    for part in ("model", "optimizer"):
        nn.save(getattr(first, part).state_dict(), tmp_path / part)
        getattr(second, part).load_state_dict(nn.load(tmp_path / part))
    for x, y in first.batches[3:6]:
        assert_equal(second.step(x, y), first.step(x, y).numpy())


def test_a_saved_adam_state_still_opens():
    weight = floats([1, 2])
    optimizer = optim.Adam({"weight": weight})
    optimizer.load_state_dict(nn.load(ROOT / "tests/data/adam_format_1.safetensors"))
    assert (optimizer.lr, optimizer.betas, optimizer.eps) == (0.25, (0.5, 0.75), 0)
    optimizer.step({"weight": floats([3, -3])})  # Saved after one step with the gradient (3, 3).
    assert_close(weight, np.array([0.75, 2 + 0.25 / 3]), 8 * EPSILON, ct.float32)


def test_a_compiled_step_has_fresh_masks_and_follows_the_rate():
    model = nn.Sequential(nn.Linear(1, 600, bias=False), nn.Dropout(0.5)).to(ct.float32)
    optimizer, traces = optim.SGD(model), iter(range(100))
    gradients = nn.value_and_grad(model, lambda x: ct.sum(model(x)))

    @ct.compile
    def step(x):
        next(traces)
        optimizer.step(gradients(x)[1])

    masks = set()
    for number, rate in enumerate([1, 0.5, 4, 8]):
        model[0].weight[...] = 0
        ct.evaluate(model[0].weight)
        optimizer.lr = rate
        with ct.profile() as profile:
            step(floats([1]))
        weights = model[0].weight.numpy()
        assert set(weights.ravel()) == {0, -2 * rate}
        assert not number or not profile.compilations
        masks.add((weights == 0).tobytes())
    assert (len(masks), next(traces)) == (4, 1)


def test_rates_as_tensors_and_schedules_and_changed_settings():
    x, rate = floats([0]), floats(1)
    optimizer = optim.SGD([x], lr=rate)
    step = ct.compile(optimizer.step)
    step([floats([1])])
    rate[...] = 10
    step([floats([1])])
    assert x.item() == -11
    optimizer.lr = lambda steps: 100 * steps
    step([floats([1])])
    step([floats([1])])
    assert x.item() == -511
    optimizer.lr, optimizer.weight_decay = 1, 1
    step([floats([1])])
    assert x.item() == -1
    with pytest.raises(RuntimeError, match="set it outside"):
        ct.compile(lambda: setattr(optimizer, "lr", 0.1))()


def test_an_update_is_one_launch_for_each_parameter():
    parameters = [ct.asarray(random_array((300, 300), ct.float32, seed)) for seed in range(4)]
    counts = []
    for count in (2, 4):
        optimizer = optim.AdamW(parameters[:count])
        for _ in range(4):
            with ct.profile() as profile:
                optimizer.step([floats(np.ones((300, 300)))] * count)
        counts.append(profile.launches)
    assert counts[1] - counts[0] == 2


def test_float16_parameters_have_float32_state():
    x = ct.ones(2, dtype=ct.float16)
    optim.Adam([x], lr=0.25).step([ct.asarray([1e-4, 0], dtype=ct.float16)])
    assert_equal(x, np.array([0.75, 1], np.float16))


def test_shared_frozen_and_equal_parameters():
    model = nn.Sequential(*[nn.Linear(1, 1, bias=False) for _ in range(3)]).to(ct.float32)
    model[1].weight = model[0].weight
    model[0].weight[...] = model[2].weight[...] = floats([[3]])
    _, gradients = nn.value_and_grad(model, model)(floats([1]))
    assert {name: x.item() for name, x in gradients.items()} == {"0.weight": 18, "2.weight": 9}
    optim.SGD(model[2], lr=1).step(nn.value_and_grad(model[2], model)(floats([1]))[1])
    optim.SGD(model, lr=1).step(dict.fromkeys(gradients))
    assert [layer.weight.item() for layer in model] == [3, 3, -6]


def test_the_padding_row_gets_no_gradient():
    layer = nn.Embedding(3, 2, padding_idx=-1).to(ct.float32)
    _, found = nn.value_and_grad(layer, lambda: ct.sum(layer(ct.asarray([0, 2, 0]))))()
    assert found["weight"].tolist() == [[2, 2], [0, 0], [0, 0]]


def test_bad_steps_and_states_change_nothing():
    a, b = floats([1]), floats([2, 3])
    optimizer = optim.Adam({"a": a, "b": b})
    with pytest.raises(ValueError, match=r"'b' must be a tensor of shape \(2,\)"):
        optimizer.step([a, a])
    with pytest.raises(ValueError, match="do not match"):
        optimizer.step({"a": a, "c": b})
    state = optimizer.state_dict()
    with pytest.raises(ValueError, match=r"'exp_avg.b' has shape \(1,\)"):
        optimizer.load_state_dict(state | {"exp_avg.a": a, "exp_avg.b": a})
    with pytest.raises(ValueError, match="not that of this SGD"):
        optim.SGD([a]).load_state_dict(state)
    assert (a.item(), state["step"].item(), state["exp_avg.a"].item()) == (1, 0, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: optim.SGD([]), "one device"),
        (lambda: optim.SGD([ct.arange(2)]), "floating-point tensor, not int64"),
        (lambda: optim.SGD([floats(1)] * 2), "twice"),
        (lambda: optim.SGD([floats(1)], lr=np.nan), "lr must be"),
        (lambda: optim.Adam([floats(1)], betas=(0.9, 1)), r"betas\[1\] must be"),
        (lambda: F.mse_loss(floats([[1], [2]]), floats([1, 2])), r"must have \(2, 1\)"),
        (lambda: F.mse_loss(floats(1), floats(1), reduction="max"), "reduction must be"),
        (lambda: F.cross_entropy(floats([[1, 2]]), ct.asarray([0, 1])), r"must have \(1,\)"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@covers(F.cross_entropy, F.binary_cross_entropy_with_logits, F.mse_loss)
def test_losses_of_large_logits_and_of_float16():
    logits = floats([[1000, -1000, -np.inf], [0, 0, 0]])
    losses = F.cross_entropy(logits, ct.asarray([1, -100]), reduction="none")
    assert losses.tolist() == [2000, 0]
    assert F.binary_cross_entropy_with_logits(logits[0, :2], floats([0, 0])).item() == 500
    halves = ct.full((4096,), 200, dtype=ct.float16)
    assert_equal(F.mse_loss(halves, halves * 0), np.float16(40000))


@pytest.mark.parametrize("shape", [(700, 3), (40, 333), (2, 70001), (3, 50, 41)])
def test_cross_entropy_of_short_long_and_strided_rows(device, shape):
    random = np.random.default_rng(0)
    logits = (10 * random.standard_normal(shape)).astype(np.float32)
    logits[:, : shape[1] // 2] = -np.inf  # Masked classes, which a row meets first.
    labels = random.integers(shape[1] // 2, shape[1], (shape[0], 1, *shape[2:]))
    exact = np.logaddexp.reduce(logits - np.take_along_axis(logits, labels, 1).astype(float), 1)
    tensors = [ct.asarray(x, device=device) for x in (logits, labels[:, 0])]
    np.testing.assert_allclose(
        F.cross_entropy(*tensors, reduction="none").numpy(), exact, rtol=1e-5
    )


@pytest.mark.parametrize("label", [2, -1])
def test_a_target_that_is_no_class_spoils_the_loss_and_the_gradient(label):
    for result in ct.value_and_grad(F.cross_entropy)(floats([[1, 2]]), ct.asarray([label])):
        with pytest.raises(IndexError, match="not one of the 2 classes"):
            result.numpy()


def test_the_digits_example():
    command = [sys.executable, ROOT / "examples/train_digits.py", "--epochs", "6"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    right, count = map(int, re.match(r"(\d+) of (\d+) held-out", done.stdout).groups())
    assert right >= 0.97 * count > 400
    assert "6/6" in done.stderr


def test_a_compiled_step_seldom_waits_to_check_its_targets():
    model = nn.Sequential(*[nn.Linear(2, 2) for _ in range(20)]).to(ct.float32)
    optimizer, x = optim.SGD(model, momentum=0.9), floats([[1, 2]])
    gradients = nn.value_and_grad(model, lambda y: nn.functional.cross_entropy(model(x), y))
    step = ct.compile(lambda y: optimizer.step(gradients(y)[1]))
    good, bad = ct.asarray([1]), ct.asarray([2])
    step(good)
    with ct.profile() as profile:
        for _ in range(40):
            step(good)
    assert profile.status_reads == 0
    for targets in [bad] + [good] * 100:
        step(targets)
    with pytest.raises(IndexError, match="not one of the 2 classes"):
        model[0].weight.numpy()
