"""Times freshly drawn calls beside the fastest peer, or checks how their cost grows."""

import argparse
import random
import re
import sys
from collections.abc import Iterator
from math import prod
from statistics import median

import cltensor as ct
from benchmarks import libraries, report
from benchmarks.harness import Case, Row, median_seconds, prepared
from benchmarks.sweep import recipes
from benchmarks.sweep.draws import Draw
from benchmarks.sweep.interfaces import INTERFACES

#: The range of sizes in elements, as powers of two.
_SIZES = {"small": (6, 14), "gpu": (20, 24), "cpu": (18, 22)}


def main() -> int:
    parser = report.parser("python -m benchmarks.sweep", __doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: fresh")
    parser.add_argument("--scaling", action="store_true", help="compare with a tenth of each size")
    options = parser.parse_args()
    device = ct.zeros(0).device
    print(f"seed {options.seed}")
    if options.scaling:
        return _scaling(options, device)
    return report.run(cases(options.seed, device), libraries.peers(device, True), options)


def cases(seed: int, device: ct.Device) -> Iterator[Case]:
    for scale in ("large", "small"):
        low, high = _SIZES[device.traits.kind if scale == "large" else scale]
        for group, name in _entries():
            key = f"{seed} {scale} {group} {name}"
            size = round(2 ** random.Random(key).uniform(low, high))
            yield _case(Row(f"{group}, {scale}", None, "geometric mean"), name, key, size, device)


def _entries() -> Iterator[tuple[str, str]]:
    yield from (("function", name) for name in recipes.FUNCTIONS)
    yield from (("layer", name) for name in recipes.LAYERS)
    yield from (("gradient", name) for name in (*recipes.DIFFERENTIATED.split(), *recipes.LAYERS))
    for interface, (names, _) in INTERFACES.items():
        yield from ((interface, name) for name in names)


def _case(row: Row, name: str, key: str, size: int, device: ct.Device) -> Case:
    group = row.name.partition(",")[0]
    dtypes = ["int16", "int32", "int64", "float32"] + ["float64"] * device.traits.has_float64
    # Peers emulate float16 on CPUs, and their gradients of it are too rough to check ours.
    dtypes += ["float16"] * (device.traits.kind == "gpu" and group != "gradient")
    draw = Draw(key, size, dtypes)
    call = (recipes.FUNCTIONS | recipes.LAYERS)[name](draw)
    if group == "gradient":
        call = recipes.gradient(call)
    case = Case(row, f"{name}: {draw}", call.run, call.inputs, flops=call.flops, tolerance=1000)
    if group in ("layer", "gradient"):
        case.only = ["torch"]
    elif group in INTERFACES:
        case.instead = {"cltensor": INTERFACES[group][1](name, call.run)}
    return case


def _scaling(options: argparse.Namespace, device: ct.Device) -> int:
    """Prints the growth of time and of memory, each over that of the work, worst first."""
    ours, largest, lines = libraries.ours(), 1 << _SIZES[device.traits.kind][1], []
    for group, name in _entries():
        if group in INTERFACES or not re.search(options.only, f"{group}: {name}"):
            continue
        costs = []
        for size in (largest // 10, largest):
            case = _case(Row(group, None), name, f"{options.seed} {group} {name}", size, device)
            inputs = prepared(case, ours)
            before = ct.memory_stats(reset_peak=True).active
            seconds = median_seconds(lambda c=case, x=inputs: c.run(ct, *x), ours.finish)
            peak = ct.memory_stats().peak - before
            held = sum(prod(x.shape) * x.dtype.itemsize for x in inputs)
            costs.append((seconds / (case.flops or size), (peak + held) / size))
        time, memory = (large / small for small, large in zip(*costs, strict=True))
        lines.append((time, memory, f"{group}: {case.name}"))
    times, memories, _ = zip(*lines, strict=True)
    lines.sort(key=lambda line: -max(line[:2]))
    lines += [(f(times), f(memories), f"{f.__name__} of {len(times)}") for f in (median, max)]
    print("  time memory")
    for time, memory, name in lines:
        print(f"{time:6.2f} {memory:6.2f}  {name}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
