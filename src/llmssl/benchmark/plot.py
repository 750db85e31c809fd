"""Plots against steps: the test score, and the quality and quantity of pseudo-labels."""

import math
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from .experiment import Result
from .tables import format_column_title, group_results

_AXIS_LABELS = {
    "accuracy": "test accuracy",
    "macro_f1": "test macro F1",
    "quantity": "mean weight of a pseudo-label",
    "quality": "weighted accuracy of pseudo-labels",
}


def plot_results(results: Sequence[Result], directory: Path) -> None:
    """Write each plot for which `results` have points."""
    points = [
        result | point | {"metric": "macro_f1" if result["multi_label"] else "accuracy"}
        for result in results
        for point in result.get("curve", ())
    ]
    _plot_points(points, directory / "convergence.png")
    points = [
        result | point | {"metric": metric}
        for result in results
        for metric in ("quantity", "quality")
        for point in result.get("pseudo_labels", ())
        if metric in point
    ]
    _plot_points(points, directory / "pseudo-labels.png", column_count=2)


def _plot_points(points: Sequence[Result], path: Path, column_count: int = 3) -> None:
    """Draw a panel per data set, label count and metric, with each method's mean over seeds."""
    if not (panels := group_results(points, lambda p: (format_column_title(p), p["metric"]))):
        return
    methods, lines = list(group_results(points, itemgetter("method"))), {}
    column_count = min(len(panels), column_count)
    row_count = math.ceil(len(panels) / column_count)
    figure = Figure(figsize=(4 * column_count + 2.5, 3.4 * row_count), layout="constrained")
    for number, ((title, metric), panel) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(row_count, column_count, number)
        for method, curve in group_results(panel, itemgetter("method")).items():
            by_step, index = group_results(curve, itemgetter("step")), methods.index(method)
            scores = [fmean(100 * p[metric] for p in by_step[step]) for step in sorted(by_step)]
            style = f"C{index % 10}." + ("-", "--", ":")[index // 10 % 3]
            (lines[method],) = axes.plot(sorted(by_step), scores, style)
        axes.set_title(title, parse_math=False)
        axes.set(xlabel="step", ylabel=f"{_AXIS_LABELS[metric]}, %")
    figure.legend(lines.values(), lines.keys(), loc="outside right upper")
    figure.savefig(path, dpi=100)
