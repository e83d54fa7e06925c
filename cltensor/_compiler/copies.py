"""Lowers the small, stored pieces of a concatenation onto `concatenate.cl`, many to a launch."""

from struct import Struct
from typing import NamedTuple

from cltensor._compiler.plan import Draft, Launch
from cltensor._compiler.terms import Storage
from cltensor._core.dtypes import C_STORAGE_TYPES
from cltensor._core.layout import Layout
from cltensor._core.shapes import round_up
from cltensor._runtime.programs import fill_source

#: From this many elements, a piece has a faster kernel to itself.
LARGEST_PIECE = 1 << 15
_PIECES = 16  # Their arguments fit in 1 KiB, the least that a device may offer.
_GROUP = 64


class Piece(NamedTuple):
    storage: Storage
    #: As rows by columns.
    layout: Layout
    #: Where its first element goes.
    target: int


class Copies(NamedTuple):
    result: Storage
    row_stride: int
    pieces: list[Piece]


def lower_copies(draft: Draft, copies: Copies) -> None:
    name = C_STORAGE_TYPES[copies.result.dtype]
    source = fill_source(
        "concatenate.cl",
        pieces=_PIECES,
        T=name,
        parameters=", ".join(f"global const {name} *source{n}" for n in range(_PIECES)),
        sources=", ".join(f"source{n}" for n in range(_PIECES)),
    )
    group = min(_GROUP, draft.traits.max_group_size)
    for first in range(0, len(copies.pieces), _PIECES):
        pieces = copies.pieces[first : first + _PIECES]
        items = (round_up(max(piece.layout.size for piece in pieces), group), len(pieces))
        pieces += pieces[:1] * (_PIECES - len(pieces))
        fields = [draft.constant(pieces[0].layout.shape[0]), draft.constant(copies.row_stride)]
        for storage, layout, target in pieces:
            fields.append(draft.start(storage))
            fields += map(draft.constant, (*layout.strides, layout.shape[1], target))
        slots = [copies.result.slot, *(piece.storage.slot for piece in pieces)]
        structure = Struct(f"{len(fields)}q")
        draft.launches.append(
            Launch("concatenate", source, items, (group, 1), slots, structure, fields)
        )
