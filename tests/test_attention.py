"""The kernels that run attention in one launch on a GPU."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DEVICE, as_gpu, assert_close, laid_out, random_array

import cltensor as ct
from cltensor._ops.layers import attention
from cltensor._runtime.errors import BuildError
from cltensor.nn.functional import scaled_dot_product_attention

GPU = DEVICE if DEVICE.traits.kind == "gpu" else as_gpu()
METHODS = {"single": attention._PORTABLE, "pairs": attention._PORTABLE_IN_PAIRS}
if GPU.traits.compute_capability == (9, 0):
    METHODS["tensor cores"] = attention._TENSOR_CORES


@pytest.fixture(scope="module", params=METHODS)
def method(request):
    with ct.default_device(GPU), pytest.MonkeyPatch.context() as patch:
        patch.setattr(attention, "_method_for", lambda *_: METHODS[request.param])
        yield METHODS[request.param]


def exactly(q, k, v, added):
    with np.errstate(all="ignore"):
        scores = q.astype(float) @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5 + added
        peaks = scores.max(-1, keepdims=True)
        powers = np.exp(scores - np.where(peaks == -np.inf, 0, peaks))
        return powers @ v / np.maximum(powers.sum(-1, keepdims=True), 1)


def check(method, tensors, expected, **options):
    with ct.profile() as profile:
        result = scaled_dot_product_attention(*tensors, **options)
    assert profile.kernels[method.kernel] == 1
    assert_close(result, expected, 2e-6, ct.float32)


@pytest.mark.parametrize(
    ("kind", "is_causal", "width"),
    [(None, False, 24), ("keys", False, 8), ("boolean", True, 8), ("added", False, 8)],
)
@given(data=st.data())
def test_any_sizes_layouts_and_masks(method, kind, is_causal, width, data):
    queries, keys = (data.draw(st.sampled_from([2, 1, 31, 64, 65, 150])) for _ in range(2))
    q, k = random_array((2, 4, queries, 16), ct.float32), random_array((2, keys, 16), ct.float32, 1)
    v = random_array((2, 2, keys, width), ct.float32, 2)
    mask, added = None, np.zeros((queries, keys))
    if kind == "boolean":
        mask = random_array((4, queries, keys), ct.bool)
        mask[0] = False
        added = np.where(mask, 0, -np.inf)
    elif kind:
        added = mask = random_array((2, 1, 1 if kind == "keys" else queries, keys), ct.float32, 3)
        mask[0, ..., :40] = -np.inf
    if is_causal:
        added = added + np.where(np.tri(queries, keys), 0, -np.inf)
    tensors = [None if x is None else data.draw(laid_out(x)) for x in (q, k, v, mask)]
    expected = exactly(q, k.repeat(2, -3), v.repeat(2, -3), added)
    check(method, tensors, expected, is_causal=is_causal, enable_gqa=True)


def test_values_that_are_not_finite(method):
    q, k, v = (random_array((4, 40, 16), ct.float32, seed) for seed in range(3))
    q, v = abs(q), v[..., :8].copy()
    k[0, 35, 3], k[1, 2, 0], v[2, 7, 5], q[3, 9, 1] = -np.inf, np.inf, -np.inf, np.nan
    mask = np.zeros((4, 1, 40), np.float32)
    mask[0, :, :33] = np.finfo(np.float32).min
    check(method, map(ct.asarray, (q, k, v, mask)), exactly(q, k, v, mask))


def test_heads_are_split_and_joined_without_copies(method):
    array = random_array((2, 50, 3, 4, 16), ct.float32)
    q, k, v = ct.unstack(ct.permute_dims(ct.asarray(array), (2, 0, 3, 1, 4)))
    with ct.profile() as profile:
        heads = ct.moveaxis(scaled_dot_product_attention(q, k, v), 1, 2)
        joined = ct.reshape(heads, (2, 50, 64), copy=False)
    assert profile.launches == 1
    expected = exactly(*array.transpose(2, 0, 3, 1, 4), 0).swapaxes(1, 2).reshape(2, 50, 64)
    assert_close(joined, expected, 2e-6, ct.float32)


def test_tensor_cores_that_do_not_work_are_dropped(monkeypatch):
    def refuse(*args, **kwargs):
        raise BuildError("unknown instruction")

    monkeypatch.setattr(attention, "load_kernel", refuse)
    with pytest.warns(UserWarning, match="tensor cores is off .* unknown instruction"):
        assert not attention._tensor_cores_work.__wrapped__(GPU)
