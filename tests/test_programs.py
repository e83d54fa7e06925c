"""Random programs of views, writes and deferred reads, run side by side with NumPy.

Integers wrap and elementwise float steps round as NumPy's do, so every result must match exactly.
The planner's choices depend on what is still referenced, so values are dropped as well as made.
"""

import operator
from dataclasses import dataclass
from math import prod
from random import Random

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from support import assert_equal, random_array

import cltensor as ct
from cltensor._compiler import planner
from cltensor._compiler.planner import PROGRAM_BUDGET

MOST_VALUES = 8
MOST_ELEMENTS = 1 << 20
FAMILIES = [[ct.int32], [ct.int32, ct.int64, ct.uint8], [ct.float32, ct.float16]]
LONG_RUN_PARTS = 8

STEPS = []


def step(method):
    STEPS.append(method)
    return rule(random=st.randoms(use_true_random=True))(method)


@dataclass
class Pair:
    """The same value in both libraries."""

    tensor: ct.Tensor
    array: np.ndarray
    #: How many there have been. Each took at least one operation.
    count = 0

    def __post_init__(self):
        Pair.count += 1

    def __iter__(self):
        return iter((self.tensor, self.array))

    @property
    def shape(self):
        return self.array.shape

    def view(self, function):
        return Pair(function(ct, self.tensor), function(np, self.array))

    def __getitem__(self, key):
        return Pair(self.tensor[*key, ...], self.array[*key, ...])


def computed(function, *pairs):
    """A new value. NumPy's is given our order in memory, so that the same reshapes are views."""
    tensor = function(ct, *(pair.tensor for pair in pairs))
    order = np.argsort(np.negative(tensor._layout.strides), stable=True)
    with np.errstate(all="ignore"):
        array = np.transpose(function(np, *(pair.array for pair in pairs)), order)
    return Pair(tensor, np.array(array, order="C").transpose(np.argsort(order)))


def window(random, have, length):
    """A slice that takes `length` of `have` elements."""
    stride = random.choice([1, 1, 1, -1, 2] if 2 * length <= have else [1, 1, 1, -1])
    start = random.randint(0, have - length * abs(stride))
    if stride == -1 and length:
        return slice(start + length - 1, start - 1 if start else None, -1)
    return slice(start, start + length * abs(stride), abs(stride))


def cropped(random, pair, shape):
    return pair[[window(random, *sizes) for sizes in zip(pair.shape, shape, strict=True)]]


def fitted(random, pair, shape):
    """A view of `pair` that broadcasts to `shape`."""
    pair = pair[[0] * (len(pair.shape) - len(shape))]
    wanted = shape[len(shape) - len(pair.shape) :]
    lengths = [n if n <= have else 1 for have, n in zip(pair.shape, wanted, strict=True)]
    is_whole = lengths == list(pair.shape) and random.random() < 0.7
    return pair if is_whole else cropped(random, pair, lengths)


class Program(RuleBasedStateMachine):
    def __init__(self, side, first_seed=0):
        super().__init__()
        self.side, self.first_seed = side, first_seed
        self.values = []

    @initialize(random=st.randoms(use_true_random=True))
    def start(self, random):
        self.dtypes = random.choice(FAMILIES)
        self.is_integer = self.dtypes[0].kind != "f"
        self.upload(random)
        self.upload(random)

    def pick(self, random, may_drop=False):
        """Often the newest value, so that chains grow."""
        index = -1 if random.random() < 0.5 else random.randrange(len(self.values))
        if may_drop and len(self.values) > 2 and random.random() < 0.6:
            return self.values.pop(index)
        return self.values[index]

    def keep(self, random, pair):
        assert (pair.tensor.shape, pair.tensor.dtype) == (pair.shape, pair.array.dtype)
        if pair.array.size < self.side:  # Small values would soon crowd out all others.
            assert_equal(*pair)
            return
        if len(self.values) == MOST_VALUES:
            assert_equal(*self.values.pop(random.randrange(MOST_VALUES)))
        self.values.append(pair)

    def part(self, random, pair):
        key = []
        for have in pair.shape:
            length = random.choice([have, have, have - 1, have // 2, random.randint(0, have)])
            is_index = random.random() < 0.1
            key.append(random.randrange(-have, have) if is_index else window(random, have, length))
        return pair[key]

    def operand(self, random, shape):
        pair = self.pick(random, may_drop=True)
        if random.random() < 0.2:
            pair = pair.view(lambda xp, x: x.T)
        return fitted(random, pair, shape)

    @step
    def upload(self, random):
        n, dtype = self.side, random.choice(self.dtypes)
        shape = random.choice([(n, n), (n, n), (n, n + 1), (n,), (n * n,), (4, n // 4, n)])
        if random.random() < 0.15:
            self.keep(random, Pair(ct.full(shape, 3, dtype=dtype), np.full(shape, 3, dtype)))
        else:
            array = random_array(shape, dtype, self.first_seed + random.randrange(100))
            self.keep(random, Pair(ct.asarray(array), array))

    @step
    def take_slice(self, random):
        self.keep(random, self.part(random, self.pick(random, may_drop=True)))

    @step
    def permute(self, random):
        pair = self.pick(random, may_drop=True)
        axes = tuple(random.sample(range(len(pair.shape)), len(pair.shape)))
        self.keep(random, pair.view(lambda xp, x: xp.permute_dims(x, axes)))

    @step
    def reshape(self, random):
        pair = self.pick(random, may_drop=True)
        factors = [n for n in (2, 3, 4, self.side) if pair.array.size % n == 0]
        shape = random.choice(
            [(-1,), pair.shape[::-1], (*pair.shape, 1), (-1, pair.shape[-1])]
            + [shape for n in factors for shape in ((n, -1), (-1, n))]
        )
        self.keep(random, pair.view(lambda xp, x: xp.reshape(x, shape)))

    @step
    def broadcast(self, random):
        pair = self.pick(random)
        shape = (random.choice([2, self.side]), *pair.shape)
        if prod(shape) <= MOST_ELEMENTS and len(shape) <= 4:
            self.keep(random, pair.view(lambda xp, x: xp.broadcast_to(x, shape)))

    @step
    def combine(self, random):
        for _ in range(random.randint(1, 3)):
            a = self.pick(random, may_drop=True)
            b = self.operand(random, a.shape)
            function = random.choice(
                [
                    lambda xp, x, y: x + y,
                    lambda xp, x, y: y - x,
                    lambda xp, x, y: x * y + 1,
                    lambda xp, x, y: 3 * x,
                    lambda xp, x, y: xp.where(x > y, x, -y),
                    lambda xp, x, y: xp.astype(x, y.dtype),
                    lambda xp, x, y: xp.roll(x, 1, axis=-1) + x,
                ]
            )
            self.keep(random, computed(function, a, b))

    @step
    def expand(self, random):
        a, b = self.pick(random, may_drop=True), self.pick(random)
        rows = a[[0] * (len(a.shape) - 2)]
        rows = cropped(random, rows, map(min, rows.shape, (self.side, 3)))
        others = fitted(random, b, rows.shape)[[None]]
        self.keep(random, computed(lambda xp, x, y: x[:, None] - y, rows, others))

    @step
    def reduce(self, random):
        pair = self.pick(random, may_drop=True)
        rank = len(pair.shape)
        axis = tuple(random.sample(range(rank), random.choice([1, 1, random.randint(0, rank)])))
        is_sum, is_centred = self.is_integer and random.random() < 0.7, random.random() < 0.5
        options = {"axis": axis, "keepdims": is_centred or random.random() < 0.3}

        def function(xp, x):
            folded = xp.sum(x, dtype=x.dtype, **options) if is_sum else xp.max(x, **options)
            return x - folded if is_centred else folded

        self.keep(random, computed(function, pair))

    @step
    def concatenate(self, random):
        a = self.pick(random, may_drop=True)
        axis = random.randrange(-len(a.shape), len(a.shape))
        b = self.operand(random, a.shape).view(lambda xp, x: xp.broadcast_to(x, a.shape))
        shape = list(a.shape)
        shape[axis] = random.randint(0, shape[axis])
        pieces = random.sample([a, cropped(random, b, shape)], 2)
        if 2 * a.array.size <= MOST_ELEMENTS:
            self.keep(random, computed(lambda xp, *x: xp.concat(x, axis=axis), *pieces))

    @step
    def multiply(self, random):
        a, b = self.pick(random), self.pick(random)
        b = b[[0] * (len(b.shape) - 2)]
        depth = min(a.shape[-1], b.shape[0], 40)  # NumPy multiplies integers slowly.
        columns = [min(length, self.side) for length in b.shape[1:]]
        if self.is_integer and prod([*a.shape[:-1], *columns]) <= MOST_ELEMENTS // 4:
            a, b = cropped(random, a, (*a.shape[:-1], depth)), cropped(random, b, (depth, *columns))
            self.keep(random, computed(lambda xp, x, y: x @ y, a, b))

    @step
    def transform(self, random):
        pair = self.pick(random, may_drop=True)
        axis = random.randrange(len(pair.shape))
        length = pair.shape[axis]
        picks = np.array([random.randrange(-length, length) for _ in range(min(length, 300))])
        if random.random() < 0.2:  # A chain too long to stay recorded.
            chain = pair
            for _ in range(60):
                chain = computed(lambda xp, x, y: x - y * 3, pair, chain)
            self.keep(random, chain)
            return
        functions = [
            lambda xp, x: xp.take(x, xp.asarray(picks) * 1, axis=axis),
            lambda xp, x: xp.take_along_axis(x, xp.argmax(x, axis=axis, keepdims=True), axis=axis),
            lambda xp, x: xp.sort(x, axis=axis),
            lambda xp, x: x + xp.astype(xp.arange(x.shape[-1]) % 5, x.dtype),
        ]
        if self.is_integer:
            functions.append(lambda xp, x: xp.cumulative_sum(x, axis=axis, dtype=x.dtype))
        self.keep(random, computed(random.choice(functions), pair))

    @step
    def scatter(self, random):
        target = self.pick(random)
        rows = random.sample(range(target.shape[0]), min(target.shape[0], 9))
        source = self.operand(random, (len(rows), *target.shape[1:]))
        is_masked = random.random() < 0.4
        if target.array.flags.writeable:
            with np.errstate(all="ignore"):
                for x, y in ((target.tensor, source.tensor), (target.array, source.array.copy())):
                    x[x > 1 if is_masked else rows] = 2 if is_masked else y

    @step
    def assign(self, random):
        target = self.pick(random)
        if random.random() < 0.8:
            target = self.part(random, target)
        source = self.operand(random, target.shape) if random.random() < 0.8 else Pair(7, 7)
        if not target.array.flags.writeable:
            with pytest.raises(ValueError, match="read-only"):
                target.tensor[...] = source.tensor
            return
        target.tensor[...] = source.tensor
        with np.errstate(all="ignore"):
            target.array[...] = np.copy(source.array)

    @step
    def update(self, random):
        target = self.pick(random)
        if random.random() < 0.5:
            target = self.part(random, target)
        source = self.operand(random, target.shape)
        change = random.choice([operator.iadd, operator.isub, operator.imul])
        is_computed = random.random() < 0.4
        if target.array.flags.writeable and np.can_cast(
            source.array.dtype, target.array.dtype, "same_kind"
        ):
            with np.errstate(all="ignore"):
                for x, y in zip(target, source, strict=True):
                    change(x, y * 3 if is_computed else y)

    @step
    def read(self, random):
        action = random.choice(["whole", "part", "evaluate", "synchronize"])
        if action == "evaluate":
            ct.evaluate(*(self.pick(random).tensor for _ in range(3)))
        elif action == "synchronize":
            ct.synchronize()
        else:
            pair = self.pick(random)
            assert_equal(*(pair if action == "whole" else self.part(random, pair)))

    def teardown(self):
        while self.values:
            assert_equal(*self.values.pop())


# Squares of these lie below, between and above the planner's thresholds for tiny and large values.
@pytest.mark.parametrize("side", [8, 36, 260])
def test_random_programs_match_numpy(device, side):
    examples = settings().max_examples // 4
    run_state_machine_as_test(
        lambda: Program(side), settings=settings(max_examples=examples, stateful_step_count=30)
    )


@pytest.mark.slow
@pytest.mark.parametrize("part", range(LONG_RUN_PARTS))
def test_a_million_operations(part, monkeypatch):
    """In stretches of 300 steps. Each repeats on new data, as a loop does, and so reuses its plans.

    The parts are independent, so that `-n 8` can share them out.
    """
    monkeypatch.setattr(planner, "PROGRAM_BUDGET", PROGRAM_BUDGET)
    random, goal = Random(part), Pair.count + 1_000_000 // LONG_RUN_PARTS
    while Pair.count < goal:
        (side,), seed = random.choices([8, 36, 260], weights=[10, 8, 1]), random.random()
        for turn in range(2 if side > 100 else 10):
            program, choices = Program(side, first_seed=100 * turn), Random(seed)
            program.start(choices)
            for _ in range(300):
                choices.choice(STEPS)(program, choices)
            program.teardown()
