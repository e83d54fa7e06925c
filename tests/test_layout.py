"""Layout algebra, against the positions that a layout lists."""

from math import prod

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import shapes

from cltensor._core.layout import Layout, compose, contiguous
from cltensor._core.slicing import slice_layout

# Nothing is compiled here, so examples are cheap.
many = settings(max_examples=15 * settings().max_examples)


def positions(layout):
    result = np.full(layout.shape, layout.offset)
    for index, stride in zip(np.indices(layout.shape), layout.strides, strict=True):
        result += index * stride
    return result


def keys(shape):
    indices = hnp.basic_indices(shape, allow_newaxis=True)
    return indices.map(lambda key: key if isinstance(key, tuple) else (key,))


@st.composite
def shapes_of_size(draw, size):
    shape = []
    for _ in range(draw(st.integers(0, 3))):
        shape.append(draw(st.sampled_from([n for n in range(1, size + 1) if size % n == 0])))
        size //= shape[-1]
    return (*shape, size)


@st.composite
def views_of(draw, size):
    """A stepped, permuted and perhaps broadcast view of `size` elements."""
    layout = contiguous(draw(shapes_of_size(size)))
    cuts = [slice(None)] * 4 + [slice(None, None, -1), slice(None, None, 2), slice(-2, None)]
    layout = slice_layout(layout, tuple(draw(st.sampled_from(cuts)) for _ in layout.shape))
    layout = layout.broadcast((*draw(st.sampled_from([(), (), (2,)])), *layout.shape))
    return layout.permute(draw(st.permutations(range(len(layout.shape)))))


layouts = st.sampled_from([1, 12, 30, 64, 72, 120]).flatmap(views_of)


@many
@given(data=st.data(), inner=layouts)
def test_a_composition_reaches_the_same_elements(data, inner):
    outer = data.draw(views_of(inner.size))
    if composed := compose(inner, outer):
        expected = positions(inner).ravel()[positions(outer)]
        np.testing.assert_array_equal(positions(composed), expected, strict=True)


@many
@given(data=st.data(), inner=layouts)
def test_slices_of_a_view_always_compose(data, inner):
    key = data.draw(keys(inner.shape))
    expected = positions(inner)[key]
    composed = compose(inner, slice_layout(contiguous(inner.shape), key))
    for layout in (composed, slice_layout(inner, key)):
        np.testing.assert_array_equal(positions(layout), expected, strict=True)


@many
@given(data=st.data(), layout=layouts)
def test_a_reshape_is_a_view_exactly_where_strides_can_express_it(data, layout):
    shape = data.draw(shapes_of_size(layout.size))
    expected = positions(layout).reshape(shape)
    strides = tuple(np.diff(expected, axis=a).flat[0] if n > 1 else 0 for a, n in enumerate(shape))
    is_strided = np.array_equal(positions(Layout(shape, strides, layout.offset)), expected)
    assert (layout.reshape(shape) is not None) == is_strided


@many
@given(layout=layouts)
def test_sizes_and_contiguity(layout):
    reached = positions(layout).ravel()
    assert layout.size == reached.size
    assert layout.distinct_size == np.unique(reached).size
    assert layout.is_contiguous == bool(np.all(np.diff(reached) == 1))


@given(shape=shapes())
def test_a_contiguous_layout_counts_in_c_order(shape):
    assert positions(contiguous(shape)).ravel().tolist() == list(range(prod(shape)))
