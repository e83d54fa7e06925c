"""Reads what is needed from users' OpenCL C: parameters, declared names, and lines with errors."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cltensor._core import dtypes
from cltensor._core.dtypes import C_TYPES, DType

#: The type name that stands for the dtype which a call's arguments promote to.
GENERIC = "T"

_DTYPES = {name: dtype for dtype, name in C_TYPES.items() if dtype.kind != "b"} | {
    "bool": dtypes.bool_,
    "half": dtypes.float16,
}
_SPACES = ("global", "constant", "local")
_QUALIFIERS = (*_SPACES, "private", "const", "restrict", "volatile")

_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|(//[^\n]*|/\*.*?\*/)', re.S)
_ATTRIBUTE = r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)\s*"
_KERNEL = re.compile(
    rf"\b(?:__)?kernel\s+(?:{_ATTRIBUTE})*void\s+(?:{_ATTRIBUTE})*(\w+)\s*\(([^()]*)\)"
)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.M)
_NAME = r"(?<![\w.])(?<!->)[A-Za-z_]\w*"  # Neither a member nor the tail of a number.


class Parameter(NamedTuple):
    name: str
    #: The type of the value or, for a pointer, of what it points to.
    c_type: str
    #: The address space of a pointer, and "" for a value.
    space: str = ""
    is_const: bool = False

    @property
    def dtype(self) -> DType | None:
        """`None` for the generic type. A vector's is that of its components, unless complex."""
        return _DTYPES.get(self.c_type, _DTYPES.get(self._component))

    @property
    def width(self) -> int:
        """How many values of `dtype` the type holds."""
        if self.c_type == GENERIC or self.c_type in _DTYPES:
            return 1
        return int(self.c_type.removeprefix(self._component))

    @property
    def is_output(self) -> bool:
        return self.space == "global" and not self.is_const

    def can_point_to(self, dtype: DType) -> bool:
        """Whether the declared type is a way to see elements of `dtype`."""
        component = dtypes.uint8 if dtype.kind == "b" else dtypes.real_dtype(dtype)
        return dtype == self.dtype or component == _DTYPES.get(self._component)

    @property
    def _component(self) -> str:
        return re.sub(r"(2|4|8|16)$", "", self.c_type)


def without_comments(source: str) -> str:
    """`source` with the same lines, and a space for each comment."""
    return _COMMENT.sub(lambda m: " " + "\n" * m[1].count("\n") if m[1] else m[0], source)


def parse_parameters(text: str) -> tuple[Parameter, ...]:
    """The parameters in a C list such as "global const float *x, long n". A bare name is a `T`."""
    parameters = tuple(map(_parse_parameter, text.split(",")))
    if len({parameter.name for parameter in parameters}) < len(parameters):
        raise ValueError(f"the parameters {text!r} use a name twice")
    return parameters


def find_kernels(source: str) -> dict[str, str]:
    """The parameter list of each kernel in `source`, which has no comments."""
    return dict(_KERNEL.findall(source))


def macro_names(source: str) -> set[str]:
    return set(re.findall(r"#\s*define\s+(\w+)", source))


def declared_names(source: str) -> set[str]:
    """The macros, functions, types and constants that `source`, which has no comments, declares."""
    names = macro_names(source)
    source = re.sub(_ATTRIBUTE, "", _DIRECTIVE.sub("", source))
    for members in re.findall(r"\benum\b[^{};()]*\{([^}]*)\}", source):
        names.update(re.findall(r"(?:^|,)\s*(\w+)", members))
    count = 1
    while count:  # Innermost first, leave a mark for whatever is in brackets.
        source, count = re.subn(r"\([^(){}]*\)|\{[^(){}]*\}|\[[^][(){}]*\]", "@", source)
    source = re.sub(r"=[^,;]*", "", source)
    return (names | set(re.findall(rf"({_NAME})\s*[@,;]", source))) - {"struct", "union", "enum"}


def with_suffix(source: str, names: set[str], suffix: str) -> str:
    """`source` with `suffix` added to each use of `names`."""
    return re.sub(_NAME, lambda m: m[0] + suffix if m[0] in names else m[0], source)


def numbered(label: str, text: str) -> str:
    """`text`, such that a compiler reports its lines as those of a file named `label`."""
    # What follows counts as the last line, since an unfinished expression is noticed only there.
    last = text.rstrip().count("\n") + 1
    return f'\n#line 1 "{label}"\n{text}\n#line {last}\n'


def explain_errors(log: str, source: str, texts: dict[str, str]) -> str:
    """The errors in the build log of `source`, each with its line from the `numbered` texts there.

    If no error is in one of them, it is the whole log.
    """
    found: dict[str, None] = {}
    for label, number, message in [*_placed_errors(log, source), *_link_errors(log, texts)]:
        lines = texts.get(label, "").split("\n")
        if label in texts and number <= len(lines):
            quoted = lines[number - 1].strip()
            found[f"line {number} of its {label}: {message}\n    {quoted}"] = None
    return "\n".join(found) or log


def _placed_errors(log: str, source: str) -> Iterator[tuple[str, int, str]]:
    """The file, line and message of each error that the log gives a place."""
    places = _places(source)
    labels = {label for label, _ in places.values()}
    # PoCL puts the severity before the place, and other drivers after it.
    pattern = r"([^\s:]+):(\d+):\d+(?: <[^>]*>)?: (?:(?:fatal )?error: )?(?!note: )(.*)"
    for label, number, message in re.findall(pattern, log):
        if label in labels or label.endswith(".h"):
            yield label, int(number), message
        elif int(number) in places:  # NVIDIA's driver ignores `#line`, and counts from the top.
            yield *places[int(number)], message


def _link_errors(log: str, texts: dict[str, str]) -> Iterator[tuple[str, int, str]]:
    """The same for unknown functions, which NVIDIA's driver finds only when it links."""
    for name in re.findall(r"Unresolved extern function '(\w+)'", log):
        for label, text in texts.items():
            for number, line in enumerate(without_comments(text).split("\n"), 1):
                if re.search(rf"\b{name}\b", line):
                    yield label, number, f"the function '{name}' is not defined"


def _places(source: str) -> dict[int, tuple[str, int]]:
    """For each line of `source`, the file and the number that its `#line` directives give it."""
    places, label, shift = {}, "", 0
    for number, line in enumerate(source.split("\n"), 1):
        places[number] = label, number + shift
        if directive := re.fullmatch(r'#line (\d+)(?: "(\w+)")?', line):
            label, shift = directive[2] or label, int(directive[1]) - number - 1
    return places


def _parse_parameter(text: str) -> Parameter:
    *words, name = re.findall(r"\w+|\S", text) or [""]
    words = [word.strip("_") for word in words]
    is_const = "const" in (words[: words.index("*")] if "*" in words else words)
    space = next((word for word in words if word in _SPACES), "")
    c_type = " ".join(word for word in words if word not in (*_QUALIFIERS, "*")) or GENERIC
    c_type = re.sub(r"^unsigned(?: |$)", "u", c_type.removeprefix("signed "))
    parameter = Parameter(name, "uint" if c_type == "u" else c_type, space, is_const)
    is_known = parameter.c_type == GENERIC or parameter.dtype is not None
    if not (is_known and name.isidentifier() and words.count("*") == bool(space)):
        raise ValueError(
            f"cannot read the parameter {text.strip()!r}: write a value such as 'long count' or a "
            "pointer such as 'global const float *x', with T or a built-in type, not a typedef"
        )
    return parameter
