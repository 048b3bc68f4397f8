"""The plot of `tune`."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from driftwire.agents.experiments.figures import create_subplots
from driftwire.models.experiments.genre_shift.risks import MAX_DISTANCE, Floats, RiskCurves

_MAX_ALTERNATIVES = 3  # window sizes drawn in addition to the optimal one
_MIN_PLOTTED_VALUE = 1e-12  # a log axis cannot show zero
_PROBABILITY_LIMITS = (1e-7, 2)
_EPSILON_AXIS_FACTOR = 3  # the ε axis ends at this multiple of the optimal ε


def plot_risk_curves(candidates: Sequence[RiskCurves], shift: float) -> Figure:
    """The first of `candidates` must be the one with the minimum loss."""
    best, *alternatives = candidates
    best_epsilon = best.epsilon[best.best_index]
    alternatives.sort(key=lambda curves: curves.n)
    stride = max(math.ceil(len(alternatives) / _MAX_ALTERNATIVES), 1)

    figure, [row] = create_subplots(1, 3, width=4, height=3.6)
    for curves in sorted([best, *alternatives[::stride]], key=lambda curves: curves.n):
        style = {"color": "black", "linewidth": 2} if curves is best else {"linewidth": 1.2}
        for axes, values in zip(row, _get_series(curves), strict=True):
            axes.plot(curves.epsilon, np.maximum(values, _MIN_PLOTTED_VALUE), label=f"n = {curves.n}", **style)

    titles = ("Chance of a false positive", f"Chance of missing a shift of {shift:.3g}", "Expected loss")
    for axes, values, title in zip(row, _get_series(best), titles, strict=True):
        axes.plot(best_epsilon, max(values[best.best_index], _MIN_PLOTTED_VALUE), "o", color="black")
        axes.set(
            title=title, xlabel="ε", yscale="log", xlim=(0, min(MAX_DISTANCE, _EPSILON_AXIS_FACTOR * best_epsilon))
        )
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    *probability_axes, loss_axes = row
    for axes in probability_axes:
        axes.set_ylim(*_PROBABILITY_LIMITS)
    loss_axes.legend(frameon=False)
    figure.suptitle(f"One A-distance test. The least expected loss is at n = {best.n}, ε = {best_epsilon:.4g}")
    return figure


def _get_series(curves: RiskCurves) -> tuple[Floats, Floats, Floats]:
    return curves.false_positive, curves.false_negative, curves.loss
