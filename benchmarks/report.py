"""Prints each case's ratio, the peer's time over ours, worst first, and writes them as JSON."""

import argparse
import json
import re
import statistics
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import cltensor as ct
from benchmarks import libraries
from benchmarks.harness import Case, Row, measure


def parser(command: str, description: str) -> argparse.ArgumentParser:
    """With the options that `run` reads."""
    parser = argparse.ArgumentParser(prog=command, description=description)
    parser.add_argument("--only", default="", metavar="REGEX", help="of 'row: case'")
    parser.add_argument("--json", type=Path, default=Path("benchmark.json"), metavar="FILE")
    return parser


def run(
    cases: Iterable[Case], peers: Sequence[libraries.Library], options: argparse.Namespace
) -> int:
    """The exit status, which is 1 if a case failed or gave a wrong result."""
    device, ours = ct.zeros(0).device, libraries.ours()
    versions = {library.name: library.version for library in (ours, *peers)}
    print(f"{device.name}, {device.driver}; {versions}")
    report: dict[str, Any] = {"device": device.name, "driver": device.driver, "versions": versions}
    by_row: dict[Row, list[dict[str, Any]]] = {}
    failed = []
    for case in cases:
        if re.search(options.only, f"{case.row.name}: {case.name}"):
            try:
                result = measure(case, ours, peers)
            except Exception as error:  # One failure should not cost the other results.
                failed.append(f"FAILED {case.row.name}: {case.name}: {error!r}")
                print(failed[-1], file=sys.stderr, flush=True)
                continue
            by_row.setdefault(case.row, []).append(result)
            print(_line(result), file=sys.stderr, flush=True)

    report["cases"] = results = [result for each in by_row.values() for result in each]
    report["rows"] = [_summary(row, each) for row, each in by_row.items()]
    options.json.write_text(json.dumps(report, indent=1))
    print("\nWorst first:")
    for result in sorted(results, key=lambda result: (result["is_right"], result["ratio"] or 1e9)):
        print(_line(result))
    print(f"\n{'ratio':>6} {'must':>5}")
    for row in report["rows"]:
        ratio, must = row["ratio"], row["must"]
        verdict = "no peer" if ratio is None else "SHORT" if must and ratio < must else ""
        print(f"{ratio or 0:6.2f} {must or '':>5}  {row['name']} ({row['summary']}) {verdict}")
    print(*failed, sep="\n")
    return 0 if not failed and all(result["is_right"] for result in results) else 1


def _summary(row: Row, results: list[dict[str, Any]]) -> dict[str, Any]:
    ratios = [result["ratio"] for result in results if result["ratio"]]
    combine = min if row.summary == "worst" else statistics.geometric_mean
    return row._asdict() | {"ratio": combine(ratios) if ratios else None}


def _line(result: dict[str, Any]) -> str:
    peer = result["peer"]
    against = f"{result['peer_seconds'][peer] * 1e6:9.0f} {peer:<7}" if peer else f"{'no peer':>17}"
    rate = f", {result['tflops']:.3g} TFLOP/s" if result["tflops"] else ""
    wrong = "" if result["is_right"] else f"  WRONG by {result['error_epsilons']:.3g} epsilons"
    return (
        f"{result['ratio'] or 0:6.2f} {result['seconds'] * 1e6:9.0f} us {against} "
        f"{result['row']}: {result['name']}{rate}{wrong}"
    )
