"""The plots of `evaluate margins`."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from driftwire.agents.experiments.figures import create_subplots
from driftwire.models.classifiers.features import Floats
from driftwire.models.experiments.genre_shift.domains import MARGIN_METHODS
from driftwire.models.experiments.genre_shift.protocol import POST_SHIFT_LENGTH, PRE_SHIFT_LENGTH, Shift, ShiftResult
from driftwire.models.experiments.genre_shift.summary import count_faster_pairs, group_by_task, select_shift

_ROLLING_WINDOW = 100  # examples
_BASELINES = ("SVM", "MIRA", "CW", "STEPD strict")
_TASK_MARKERS = "os^Dv"
_DELAY_AXES: dict[Shift, tuple[str, tuple[int, ...]]] = {  # the scale and the ticks
    "abrupt": ("log", (10, 30, 100, 300, POST_SHIFT_LENGTH)),
    "gradual": ("linear", (0, 500, 1000, POST_SHIFT_LENGTH)),
}


def plot_accuracy_and_margin(results: Sequence[ShiftResult]) -> Figure:
    """For each task, plot the abrupt shift that loses the most accuracy, then every pair's changes."""
    by_task = group_by_task(select_shift(results, "abrupt"))
    figure, grid = create_subplots(3, len(by_task), width=4.2, height=2.7)
    for (task, pairs), accuracy_axes, margin_axes, scatter_axes in zip(by_task.items(), *grid, strict=True):
        worst = min(pairs, key=_compute_accuracy_change)
        accuracy_axes.set_title(f"{task}: {worst.source} to {worst.target}", parse_math=False)
        _plot_run(accuracy_axes, worst.mean_cw_accuracy, "CW accuracy")
        accuracy_axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
        _plot_run(margin_axes, _get_normalised_margins(worst), "VARIANCE")

        margin_changes = [_compute_relative_margin_change(result) for result in pairs]
        scatter_axes.plot(margin_changes, [100 * _compute_accuracy_change(result) for result in pairs], "o")
        scatter_axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        scatter_axes.set(xlabel="change in mean VARIANCE, for each pair", ylabel="change in accuracy, points")
    grid[0][0].legend(frameon=False)
    return figure


def plot_pairwise_delays(results: Sequence[ShiftResult]) -> Figure:
    """Plot each baseline's mean delay against VARIANCE's, with a point for each pair of domains."""
    figure, grid = create_subplots(len(_DELAY_AXES), len(_BASELINES), width=3.1, height=3.3)
    for (shift, (scale, ticks)), row in zip(_DELAY_AXES.items(), grid, strict=True):
        pairs = select_shift(results, shift)
        min_delay = min(result.compute_mean_delay(method) for result in pairs for method in (*_BASELINES, "VARIANCE"))
        limits = (0.7 * min_delay, 1.1 * POST_SHIFT_LENGTH)  # with padding
        for baseline, axes in zip(_BASELINES, row, strict=True):
            for task_pairs, marker in zip(group_by_task(pairs).values(), cycle(_TASK_MARKERS)):
                variance_delays = [result.compute_mean_delay("VARIANCE") for result in task_pairs]
                baseline_delays = [result.compute_mean_delay(baseline) for result in task_pairs]
                axes.plot(variance_delays, baseline_delays, marker, alpha=0.75, markersize=5)
            axes.plot(limits, limits, color="0.5", linewidth=1)
            faster_count = count_faster_pairs(pairs, "VARIANCE", baseline)
            axes.set_title(f"{shift}: ahead on {faster_count} of {len(pairs)}", fontsize=11)
            axes.set(xscale=scale, yscale=scale, xlabel="VARIANCE", ylabel=baseline)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_ticks(ticks, map(str, ticks))
            axes.minorticks_off()
            axes.set(xlim=limits, ylim=limits)

    tasks = list(group_by_task(results))
    legend = grid[0][0].legend(grid[0][0].lines[: len(tasks)], tasks, frameon=False, loc="lower right")
    for text in legend.get_texts():
        text.set_parse_math(False)  # a task's name may contain "$"
    figure.suptitle("Examples from the shift to the alarm. VARIANCE is faster above the diagonal")
    return figure


def _plot_run(axes: Axes, values: Floats, name: str) -> None:
    rolling_means = np.convolve(values, np.ones(_ROLLING_WINDOW) / _ROLLING_WINDOW, "valid")
    axes.plot(np.arange(_ROLLING_WINDOW, len(values) + 1), rolling_means, label=f"mean of the last {_ROLLING_WINDOW}")
    means = [values[:PRE_SHIFT_LENGTH].mean(), values[PRE_SHIFT_LENGTH:].mean()]
    axes.stairs(means, [0, PRE_SHIFT_LENGTH, len(values)], baseline=None, color="black", label="mean in the domain")
    axes.set(xlabel="examples", ylabel=name)


def _get_normalised_margins(result: ShiftResult) -> Floats:
    return np.asarray(result.mean_margins[MARGIN_METHODS.index("VARIANCE")])


def _compute_relative_margin_change(result: ShiftResult) -> float:
    margins = _get_normalised_margins(result)
    return float(margins[PRE_SHIFT_LENGTH:].mean() / margins[:PRE_SHIFT_LENGTH].mean() - 1)


def _compute_accuracy_change(result: ShiftResult) -> float:
    source_accuracy, target_accuracy = result.accuracy["CW"]
    return target_accuracy - source_accuracy
