"""xarray's own tests check only the type of a result. These check values, and that none moves."""

import numpy as np
import pytest
import xarray as xr
from support import assert_close, small_integers

import cltensor as ct

VALUES = small_integers((8, 3), np.float32)
VALUES[2, 1] = np.nan
COORDINATES = {"time": range(8), "site": list("abc"), "season": ("time", [0, 1, 1, 2, 0, 2, 2, 1])}

OPERATIONS = {
    "arithmetic": lambda a: 2 * a - a.isel(time=0) ** 2,
    "aligned": lambda a: a.isel(time=slice(2, None)) + a.T,
    "ufunc": lambda a: np.maximum(np.abs(a), 1),
    "where": lambda a: a.where(a > 0, -1),
    "fillna": lambda a: a.fillna(7),
    "sum": lambda a: a.sum("time"),
    "sum_with_nan": lambda a: a.sum("time", skipna=False),
    "mean": lambda a: a.mean(),
    "std": lambda a: a.std("time", ddof=1),
    "max": lambda a: a.max("site"),
    "median": lambda a: a.median("time"),
    "count": lambda a: a.count("time"),
    "cumsum": lambda a: a.cumsum("time"),
    "isel": lambda a: a.isel(time=slice(None, None, -2), site=1),
    "isel_outer": lambda a: a.isel(time=[5, 0, 5], site=[2, 1]),
    "sel": lambda a: a.sel(site=["c", "a"]),
    "reindex": lambda a: a.reindex(time=[1, 20, 0]),
    "groupby": lambda a: a.groupby("season").mean(),
    "groupby_anomaly": lambda a: a.groupby("season") - a.groupby("season").max(),
    "groupby_map": lambda a: a.groupby("season").map(lambda group: group - group.min()),
    "rolling": lambda a: a.rolling(time=3, min_periods=1).mean(),
    "coarsen": lambda a: a.coarsen(time=2).sum(),
    "shift": lambda a: a.shift(time=1),
    "dot": lambda a: a.dot(a, dim="time"),
    "concat": lambda a: xr.concat([a, -a], "copy"),
    "dataset": lambda a: xr.Dataset({"u": a, "v": a * 2}).mean("time").to_dataarray(),
}


def labelled(data):
    return xr.DataArray(data, COORDINATES, ("time", "site"))


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_gives_numpys_result_on_the_device(name):
    x = labelled(ct.asarray(VALUES))
    with ct.forbid_transfers():
        result = OPERATIONS[name](x)
    expected = OPERATIONS[name](labelled(VALUES))
    assert result.dims == expected.dims
    xr.testing.assert_identical(result.coords, expected.coords)
    # Sums of these values are exact, and each side rounds at most eight terms of size 3 otherwise.
    assert_close(result.data, expected.data, 2 * 8 * 3 * np.finfo(np.float32).eps)


def test_assignment_writes_to_the_tensor():
    x, expected = labelled(ct.asarray(VALUES)), labelled(VALUES.copy())
    data = x.data
    for a in (x, expected):
        a.loc[{"site": "b"}] = 5
        a[{"time": [1, 4]}] = 0
        a += 1
    assert_close(data, expected.data, 0)


def test_results_print_and_come_back_to_the_host():
    x = labelled(ct.asarray(VALUES))
    assert "Tensor(" in repr(x)
    assert "float32" in repr(x.to_dataset(name="u"))
    assert isinstance(x.as_numpy().data, np.ndarray)
    xr.testing.assert_identical(x.as_numpy(), labelled(VALUES))
