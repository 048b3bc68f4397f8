"""The plots of `evaluate concepts`, which correspond to Figures 4 and 5 of Becher, Hollink and Elliott (2017)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from driftwire.models.experiments.concept_drift.correlation import SIGNIFICANCE_LEVEL
from driftwire.models.experiments.concept_drift.methods import EXPECTED_SIGNS, METHODS
from driftwire.models.experiments.concept_drift.results import ConceptCorrelation, StudyResult
from driftwire.models.experiments.concept_drift.sampling import STRATA
from driftwire.models.experiments.concept_drift.study import STABILITY_BIN_COUNT

_BLUE, _GREY = "#3f7fc9", "#c9ccd1"
_HISTOGRAM_EDGES = [step / 10 for step in range(-10, 11)]


def plot_frequency(study: StudyResult, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    document_counts = [point.document_count for point in study.stability]
    similarities = [point.similarity for point in study.stability]
    axes.scatter(document_counts, similarities, s=10, c=_BLUE, alpha=0.6, lw=0)
    for min_documents in STRATA.values():
        axes.axvline(min_documents, color=_GREY, zorder=0)
    axes.set(xscale="log", xlabel="Documents", ylabel=f"Mean cosine similarity of {STABILITY_BIN_COUNT} flexible bins")
    axes.set(ylim=(0, 1.02), title="Frequency against similarity")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)


def plot_correlations(study: StudyResult, bin_counts: Sequence[int], path: Path) -> None:
    """Plot a histogram of the concepts' correlations for each method and bin count."""
    figure = Figure(figsize=(2.2 * len(bin_counts) + 2, 9))
    figure.subplots_adjust(left=1.9 / figure.get_figwidth(), right=0.98, top=0.92, bottom=0.04)
    figure.suptitle(f"Concepts by Spearman correlation\nBlue is significant at p < {SIGNIFICANCE_LEVEL}", y=0.995)
    grid = figure.subplots(len(METHODS), len(bin_counts), squeeze=False)
    for row, (method, sign) in zip(grid, EXPECTED_SIGNS.items(), strict=True):
        for axes, n in zip(row, bin_counts, strict=True):
            correlations = [result for result in study.correlations if (result.method, result.bin_count) == (method, n)]
            _plot_histogram(axes, correlations)
            axes.set(xticks=(-1, 0, 1) if method == METHODS[-1] else ())
        label = f"{method} ({'+' if sign > 0 else '−'})".replace(", ", ",\n")
        row[0].set_ylabel(label, rotation=0, ha="right", va="center")
    for axes, n in zip(grid[0], bin_counts, strict=True):
        axes.set_title(f"n = {n}")
    figure.savefig(path, dpi=90)


def _plot_histogram(axes: Axes, correlations: Sequence[ConceptCorrelation]) -> None:
    counts, _ = np.histogram([result.rho for result in correlations], _HISTOGRAM_EDGES)
    significant = [result.rho for result in correlations if result.p_value < SIGNIFICANCE_LEVEL]
    significant_counts, _ = np.histogram(significant, _HISTOGRAM_EDGES)
    axes.stairs(counts, _HISTOGRAM_EDGES, fill=True, color=_GREY)
    axes.stairs(significant_counts, _HISTOGRAM_EDGES, fill=True, color=_BLUE)
    axes.axvline(0, color="black", lw=0.6)
    axes.set(yticks=[max(counts.max(), 1)])
    axes.spines[["top", "right"]].set_visible(False)
