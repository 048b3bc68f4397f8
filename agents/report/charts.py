"""Chart geometry, which `templates/charts.html` renders as SVG.

Coordinates are percentages of the plot, from its top left, so a chart stretches to any width. Labels are rendered
as HTML instead of SVG text, so that they keep their font size on a narrow screen. Layout constants were chosen by hand.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple, TypeGuard

type Point = tuple[float, float]
type Values = Sequence[float | None]  # one for each step of the time axis

TIME_TICK_INTERVALS = 3  # a time axis has one more label than this
_VIEWBOX_SIZE = 1000  # the SVG's width and height in charts.html
_MAX_PLOTTABLE_VALUE = 1e300  # arithmetic on larger values could overflow

_TARGET_TICK_INTERVALS, _MAX_TICK_INTERVALS = 3, 3.5  # in the range of the values
_TICK_STEP_MULTIPLES = (1, 2, 5, 10)  # of a power of ten
_MIN_RELATIVE_RANGE, _MIN_ABSOLUTE_RANGE = 0.01, 1e-6  # so that a constant series has an axis

_STREAMGRAPH_HEIGHT = 96  # percent, at the thickest step
_GREY_COUNT = 3  # `grey` classes in style.css
_LABEL_HEIGHT = 5.5  # percent
_LABEL_CHARACTER_WIDTH, _LABEL_PADDING = 1.2, 1  # percent
_LABEL_SEARCH_STRIDE = 2  # percent
_LABEL_CLEARANCE_STEPS = 0.75  # on each side of a label, since a layer's edge curves between steps


class Shape(NamedTuple):
    path: str  # SVG path data
    css_class: str
    name: str


class Label(NamedTuple):
    text: str
    x: float
    y: float = 0


class Series(NamedTuple):
    """A line, or a band from `values` to `upper_values`. A missing value leaves a gap."""

    name: str
    css_class: str
    values: Values
    upper_values: Values | None = None


@dataclass
class Chart:
    title: str
    css_class: str = ""
    subtitle: str = ""
    shapes: list[Shape] = field(default_factory=list)
    legend: list[Shape] = field(default_factory=list)
    x_ticks: list[Label] = field(default_factory=list)
    y_ticks: list[Label] = field(default_factory=list)
    markers: list[Label] = field(default_factory=list)  # vertical lines
    layer_labels: list[Label] = field(default_factory=list)


class TimeAxis:
    """An x axis whose steps have equal width whatever their duration, so that a long gap does not compress the rest."""

    def __init__(self, start: datetime, step_ends: Sequence[datetime]) -> None:
        self._edges = [start, *step_ends]
        self._step_count = len(step_ends)
        self.step_centres = [100 * (step + 0.5) / self._step_count for step in range(self._step_count)]

    def compute_x(self, time: datetime) -> float:
        """Interpolate within the step that contains `time`, and clamp to the axis."""
        step = bisect_left(self._edges, time) - 1
        if step < 0:
            return 0.0
        if step == self._step_count:
            return 100.0
        start, end = self._edges[step], self._edges[step + 1]
        return 100 * (step + (time - start) / (end - start)) / self._step_count

    def build_ticks(self) -> list[Label]:
        duration = self._edges[-1] - self._edges[0]
        indices = {round(self._step_count * tick / TIME_TICK_INTERVALS) for tick in range(TIME_TICK_INTERVALS + 1)}
        return [
            Label(_format_time_tick(self._edges[index], duration), 100 * index / self._step_count)
            for index in sorted(indices)
        ]


def _format_time_tick(time: datetime, axis_duration: timedelta) -> str:
    """Use the coarsest format in which adjacent ticks differ."""
    if axis_duration > timedelta(days=300):
        return f"{time:%b %Y}"
    if axis_duration > timedelta(days=6):
        return f"{time.day} {time:%b}"
    if axis_duration > timedelta(hours=1):
        return f"{time.day} {time:%b %H:%M}"
    return f"{time:%H:%M:%S}"


def is_plottable(value: float | None) -> TypeGuard[float]:
    return value is not None and abs(value) < _MAX_PLOTTABLE_VALUE


def plot_lines(title: str, axis: TimeAxis, all_series: Iterable[Series], tick_format: str = "g") -> Chart | None:
    """Return None if no series has a plottable value. `tick_format` is the format spec of the y ticks."""
    visible_series = [series for series in all_series if any(map(is_plottable, series.values))]
    if not visible_series:
        return None
    values = [
        value
        for series in visible_series
        for value in (*series.values, *(series.upper_values or ()))
        if is_plottable(value)
    ]
    ticks = _compute_y_ticks(min(values), max(values))
    shapes = [_trace_series(series, axis, ticks) for series in visible_series]
    y_ticks = [Label(format(tick, tick_format), 0, _compute_y(tick, ticks)) for tick in ticks]
    return Chart(title, shapes=shapes, legend=shapes, x_ticks=axis.build_ticks(), y_ticks=y_ticks)


def _compute_y_ticks(minimum: float, maximum: float) -> list[float]:
    """Return at least two round values that enclose the range.

    >>> _compute_y_ticks(0.3, 5.2)
    [0.0, 2.0, 4.0, 6.0]
    """
    # Matplotlib's MaxNLocator does this too, but importing it would add 0.1 s of CPU time to every replay.
    value_range = max(maximum - minimum, abs(maximum) * _MIN_RELATIVE_RANGE, _MIN_ABSOLUTE_RANGE)
    magnitude = 10.0 ** math.floor(math.log10(value_range / _TARGET_TICK_INTERVALS))
    candidate_steps = (magnitude * multiple for multiple in _TICK_STEP_MULTIPLES)
    step = next(step for step in candidate_steps if step >= value_range / _MAX_TICK_INTERVALS)
    first_index = math.floor(minimum / step)
    last_index = max(math.ceil(maximum / step), first_index + 1)
    return [index * step for index in range(first_index, last_index + 1)]


def _compute_y(value: float, ticks: Sequence[float]) -> float:
    return 100 * (ticks[-1] - value) / (ticks[-1] - ticks[0])


def _trace_series(series: Series, axis: TimeAxis, ticks: Sequence[float]) -> Shape:
    """The path has one subpath for each run of plottable values."""
    is_band = bool(series.upper_values)
    steps = [
        ((x, _compute_y(lower, ticks)), (x, _compute_y(upper, ticks)))
        if is_plottable(lower) and is_plottable(upper)
        else None
        for x, lower, upper in zip(axis.step_centres, series.values, series.upper_values or series.values, strict=True)
    ]
    path = ""
    for is_plotted, run in groupby(steps, key=bool):
        if not is_plotted:
            continue
        lower_edge, upper_edge = zip(*filter(None, run), strict=True)
        points = [*lower_edge, *reversed(upper_edge)] if is_band else lower_edge
        path += "M" + "L".join(map(_format_point, points)) + "h0"  # "h0" makes a single point render as a dot
    return Shape(path, f"{'band' if is_band else 'line'} {series.css_class}", series.name)


def plot_streamgraph(
    title: str, axis: TimeAxis, layers: Mapping[str, Sequence[float]], css_classes: Mapping[str, str]
) -> Chart:
    """Stack `layers` around the centre line, the first lowest. Those not in `css_classes` are grey and unlabelled."""
    chart = Chart(title, "streamgraph", x_ticks=axis.build_ticks())
    totals = [sum(step_values) for step_values in zip(*layers.values(), strict=True)]
    scale = _STREAMGRAPH_HEIGHT / (max(totals, default=0) or 1)
    bottoms = [50 + scale * total / 2 for total in totals]
    for index, (name, values) in enumerate(layers.items()):
        tops = [bottom - scale * value for bottom, value in zip(bottoms, values, strict=True)]
        if any(values):
            css_class = css_classes.get(name, f"grey{index % _GREY_COUNT}")
            chart.shapes.append(Shape(_trace_layer(axis, values, bottoms, tops), f"area {css_class}", name))
            if name in css_classes and (label := _position_label(name, axis, bottoms, tops)):
                chart.layer_labels.append(label)
        bottoms = tops
    plotted_names = {shape.name for shape in chart.shapes}
    chart.legend = [Shape("", f"area {css_classes[name]}", name) for name in css_classes if name in plotted_names]
    return chart


def _trace_layer(axis: TimeAxis, values: Sequence[float], bottoms: Sequence[float], tops: Sequence[float]) -> str:
    """Outline a layer, from one step before its first nonzero value to one step after its last."""
    nonzero_steps = [step for step, value in enumerate(values) if value]
    first_point, last_point = nonzero_steps[0] + 1, nonzero_steps[-1] + 1  # padding shifts the indices by one
    extent = slice(first_point - 1, last_point + 2)
    top_edge = _pad_edge(axis.step_centres, tops)[extent]
    bottom_edge = _pad_edge(axis.step_centres, bottoms)[extent]
    return f"M{_format_curve(top_edge)}L{_format_curve(bottom_edge[::-1])}Z"


def _pad_edge(xs: Sequence[float], ys: Sequence[float]) -> list[Point]:
    """Repeat the first and last points half a step outside the plot, so that the layer fills its whole width."""
    half_step = xs[0]
    return [(-half_step, ys[0]), *zip(xs, ys, strict=True), (100 + half_step, ys[-1])]


def _position_label(text: str, axis: TimeAxis, bottoms: Sequence[float], tops: Sequence[float]) -> Label | None:
    """Centre the label where its layer has the most vertical space. Return None if it fits nowhere."""
    half_width = _LABEL_CHARACTER_WIDTH / 2 * len(text) + _LABEL_PADDING
    step_width = 2 * axis.step_centres[0]
    clearance = _LABEL_CLEARANCE_STEPS * step_width
    best_height, best_label = _LABEL_HEIGHT, None
    for x in range(math.ceil(half_width), int(100 - half_width), _LABEL_SEARCH_STRIDE):
        first_step = bisect_left(axis.step_centres, x - half_width - clearance)
        end_step = bisect_left(axis.step_centres, x + half_width + clearance)
        bottom, top = min(bottoms[first_step:end_step]), max(tops[first_step:end_step])
        if bottom - top > best_height:
            best_height, best_label = bottom - top, Label(text, x, (bottom + top) / 2)
    return best_label


def _format_curve(points: Sequence[Point]) -> str:
    """Join the points with cubic Bézier segments whose tangents are horizontal at each point.

    Only the first segment states both control points: SVG's `S` command reflects the previous one.
    """
    (start_x, start_y), (second_x, _) = points[:2]
    first_control_point = ((start_x + second_x) / 2, start_y)
    segments = (
        f"{_format_point(((previous_x + x) / 2, y))} {_format_point((x, y))}"
        for (previous_x, _), (x, y) in pairwise(points)
    )
    return f"{_format_point(points[0])}C{_format_point(first_control_point)} " + "S".join(segments)


def _format_point(point: Point) -> str:
    x, y = point
    return f"{x * _VIEWBOX_SIZE / 100:.0f} {y * _VIEWBOX_SIZE / 100:.0f}"
