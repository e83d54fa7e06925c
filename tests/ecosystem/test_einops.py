import subprocess
import sys

import einops
import einops.array_api
import numpy as np
import pytest
from support import assert_equal, small_integers

import cltensor as ct

IMAGES = small_integers((2, 3, 4, 6), np.float32)
both_interfaces = pytest.mark.parametrize("ops", [einops, einops.array_api], ids=["plain", "api"])


@both_interfaces
@pytest.mark.parametrize(
    ("name", "pattern", "options"),
    [
        ("rearrange", "b c h w -> b h w c", {}),
        ("rearrange", "b c (h p) (w q) -> b (h w) (p q c)", {"p": 2, "q": 3}),
        ("repeat", "b c h w -> b n c (h 2) w", {"n": 3}),
        ("reduce", "b c (h 2) (w 2) -> b c h w", {"reduction": "max"}),
        ("reduce", "b c (h 2) w -> h b c w 1", {"reduction": "mean"}),
        ("reduce", "... w -> w", {"reduction": "sum"}),
    ],
)
def test_a_pattern_gives_numpys_result_on_the_device(ops, name, pattern, options):
    x = ct.asarray(IMAGES)
    with ct.forbid_transfers():
        result = getattr(ops, name)(x, pattern, **options)
    assert_equal(result, getattr(einops, name)(IMAGES, pattern, **options))


@both_interfaces
def test_lists_are_stacked_packed_and_unpacked(ops):
    x = ct.asarray(IMAGES)
    assert_equal(ops.rearrange([x, x], "n ... -> ... n"), np.stack([IMAGES] * 2, axis=-1))
    packed, shapes = ops.pack([x, x[:, 0]], "b * w")
    assert_equal(packed, einops.pack([IMAGES, IMAGES[:, 0]], "b * w")[0])
    assert_equal(ops.unpack(packed, shapes, "b * w")[1], IMAGES[:, 0])


@both_interfaces
def test_a_rearrangement_that_strides_can_express_is_a_view(ops):
    x = ct.asarray(IMAGES)
    ops.rearrange(x, "b c h w -> (h w) c b")[7, 2, 1] = 9
    assert x[1, 2, 1, 1] == 9


def test_gradients_pass_through_patterns():
    def total(x):
        doubled = einops.repeat(x, "b c h w -> b c (h 2) w")
        return einops.einsum(doubled, doubled, "b c h w, b c h w ->")

    assert_equal(ct.grad(total)(ct.asarray(IMAGES)), 4 * IMAGES)


def test_cltensor_imports_without_einops():
    code = "import sys; sys.modules['einops'] = None; import cltensor"
    subprocess.run([sys.executable, "-c", code], check=True)
