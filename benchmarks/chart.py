"""Draws the manual's chart from the files that `--save` wrote: `chart.py npbench.json scalar.json out.png`."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

PEERS = {"jax": ("its JAX port", "#1f6fb4", "o"), "numba": ("Numba", "#d9730d", "D")}


def speed_up(row, peer):
    times = row.get(peer, ""), row["autoloop"]
    return None if any(isinstance(each, str) for each in times) else times[0][1] / times[1][1]


def draw(axes, rows, title, order_by):
    names = sorted(rows, key=lambda name: speed_up(rows[name], order_by) or 0)
    for peer, (label, colour, marker) in PEERS.items():
        points = [(k, ratio) for k, name in enumerate(names) if (ratio := speed_up(rows[name], peer))]
        if points:
            axes.scatter(*zip(*points), s=18, color=colour, marker=marker, label=f"beside {label}", zorder=3)
    axes.axhline(1, color="0.3", linewidth=1)
    axes.set(yscale="log", title=title)
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.grid(color="0.9")


def main(npbench, scalar, output):
    figure, (left, right) = plt.subplots(
        1, 2, figsize=(11, 4.6), sharey=True, width_ratios=(5, 2), layout="constrained"
    )
    draw(left, json.loads(Path(npbench).read_text()), "NPBench, preset S", "jax")
    draw(right, json.loads(Path(scalar).read_text()), "Scalar loops", "numba")
    left.set_ylabel("autoloop's speed (above 1x is faster)")
    left.legend()
    figure.savefig(output, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
