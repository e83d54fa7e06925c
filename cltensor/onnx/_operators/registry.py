"""How an operator is declared: a function whose signature says what it takes, and where.

The positional parameters are the node's inputs, and their annotations say where those must be.
Attributes come by name, with the defaults of the model's opset, so one parameter serves for what
began as an attribute and became an input. A `Literal` lists the values that are supported.

A function may also ask for `outputs`, the number that the node has, and for `xp`. One that takes
`xp` can run on the host too, which is how shapes are computed: `xp` is then NumPy, not cltensor.
"""

import inspect
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args, get_origin

from cltensor._core.dtypes import DType

Function = TypeVar("Function", bound=Callable[..., Any])


class Role(Enum):
    """What a lowering is given for an input."""

    TENSOR = auto()
    #: An array of `xp`.
    EITHER = auto()
    #: The same, except that a host array stays one on the device too.
    UNMOVED = auto()
    #: Any array, since only its shape and dtype are read.
    DESCRIBED = auto()
    #: On the host: a NumPy array, a flat list of its elements, or its only element.
    ARRAY = auto()
    LIST = auto()
    NUMBER = auto()

    @property
    def is_read_on_host(self) -> bool:
        return self in (Role.ARRAY, Role.LIST, Role.NUMBER)


Value: TypeAlias = Annotated[Any, Role.EITHER]
Unmoved: TypeAlias = Annotated[Any, Role.UNMOVED]
Described: TypeAlias = Annotated[Any, Role.DESCRIBED]
HostArray: TypeAlias = Annotated[Any, Role.ARRAY]
Integers: TypeAlias = Annotated[list[int], Role.LIST]
Reals: TypeAlias = Annotated[list[float], Role.LIST]
Integer: TypeAlias = Annotated[int, Role.NUMBER]
Real: TypeAlias = Annotated[float, Role.NUMBER]
#: An attribute that holds ONNX's number for a dtype.
DTypeCode: TypeAlias = Annotated[DType, "dtype"]
Namespace: TypeAlias = Any


class Lowering:
    def __init__(
        self, name: str, function: Callable[..., Any], is_pure: bool = True, expands: bool = False
    ) -> None:
        self.name, self.function = name, function
        #: Whether the same inputs always give the same outputs.
        self.is_pure = is_pure
        #: Whether small inputs can give a large output, which belongs on the device.
        self.expands = expands
        self.parameters = inspect.signature(function).parameters
        self.runs_on_host = "xp" in self.parameters
        self.choices: dict[str, tuple[Any, ...]] = {}
        self.dtype_parameters: set[str] = set()
        self._roles: list[Role] = []
        for parameter in self.parameters.values():
            marks = list(_marks(parameter.annotation))
            if parameter.kind is not parameter.KEYWORD_ONLY:
                self._roles.append(next((m for m in marks if isinstance(m, Role)), Role.TENSOR))
            if "dtype" in marks:
                self.dtype_parameters.add(parameter.name)
            if get_origin(parameter.annotation) is Literal:
                self.choices[parameter.name] = get_args(parameter.annotation)

    def role(self, position: int) -> Role:
        return self._roles[min(position, len(self._roles) - 1)]


#: By operator, and then by the first opset that each applies to.
LOWERINGS: dict[str, dict[int, Lowering]] = {}


def lowers(
    *names: str, since: int = 1, is_pure: bool = True, expands: bool = False
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for name in names:
            LOWERINGS.setdefault(name, {})[since] = Lowering(name, function, is_pure, expands)
        return function

    return register


def _marks(annotation: Any) -> Iterator[Any]:
    """The metadata of an `Annotated` type, which may be optional."""
    for member in (annotation, *get_args(annotation)):
        yield from getattr(member, "__metadata__", ())
