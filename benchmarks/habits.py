"""The calls that `functions` times for NumPy's functions beyond the standard, in its notation."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

PLAIN = {
    "f": "array cbrt copy deg2rad exp2 fabs gradient histogram_bin_edges isneginf isposinf "
    "linalg.norm median modf nan_to_num rad2deg rint sinc",
    "u": "trapezoid",
    "ff": "append fmax fmin heaviside isclose",
    "uu": "vdot",
    "gu": "fmod",
    "ii": "divmod gcd intersect1d lcm setdiff1d union1d",
    "i": "histogram unique",
    "b": "argwhere flatnonzero",
    "bf": "extract",
    "c": "angle iscomplex isreal",
}
OVER_AXES = {
    "u": "average cumsum median nanargmax nanargmin nancumsum nanmax nanmean nanmedian nanmin "
    "nanstd nansum nanvar ptp",
    "n": "cumprod nancumprod nanprod",
}
_VIEWS = (
    "atleast_1d atleast_2d atleast_3d diagonal fliplr flipud iscomplexobj isrealobj ndim ravel "
    "rot90 shape size transpose"
)
FREE: dict[str, Callable[[Any, Any], Any]] = {
    "array_split": lambda xp, x: xp.array_split(x, 3),
    "hsplit": lambda xp, x: xp.hsplit(x, 2),
    "ix_": lambda xp, x: xp.ix_(xp.arange(2), xp.arange(3)),
    "may_share_memory": lambda xp, x: xp.may_share_memory(x, x),
    "split": lambda xp, x: xp.split(x, 2),
    "swapaxes": lambda xp, x: xp.swapaxes(x, 0, 1),
    "vsplit": lambda xp, x: xp.vsplit(x, 2),
} | {name: lambda xp, x, name=name: getattr(xp, name)(x) for name in _VIEWS.split()}


def _written(write: Callable[..., None], x: Any, *arguments: Any) -> Any:
    result = x + 1
    write(result, *arguments)
    return result


def _special(xp: Any) -> Any:
    """The module that has the error function."""
    if xp.__name__ == "cltensor":
        return xp
    return import_module("cupyx.scipy.special" if "cupy" in xp.__name__ else "scipy.special")


def _windows(xp: Any, x: Any) -> Any:
    return xp.lib.stride_tricks.sliding_window_view(x, 5, 1).max(-1)


OTHERS: list[tuple[str, str, Callable[..., Any]]] = [
    ("add.at", "fk", lambda xp, x, k: _written(xp.add.at, x, k[:, 0], x)),
    ("allclose", "f", lambda xp, x: xp.asarray(xp.allclose(x, x))),
    ("argpartition", "f", lambda xp, x: xp.argpartition(x, 5)[:, 5]),
    ("array_equal", "f", lambda xp, x: xp.asarray(xp.array_equal(x, x))),
    ("ascontiguousarray", "f", lambda xp, x: xp.ascontiguousarray(x[::-1])),
    ("asfortranarray", "f", lambda xp, x: xp.asfortranarray(x[::-1])),
    ("bincount", "i", lambda xp, x: xp.bincount(x.ravel())),
    ("bincount weighted", "iu", lambda xp, x, w: xp.bincount(x.ravel(), w.ravel())),
    ("choose", "sf", lambda xp, n, x: xp.choose(n, xp.stack([x, -x, x + 1, x + 2]))),
    ("column_stack", "ff", lambda xp, x, y: xp.column_stack([x, y])),
    ("compress", "bf", lambda xp, mask, x: xp.compress(mask[0], x, 0)),
    ("convolve", "f", lambda xp, x: xp.convolve(x.ravel(), x[0, :31], "same")),
    ("copyto", "ffb", lambda xp, x, y, mask: _written(xp.copyto, x, y, "same_kind", mask)),
    ("corrcoef", "f", lambda xp, x: xp.corrcoef(x[:256])),
    ("correlate", "f", lambda xp, x: xp.correlate(x.ravel(), x[0, :31])),
    ("cov", "f", lambda xp, x: xp.cov(x[:256])),
    ("cross", "ff", lambda xp, x, y: xp.cross(x.reshape(-1, 4)[:, :3], y.reshape(-1, 4)[:, :3])),
    ("delete", "fk", lambda xp, x, k: xp.delete(x, k[0, :8], 1)),
    ("diag", "f", lambda xp, x: xp.diag(x[0])),
    ("diag_indices", "f", lambda xp, x: xp.diag_indices(x.size)),
    ("digitize", "ff", lambda xp, x, y: xp.digitize(x, xp.sort(y[0]))),
    ("dot", "ff", lambda xp, x, y: xp.dot(x, y[:, :256])),
    ("dstack", "ff", lambda xp, x, y: xp.dstack([x, y])),
    ("einsum product", "ff", lambda xp, x, y: xp.einsum("ij,kj", x, y[:256], optimize=True)),
    ("einsum rows", "ff", lambda xp, x, y: xp.einsum("ij,ij->i", x, y)),
    ("erf", "f", lambda xp, x: _special(xp).erf(x)),
    ("erfc", "f", lambda xp, x: _special(xp).erfc(x)),
    ("fill_diagonal", "f", lambda xp, x: _written(xp.fill_diagonal, x, 0)),
    ("fromfunction", "f", lambda xp, x: xp.fromfunction(xp.add, x.shape)),
    ("histogram2d", "ii", lambda xp, x, y: xp.histogram2d(x.ravel(), y.ravel())),
    ("hstack", "ff", lambda xp, x, y: xp.hstack([x, y])),
    ("identity", "f", lambda xp, x: xp.identity(len(x)) + 1),
    ("indices", "f", lambda xp, x: xp.indices(x.shape)),
    ("inner", "ff", lambda xp, x, y: xp.inner(x, y[:256])),
    ("interp", "uu", lambda xp, x, y: xp.interp(x, xp.linspace(0, 1, len(y)), y[0])),
    ("kron", "ff", lambda xp, x, y: xp.kron(x[::4, ::4], y[:4, :4])),
    ("lexsort", "is", lambda xp, x, y: xp.lexsort(xp.stack([x.ravel(), y.ravel()]))),
    ("logspace", "f", lambda xp, x: xp.logspace(0, 1, x.size)),
    ("nanpercentile", "u", lambda xp, x: xp.nanpercentile(x, 30, 1)),
    ("nanquantile", "u", lambda xp, x: xp.nanquantile(x, 0.3, 1)),
    ("outer", "f", lambda xp, x: xp.outer(x[0], x[1])),
    ("pad", "f", lambda xp, x: xp.pad(x, 2)),
    ("pad reflect", "f", lambda xp, x: xp.pad(x, 2, "reflect")),
    ("partition", "f", lambda xp, x: xp.partition(x, 5)[:, 5]),
    ("percentile", "u", lambda xp, x: xp.percentile(x, 30, 1)),
    ("polyval", "uu", lambda xp, x, y: xp.polyval(y[0, :6], x)),
    ("put", "fk", lambda xp, x, k: _written(xp.put, x, k[0], 2)),
    ("put_along_axis", "fk", lambda xp, x, k: _written(xp.put_along_axis, x, k[:, :1], 2, 1)),
    ("quantile", "u", lambda xp, x: xp.quantile(x, 0.3)),
    ("ravel_multi_index", "kk", lambda xp, j, k: xp.ravel_multi_index((j, k), (40, 40))),
    ("select", "bff", lambda xp, mask, x, y: xp.select([mask, x > 0], [x, y])),
    ("sliding_window_view", "f", _windows),
    ("trace", "u", lambda xp, x: xp.trace(x.reshape(-1, 2, 2), 0, 1, 2)),
    ("tri", "f", lambda xp, x: xp.tri(len(x))),
    ("tril_indices", "f", lambda xp, x: xp.tril_indices(len(x))),
    ("triu_indices", "f", lambda xp, x: xp.triu_indices(len(x))),
    ("unravel_index", "i", lambda xp, x: xp.unravel_index(x, (40, 25))),
    ("vstack", "ff", lambda xp, x, y: xp.vstack([x, y])),
]
