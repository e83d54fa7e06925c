"""The portable core's tile sizes: shipped tables, and what `cltensor tune` saved for a device."""

import json
import os
import tempfile
import warnings
from functools import cache
from pathlib import Path

import platformdirs

from cltensor._compiler.graph import Tile
from cltensor._core.dtypes import DType
from cltensor._runtime.device import Device, Traits
from cltensor._runtime.programs import read_source

FORMAT_VERSION = 1
#: The kinds of product that get a tile each.
SHAPE_CLASSES = ("large", "medium", "small", "few_rows", "few_columns")
_ALWAYS_FITS = Tile(16, 16, 0, 4, 4)

Table = dict[str, Tile]


def tile_for(device: Device, shape_class: str, dtype: DType) -> Tile:
    """The most specific tile that fits `device` when it sums in `dtype`."""
    for table in _tables(device):
        classes = (shape_class, "medium") if shape_class == "large" else (shape_class,)
        for tile in (table[name] for name in classes if name in table):
            if fits(tile, device.traits, dtype):
                return tile
    return _ALWAYS_FITS


def fits(tile: Tile, traits: Traits, dtype: DType) -> bool:
    staged_bytes = 2 * tile.depth * (tile.rows + tile.columns + 8) * dtype.itemsize
    sum_bytes = tile.item_rows * tile.item_columns * dtype.itemsize
    return (
        tile.items <= traits.max_group_size
        and staged_bytes <= traits.local_bytes
        and sum_bytes <= 512
    )


def saved_path() -> Path:
    folder = os.environ.get("CLTENSOR_CONFIG_DIR") or platformdirs.user_config_dir("cltensor")
    return Path(folder) / "tiles.json"


def save(device: Device, table: Table) -> Path:
    """Record `table` for `device`, keeping other devices' tiles, and never half a file."""
    path = saved_path()
    content = {"version": FORMAT_VERSION, "devices": read_saved(path) | {device.name: table}}
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        json.dump(content, file)
    os.replace(file.name, path)
    _tables.cache_clear()
    return path


@cache
def _tables(device: Device) -> list[Table]:
    """By device, architecture, vendor and kind of device."""
    traits = device.traits
    try:
        saved = read_saved(saved_path())
    except ValueError as error:
        warnings.warn(f"{error}; using the default tiles", stacklevel=2)
        saved = {}
    shipped = _parse(json.loads(read_source("matmul_tiles.json")))
    architecture = "NVIDIA {}.{}".format(*traits.compute_capability or (0, 0))
    names = (device.name, architecture, traits.vendor, "gpu", "gpu without local memory")
    return [saved.get(device.name, {}), *(shipped[name] for name in names if name in shipped)]


def read_saved(path: Path) -> dict[str, Table]:
    try:
        content = json.loads(path.read_bytes())
        if content["version"] != FORMAT_VERSION:
            raise ValueError(f"it has format {content['version']}, not {FORMAT_VERSION}")
        return _parse(content["devices"])
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"cannot read the tuning file {path}: {error}") from error


def _parse(tables: dict[str, dict[str, list[int]]]) -> dict[str, Table]:
    return {
        name: {shape_class: _check(Tile(*sizes)) for shape_class, sizes in table.items()}
        for name, table in tables.items()
    }


def _check(tile: Tile) -> Tile:
    """`tile`, whose numbers are about to become kernel source."""
    is_valid = all(type(size) is int and size in (0, 4, 8, 16, 32, 64, 128, 256) for size in tile)
    if not (is_valid and 0 < tile.item_rows <= tile.rows and 0 < tile.item_columns <= tile.columns):
        raise ValueError(f"{list(tile)} is not a tile")
    return tile
