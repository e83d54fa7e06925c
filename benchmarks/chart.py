"""Draws the README's chart from the JSON of a benchmark run."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

_FASTER, _SLOWER = "#2a7f62", "#b5651d"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("--output", type=Path, default=Path("docs/speed.svg"))
    options = parser.parse_args()
    report = json.loads(options.json.read_text())
    rows = sorted((r["ratio"], r["name"]) for r in report["rows"] if r["must"] and r["ratio"])
    ratios, names = zip(*rows, strict=True)

    figure = Figure(figsize=(8.5, 0.9 + 0.21 * len(rows)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlim=(min(ratios) / 1.5, max(ratios) * 1.5))
    colours = [_FASTER if ratio >= 1 else _SLOWER for ratio in ratios]
    bars = axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=3, fontsize=8)
    ticks = [2.0**power for power in range(-2, 8) if 2.0**power < max(ratios) * 1.5]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(y=0.01)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    label = f"The peer's time over ours, in each row's worst case or mean: {report['device']}"
    axes.set_xlabel(label, fontsize=9)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cltensor"}):
        figure.savefig(options.output, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
