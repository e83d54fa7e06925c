"""`cltensor tune`: times tiles for the portable matmul core, and saves the fastest."""

import gc
import sys
from itertools import product
from math import inf, prod
from statistics import geometric_mean

import numpy as np

import cltensor as ct
from cltensor._compiler.graph import Matmul, Tile
from cltensor._compiler.matmul import selection, tiles
from cltensor._compiler.matmul.selection import Sizes
from cltensor._compiler.schedule import record_nodes
from cltensor._runtime.selection import resolve_device
from cltensor._tensor import read, wrap

#: For each shape class, the rows and columns of the tiles to try, and a work-item's share of them.
_SEARCH = {
    "large": ([(128, 128), (128, 64), (64, 64), (32, 64)], [(4, 8), (8, 4), (8, 8), (16, 8)]),
    "medium": ([(64, 64), (32, 64), (32, 32)], [(4, 4), (4, 8), (8, 4)]),
    "small": ([(32, 32), (16, 32), (16, 16)], [(4, 4), (8, 4)]),
    "few_rows": ([(16, 128), (16, 64), (8, 128), (8, 64)], [(4, 4), (8, 4)]),
    "few_columns": ([(128, 16), (64, 16), (128, 8), (64, 8)], [(4, 4), (4, 8)]),
}
_DEPTHS = (0, 8, 16, 32)
_GROUP_SIZES = range(16, 257)
#: The sides of the large product, which grows until it takes `_LONG_ENOUGH` seconds.
_SIDES = (512, 1024, 2048, 4096)
_LONG_ENOUGH = 0.005
_REPEATS = 5
#: A tile must win by this factor to replace another, so that noise changes nothing.
_MARGIN = 1.02


class Trial:
    """One float32 product of whole numbers, which has one right answer, to time methods on."""

    def __init__(self, device: ct.Device, sizes: Sizes) -> None:
        self.device, self.sizes = device, sizes
        batches, rows, columns, depth = sizes
        random = np.random.default_rng(0)
        a, b = (
            random.integers(-3, 4, (batches, *shape), np.int8).astype(np.float32)
            for shape in ((rows, depth), (depth, columns))
        )
        self._a, self._b, self._answer = (ct.asarray(x, device=device) for x in (a, b, a @ b))

    def seconds(self, method: Matmul, to_beat: float = inf) -> float:
        """The shortest time of `method`: infinite if it cannot run here, or is wrong."""
        try:
            # Otherwise the result's buffer might hold the right answer from the method before.
            ct.evaluate(self._answer + 1)
            if not ct.all(self._multiply(method) == self._answer):
                return inf
            best = inf
            for _ in range(_REPEATS):
                with ct.profile(time=self.device) as profile:
                    self._multiply(method)
                    best = min(best, sum(profile.seconds().values()))
                if best > 2 * to_beat:
                    break
            return best
        except (ct.DeviceError, MemoryError):
            pass
        gc.collect()  # The traceback holds the failed product, which would otherwise be retried.
        return inf

    def rate(self) -> float:
        """GFLOP/s with the tile and split that the portable core now chooses."""
        method = selection.method_on("portable", self.device, self.sizes, ct.float32, ct.float32)
        return 2 * prod(self.sizes) / self.seconds(method) / 1e9

    def _multiply(self, method: Matmul) -> ct.Tensor:
        operands = (read(self._a), read(self._b))
        result = wrap(record_nodes(method, operands, self._answer.shape, ct.float32))
        ct.evaluate(result)
        return result


def run(choice: str | None) -> None:
    """Tune the chosen device, and print its rates before and after."""
    device = resolve_device(choice)
    # A file that cannot be updated is better found now than after minutes of work.
    previous = tiles.read_saved(tiles.saved_path()).get(device.name, {})
    tiles.saved_path().parent.mkdir(parents=True, exist_ok=True)
    print(f"Tuning the portable matmul core for float32 on {device.name}", flush=True)
    if device.traits.kind == "cpu":
        print("A CPU has a core of its own, and uses these tiles only if CLTENSOR_MATMUL=portable.")

    trials = {name: Trial(device, sizes) for name, sizes in _representative_sizes(device).items()}
    table = {name: _fastest_tile(name, trial) for name, trial in trials.items()}
    before = [trial.rate() for trial in trials.values()]
    path = tiles.save(device, table)
    after = [trial.rate() for trial in trials.values()]

    print(f"\n{'GFLOP/s':<13}{'batch x M x N x K':<25}{'before':>9}{'after':>9}")
    for (name, trial), old, new in zip(trials.items(), before, after, strict=True):
        print(f"{name:<13}{' x '.join(map(str, trial.sizes)):<25}{old:>9.1f}{new:>9.1f}")
    # A product may get any class's tile, so tiles that each win alone can still lose together.
    if not all(after) or (all(before) and geometric_mean(after) < geometric_mean(before)):
        tiles.save(device, previous)
        print("\nThat is no gain, so the tiles in use are kept.")
    else:
        print(f"\nSaved in {path}")


def candidates(shape_class: str, device: ct.Device) -> list[Tile]:
    """The tiles worth trying, starting with the one in use."""
    found = [tiles.tile_for(device, shape_class, ct.float32)]
    extents, shares = _SEARCH[shape_class]
    for extent, depth, share in product(extents, _DEPTHS, shares):
        tile = Tile(*extent, depth, *share)
        if tile.items in _GROUP_SIZES and tiles.fits(tile, device.traits, ct.float32):
            found.append(tile)
    return list(dict.fromkeys(found))


def _representative_sizes(device: ct.Device) -> dict[str, Sizes]:
    """A product for each shape class, as large as the device multiplies in a moment."""
    method = Matmul("portable", tiles.tile_for(device, "large", ct.float32))
    side = next(
        side
        for side in _SIDES
        if side == _SIDES[-1] or Trial(device, (1, side, side, side)).seconds(method) > _LONG_ENOUGH
    )
    return {
        "large": (1, side, side, side),
        "medium": (1, side // 4, side // 4, side // 2),
        "small": (side // 8, 32, 32, side // 8),
        "few_rows": (1, 16, 8 * side, side // 8),
        "few_columns": (1, 8 * side, 16, side // 8),
    }


def _fastest_tile(shape_class: str, trial: Trial) -> Tile:
    choices = candidates(shape_class, trial.device)
    best, shortest, skipped = choices[0], inf, 0
    for number, tile in enumerate(choices, 1):
        seconds = trial.seconds(Matmul("portable", tile), shortest)
        skipped += seconds == inf
        if seconds * _MARGIN < shortest:
            best, shortest = tile, seconds
        progress = f"{shape_class:<13}{number:>2}/{len(choices)} tried, {skipped} skipped"
        _show(f"{progress}; best: {_describe(best)}", is_final=number == len(choices))
    if shortest == inf:
        raise ct.DeviceError(f"no {shape_class} tile gave the right result on {trial.device}")
    return best


def _describe(tile: Tile) -> str:
    staging = f"depth {tile.depth}" if tile.depth else "no local memory"
    return f"{tile.rows}x{tile.columns} by {tile.item_rows}x{tile.item_columns}, {staging}"


def _show(line: str, is_final: bool) -> None:
    """Redraw one line on a terminal. A log gets only its final state."""
    if sys.stdout.isatty():
        print(f"\r{line:<79}", end="\n" if is_final else "", flush=True)
    elif is_final:
        print(line, flush=True)
