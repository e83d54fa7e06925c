"""What the factorisations share: stacks of matrices, kernel shapes, and working copies.

A stack is a node of shape (count, rows, columns), of a dtype that arithmetic runs in. A small
matrix is factored in local memory by a team of work-items. A large one is copied into a
`Workspace`, where kernels factor one panel at a time and matrix products do the rest.
"""

from functools import cache, lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from cltensor._compiler.graph import Node, locate, view
from cltensor._compiler.schedule import evaluate
from cltensor._core.dtypes import C_TYPES, DType, compute_dtype, real_dtype
from cltensor._core.layout import Layout
from cltensor._core.shapes import Shape, ceil_divide, power_of_two_above, round_up
from cltensor._ops.concatenate import concatenate
from cltensor._ops.elementwise import apply, cast, constant, copy
from cltensor._ops.launch import allocate, launch, load_kernel
from cltensor._ops.local_memory import static_local_bytes
from cltensor._ops.patterns import beside_diagonal
from cltensor._ops.primitives import CONJ, EQUAL
from cltensor._ops.views import reshape
from cltensor._runtime.device import Device
from cltensor._runtime.programs import Kernel

#: The most steps of elimination that a team takes. Beyond, matrix products are faster.
_SMALL_STEPS = {"cpu": 88, "gpu": 64}
#: The most elements in a CPU's small matrix.
_CPU_CAPACITY = 8000
#: The matrices in a CPU's group. Intel's compiler does not vectorise a smaller group.
_CPU_MATRICES = 8
_SMALLEST_GROUP = 64
#: Up to this many rows, panels get small groups, of which a batch can run many at once.
_SHORT_PANEL = 256


def as_stack(x: Node, dtype: DType) -> Node:
    """The matrices in `x` as a stack, for a result of `dtype`."""
    return reshape(cast(x, compute_dtype(dtype)), (prod(x.shape[:-2]), *x.shape[-2:]))


def transpose(x: Node) -> Node:
    base, (shape, strides, offset) = locate(x)
    return view(base, Layout(shape[:-2] + shape[:-3:-1], strides[:-2] + strides[:-3:-1], offset))


def conjugate(x: Node) -> Node:
    return apply(CONJ, x) if x.dtype.kind == "c" else x


def adjoint(x: Node) -> Node:
    return conjugate(transpose(x))


def identity(shape: Shape, dtype: DType, device: Device) -> Node:
    """Matrices of `shape` with ones on the diagonal."""
    return copy(beside_diagonal(EQUAL, shape[-2:], 0, device), dtype, shape)


def strided(stack: Node) -> tuple[Any, ...]:
    """The kernel arguments for a `STACK` parameter."""
    base, layout = locate(stack)
    if base.op is not None:
        evaluate([base])
    return base, layout.offset, *layout.strides


@cache
def scalar_slots(dtype: DType) -> dict[str, object]:
    """The slots of `linalg_scalar.cl`."""
    return {
        "T": C_TYPES[dtype],
        "R": C_TYPES[real_dtype(dtype)],
        "is_complex": int(dtype.kind == "c"),
        "largest_exponent": np.finfo(dtype).maxexp - 1,
    }


def local_budget(device: Device) -> int:
    """The bytes of local memory that a group may use. Even a device that emulates it has 16 KiB."""
    return max(device.traits.local_bytes - 1024, 15 << 10)


class Teams(NamedTuple):
    """How a group is divided among small matrices; see `linalg_team.cl`."""

    matrices: int
    team: int
    capacity: int

    def launch(self, file: str, name: str, stack: Node, *arguments: Any) -> None:
        """Run a team for each matrix in `stack`, which is the kernel's first argument."""
        kernel = _team_kernel(stack.device, file, name, stack.dtype, self)
        group = self.matrices * self.team
        items = ceil_divide(stack.shape[0], self.matrices) * group
        launch(kernel, (items,), (group,), *strided(stack), *arguments)


@lru_cache(1024)
def teams_for(device: Device, dtype: DType, steps: int, rows: int, columns: int) -> Teams | None:
    """Teams for tiles of `rows` by `columns` and a spare column, if those count as small."""
    traits, room = device.traits, local_budget(device) // dtype.itemsize
    if traits.kind == "cpu":
        teams = Teams(_CPU_MATRICES, 1, min(room // _CPU_MATRICES, _CPU_CAPACITY))
    else:
        height, width = (max(power_of_two_above(n), 4) for n in (rows, columns))
        team = min(width, 2 * _SMALLEST_GROUP, traits.max_group_size)
        capacity = min(height * (width + 1), room)
        group = min(_SMALLEST_GROUP, traits.max_group_size)
        teams = Teams(max(min(group // team, room // capacity), 1), team, capacity)
    fits = rows * (columns + 1) <= teams.capacity
    return teams if fits and steps <= _SMALL_STEPS[traits.kind] else None


@cache
def _team_kernel(device: Device, file: str, name: str, dtype: DType, teams: Teams) -> Kernel:
    return load_kernel(device, file, name, **scalar_slots(dtype), **teams._asdict())


class Workspace:
    """Stacks side by side in a buffer of their own, with each row padded to whole panels."""

    def __init__(self, *stacks: Node) -> None:
        self.count, self.rows, _ = stacks[0].shape
        dtype, device = stacks[0].dtype, stacks[0].device
        self.columns = sum(stack.shape[2] for stack in stacks)
        #: The columns in a panel. A work-item holds one of its rows in registers.
        self.panel = min(max(power_of_two_above(self.columns), 8), 32, 256 // dtype.itemsize)
        self.pitch = round_up(self.columns, self.panel)
        if device.traits.kind == "cpu" and self.pitch * dtype.itemsize % 1024 == 0:
            self.pitch += self.panel  # Or a column's elements would compete for a few cache sets.
        padding = constant(0, (self.count, self.rows, self.pitch - self.columns), dtype, device)
        self.node = concatenate([*stacks, padding], 2)
        evaluate([self.node])

    @property
    def arguments(self) -> tuple[Node, int, int]:
        """The kernel arguments `work`, `size` and `pitch`."""
        return self.node, self.rows, self.pitch

    def __getitem__(self, key: tuple[slice, slice]) -> Node:
        """A block of each matrix. Unlike other nodes, it shows later changes."""
        return block(self.node, *key, self.columns)

    def panel_kernel(self, file: str, name: str) -> tuple[Kernel, int]:
        """A kernel built on `linalg_panel.cl`, and the size of its group."""
        node = self.node
        return _panel_kernel(
            node.device, file, name, node.dtype, self.panel, self.rows > _SHORT_PANEL
        )

    def allocate(self, columns: int, dtype: DType | None = None) -> Node:
        """An uninitialised stack with as many rows, for a kernel to fill from this one."""
        node = self.node
        shape = (self.count, self.rows, columns)
        return allocate(shape, dtype or node.dtype, node.device, [node])


def block(base: Node, rows: slice, columns: slice, width: int | None = None) -> Node:
    """`base[:, rows, :width][..., columns]` of a stack that is not a view, and quicker to make."""
    count, height, pitch = base.shape
    top, bottom, _ = rows.indices(height)
    left, right, _ = columns.indices(pitch if width is None else width)
    shape = (count, max(bottom - top, 0), max(right - left, 0))
    return view(base, Layout(shape, (height * pitch, pitch, 1), top * pitch + left))


def halving_span(done: int, unit: int) -> int:
    """How many of the `done` rows to apply to as many following ones, after each `unit` of rows.

    This visits the updates of a recursion that halves the rows, in the same order. There is still
    one product for each unit, but most of the arithmetic lands in a few large ones.
    """
    units = ceil_divide(done, unit)
    return unit * (units & -units)


@cache
def _panel_kernel(
    device: Device, file: str, name: str, dtype: DType, panel: int, is_tall: bool
) -> tuple[Kernel, int]:
    traits, component = device.traits, real_dtype(dtype)
    is_nvidia = traits.compute_capability is not None
    if traits.kind == "cpu":
        group, vector_bytes = 1, min(max(traits.vector_bytes, 16), 64)
    else:
        wanted = _SMALLEST_GROUP if not is_tall else 512 if is_nvidia else 256
        group, vector_bytes = min(wanted, 1 << traits.max_group_size.bit_length() - 1), 16
    lanes = min(vector_bytes // dtype.itemsize, panel)
    lane_numbers = [
        lane for lane in range(lanes) for _ in range(dtype.itemsize // component.itemsize)
    ]
    while True:
        kernel = load_kernel(
            device,
            file,
            name,
            **scalar_slots(dtype),
            group=group,
            panel=panel,
            lanes=lanes,
            resident=_resident_rows(device, panel * dtype.itemsize, group, is_tall),
            Vector=f"{C_TYPES[component]}{len(lane_numbers)}",
            lane_numbers=", ".join(map(str, lane_numbers)),
        )
        # NVIDIA's compiler fits a kernel to its required group size, and then under-reports it.
        if is_nvidia or group <= kernel.max_group_size:
            return kernel, group
        group //= 2


def _resident_rows(device: Device, row_bytes: int, group: int, is_tall: bool) -> int:
    """How many of a panel's rows to keep in local memory."""
    traits = device.traits
    if traits.kind == "cpu":
        return 0
    room = static_local_bytes(device)
    room -= 20 * group + 48 * row_bytes  # An upper bound on the kernels' other arrays.
    rows = max(room // row_bytes // 32 * 32, 0)
    return rows if is_tall else min(rows, _SHORT_PANEL // 2)
