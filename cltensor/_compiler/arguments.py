"""The arguments of one generated kernel: its buffers, and a structure of run-time numbers."""

from struct import Struct, calcsize

from cltensor._compiler.plan import Draft, Launch
from cltensor._compiler.terms import Number, Storage
from cltensor._core.dtypes import C_STORAGE_TYPES
from cltensor._core.shapes import round_up
from cltensor._runtime.programs import fill_source


class Arguments:
    """Hands out C expressions for arguments, and collects what the launch must pass for them."""

    def __init__(self, draft: Draft, is_wide: bool) -> None:
        self.draft = draft
        #: Source that goes before the kernel, each piece once.
        self.headers: dict[str, None] = {}
        self._index = ("long", "q") if is_wide else ("int", "i")
        self._buffers: dict[Storage, str] = {}
        self._written: set[Storage] = set()
        self._fields: dict[str, tuple[str, str, int]] = {}  # name: C type, format, number's index
        self._scalars: dict[int, str] = {}
        self._starts: list[str] = []

    def buffer(self, storage: Storage, is_written: bool = False) -> str:
        """A pointer to element zero of `storage`."""
        if storage not in self._buffers:
            name = self._buffers[storage] = f"buffer{len(self._buffers)}"
            # A start of zero is passed too, so that views and whole arrays share their kernels.
            start = self.draft.start(storage)
            self._starts.append(f"{name} += {self._field('start', 'long', 'q', start)};")
        if is_written:
            self._written.add(storage)
        return self._buffers[storage]

    def integer(self, value: int, name: str) -> str:
        """An `index_t` that holds `value`, which does not become part of the source."""
        return self._field(name, *self._index, self.draft.constant(value))

    def scalar(self, number: Number) -> str:
        """A Python scalar, in the form that its dtype has in memory."""
        if number.index not in self._scalars:
            form = (C_STORAGE_TYPES[number.dtype], _format(number))
            self._scalars[number.index] = self._field("scalar", *form, number.index)
        return self._scalars[number.index]

    def launch(
        self, name: str, items: tuple[int, ...], group: tuple[int, ...], **slots: object
    ) -> None:
        """Add a launch of the kernel `name`, from the file of that name with `slots` filled.

        The file's own `$parameters` and `$enter`, which opens the body, are filled here.
        """
        fields = sorted(self._fields.items(), key=lambda item: -calcsize(item[1][1]))
        codes = "".join(code for _, (_, code, _) in fields)
        members = [f"{c_type} {field};" for field, (c_type, _, _) in fields]
        if padding := -calcsize(codes) % 8:  # Mesa leaves implied padding out of the size.
            members.append(f"uchar padding[{padding}];")
        parameters = [
            f"global {'' if storage in self._written else 'const '}"
            f"{C_STORAGE_TYPES[storage.dtype]} *restrict {pointer}"
            for storage, pointer in self._buffers.items()
        ]
        preamble = fill_source(
            "generated.cl",
            index=self._index[0],
            fields=" ".join(members),
            headers="\n".join(self.headers),
        )
        body = fill_source(
            f"{name}.cl",
            parameters=", ".join([*parameters, "const Numbers numbers"]),
            enter=" ".join(self._starts),
            **slots,
        )
        self.draft.launches.append(
            Launch(
                name,
                preamble + body,
                tuple(map(round_up, items, group)),
                group,
                [storage.slot for storage in self._buffers],
                Struct(f"{codes}{padding}x"),
                [index for _, (_, _, index) in fields],
            )
        )

    def _field(self, stem: str, c_type: str, code: str, index: int) -> str:
        name = f"{stem}{len(self._fields)}"
        self._fields[name] = (c_type, code, index)
        return f"numbers.{name}"


def _format(number: Number) -> str:
    """The `struct` code of the number's dtype. NumPy's is the same but for C's fickle `long`."""
    dtype = number.dtype
    if dtype.itemsize == 8 and dtype.kind in "iu":
        return "q" if dtype.kind == "i" else "Q"
    return dtype.char
