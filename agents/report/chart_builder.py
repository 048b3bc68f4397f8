"""Turns a subject's stored windows into charts. Each monitor's view chooses the columns."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import fmean

from driftwire.agents.report.charts import Chart, Label, Series, TimeAxis, is_plottable, plot_lines, plot_streamgraph
from driftwire.agents.report.queries import StoredRow

COLOR_COUNT = 10  # `color` classes in style.css
_MAX_STEP_COUNT = 120  # chosen by hand, to bound a page's size
_MARKER_LABEL_WIDTH = 12  # percent of the plot; a marker that is closer to the previous one has no label


class ChartBuilder:
    """Charts a non-empty run of consecutive windows. Long runs are downsampled to at most `max_step_count` steps."""

    def __init__(
        self, windows: Sequence[StoredRow], onsets: Sequence[datetime] = (), max_step_count: int = _MAX_STEP_COUNT
    ) -> None:
        self.windows = windows
        windows_per_step = math.ceil(len(windows) / max_step_count)
        self.steps = [windows[start : start + windows_per_step] for start in range(0, len(windows), windows_per_step)]
        self._axis = TimeAxis(windows[0].started, [step[-1].ended for step in self.steps])
        onset_xs = sorted(map(self._axis.compute_x, onsets))
        self._markers = [
            Label("onset" if x - previous_x > _MARKER_LABEL_WIDTH else "", x)
            for previous_x, x in pairwise([-math.inf, *onset_xs])
        ]
        # Without this, a chart that shows no change would seem to contradict its incident.
        ends_before_onsets = bool(onsets) and windows[-1].ended <= min(onsets)
        self._note = "No window has filled since the onset." if ends_before_onsets else ""

    def compute_means(self, column: str) -> list[float | None]:
        return [sum(values) / len(values) if values else None for values in self._get_plottable_values(column)]

    def compute_maxima(self, column: str) -> list[float | None]:
        return [max(values, default=None) for values in self._get_plottable_values(column)]

    def compute_sums(self, column: str) -> list[int]:
        return [sum(getattr(window, column) for window in step) for step in self.steps]

    def build_line_chart(self, title: str, *series: Series, tick_format: str = "g") -> Chart | None:
        chart = plot_lines(title, self._axis, series, tick_format)
        if chart:
            chart.markers, chart.subtitle = self._markers, self._note
        return chart

    def build_score_chart(self, title: str, labels_by_column: Mapping[str, str]) -> Chart | None:
        series = [
            Series(label, f"color{index}", self.compute_means(column))
            for index, (column, label) in enumerate(labels_by_column.items())
        ]
        return self.build_line_chart(title, *series)

    def build_evidence_chart(self, title: str = "Evidence of change") -> Chart | None:
        """Downsample `evidence` by its maximum, since a mean would hide where it crossed `threshold`."""
        return self.build_line_chart(
            title,
            Series("evidence", "color1", self.compute_maxima("evidence")),
            Series("threshold", "foreground dashed", self.compute_means("threshold")),
        )

    def build_volume_chart(self, count_column: str, label: str) -> Chart | None:
        step_edges = [self.windows[0].started, *(step[-1].ended for step in self.steps)]
        step_days = [(end - start) / timedelta(days=1) for start, end in pairwise(step_edges)]
        rates = [
            count / days if days > 0 else None
            for count, days in zip(self.compute_sums(count_column), step_days, strict=True)
        ]
        return self.build_line_chart("Volume", Series(label, "color2", rates))

    def build_streamgraph(
        self, title: str, *, counts_column: str, size_column: str, names: Sequence[str], css_classes: Mapping[str, str]
    ) -> Chart | None:
        """Plot one layer for each of `names`: its count in `counts_column`, as a share of `size_column`."""
        if not names:
            return None
        step_counts = [sum_counts(getattr(window, counts_column) for window in step) for step in self.steps]
        step_sizes = [size or 1 for size in self.compute_sums(size_column)]
        shares = {
            name: [counts.get(name, 0) / size for counts, size in zip(step_counts, step_sizes, strict=True)]
            for name in names
        }
        order = sorted(shares, key=lambda name: _compute_stacking_key(shares[name], css_classes.get(name, "")))
        chart = plot_streamgraph(title, self._axis, {name: shares[name] for name in order}, css_classes)
        chart.markers = self._markers
        qualifier = "about " if len(set(step_sizes)) > 1 else ""
        chart.subtitle = f"Each step is {qualifier}{fmean(step_sizes):,.0f} {size_column}. {self._note}".strip()
        return chart

    def _get_plottable_values(self, column: str) -> list[list[float]]:
        return [[value for window in step if is_plottable(value := getattr(window, column))] for step in self.steps]


def sum_counts(all_counts: Iterable[Mapping[str, int]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for counts in all_counts:
        total.update(counts)
    return total


def assign_colors(names: Sequence[str]) -> dict[str, str]:
    """Return a CSS class for each of the first `COLOR_COUNT` names."""
    return {name: f"color{index}" for index, name in enumerate(names[:COLOR_COUNT])}


def _compute_stacking_key(shares: Sequence[float], css_class: str) -> tuple[int, float]:
    """Stack `loss` layers lowest and `gain` layers highest; otherwise, declining layers go below growing ones."""
    group = css_class.startswith("gain") - css_class.startswith("loss")
    centre_of_mass = sum(step * share for step, share in enumerate(shares)) / (sum(shares) or 1)
    return group, centre_of_mass
