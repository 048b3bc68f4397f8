"""The margin monitor's view. Its subjects are model versions."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from driftwire.agents.formatting import format_count
from driftwire.agents.report.chart_builder import COLOR_COUNT, ChartBuilder, assign_colors, sum_counts
from driftwire.agents.report.charts import Chart, Series
from driftwire.agents.report.queries import StoredRow
from driftwire.agents.report.views.base import Section, SubjectMatch
from driftwire.agents.report.views.model_versions import ModelVersionExplanation, ModelVersionView
from driftwire.agents.report.views.statuses import select_totals
from driftwire.agents.report.window_history import WindowHistory
from driftwire.agents.store.schema import get_table
from driftwire.models.margins.rows import LABEL_WINDOWS, MARGIN_WINDOWS, MODELS

_TEMPLATE = "views/margins.html"
# The signals other than the margin. Each name is a window's column, and a name in an explanation's `signals`.
_SIGNAL_LABELS = {
    "confidence": "mean margin, in standard deviations",
    "spread": "standard deviation of the margin",
    "novelty": "mean variance over squared norm",
    "length": "mean squared norm",
    "variance": "mean variance",
}


class MarginView(ModelVersionView):
    template = _TEMPLATE
    position = 1
    status_table = get_table(MODELS)
    window_table = get_table(MARGIN_WINDOWS)

    def build_section(self) -> Section:
        statuses = self.select_monitored_models()
        totals = select_totals(self.connection, self.status_table.c.records)
        return Section(
            anchor="models",
            title="Models",
            row_count=statuses.total_count,
            content={"entries": self.build_entries(statuses.rows), "omitted_count": statuses.omitted_count},
            totals={"Models": totals.subject_count, "Predictions": totals.record_count},
            event_times=totals.event_times,
            warmup=self.build_warmup_list("prediction"),
        )

    def build_trend_chart(self, builder: ChartBuilder) -> Chart | None:
        return _build_margin_chart(builder)

    def build_incident_chart(self, incident: StoredRow) -> Chart | None:
        if moved_labels := incident.explanation.get("moved_labels"):
            return self._build_label_chart(incident, moved_labels[0])
        windows = self.get_history(incident.model, incident.version or "").select_around(incident.onset)
        if not windows:
            return None
        builder = ChartBuilder(windows, [incident.onset])
        if incident.kind == "accuracy":
            return _build_accuracy_chart(builder)
        return _build_leading_signal_chart(builder, incident.explanation) or _build_margin_chart(builder)

    def get_examples(self, incident: StoredRow) -> Sequence[str]:
        return incident.explanation.get("examples") or ()

    def explain_subject(self, match: SubjectMatch) -> ModelExplanation:
        return self.create_explanation(ModelExplanation, match)

    def _build_label_chart(self, incident: StoredRow, label: Mapping[str, Any]) -> Chart | None:
        key = {"model": incident.model, "version": incident.version or "", "label": label["name"]}
        windows = WindowHistory(self.connection, get_table(LABEL_WINDOWS), **key).select_around(incident.onset)
        if not windows:
            return None
        builder, title = ChartBuilder(windows, [incident.onset]), f"The label {label['name']}"
        if label["has_share_moved"]:
            shares = Series("predictions that have it", "color0", builder.compute_means("share"))
            return builder.build_line_chart(title, shares, tick_format=".0%")
        return builder.build_score_chart(title, {"mean": "mean margin", "predicted_mean": "where it is predicted"})


class ModelExplanation(ModelVersionExplanation):
    template = _TEMPLATE
    record_noun = "prediction"
    sparkline_labels: ClassVar[Mapping[str, str]] = {
        "p50": "median margin",
        "a_distance": "A-distance",
        "estimated_accuracy": "estimated accuracy",
        "evidence": "evidence",
    }

    def describe_details(self) -> list[str]:
        status = self.status
        reading = status.score_kind and f"Its scores are read as: {status.score_kind}."
        return list(filter(None, [reading, status.warning, _describe_accuracy(status)]))

    def build_charts(self, builder: ChartBuilder) -> list[Chart | None]:
        return [
            _build_margin_chart(builder),
            builder.build_evidence_chart(),
            _build_accuracy_chart(builder),
            builder.build_score_chart("A-distance from the reference", {"a_distance": "A-distance"}),
            _build_class_chart(
                builder, [name for row in self.incidents.rows for name in _list_classes(row.explanation)]
            ),
            *(_build_signal_chart(builder, name) for name in _SIGNAL_LABELS),
            builder.build_volume_chart("records", "predictions a day"),
        ]


def _describe_accuracy(status: StoredRow) -> str | None:
    labels = format_count(status.labelled, "label")
    if status.estimated_accuracy is None:
        return (
            f"It has {labels}, too few or too unlike its latest predictions for an estimate."
            if status.labelled
            else None
        )
    interval = "" if status.accuracy_low is None else f" ({status.accuracy_low:.0%} to {status.accuracy_high:.0%})"
    return (
        f"The estimated accuracy of its latest predictions is {status.estimated_accuracy:.0%}{interval}, from {labels}."
    )


def _build_margin_chart(builder: ChartBuilder) -> Chart | None:
    return builder.build_line_chart(
        "Size of the margin",
        Series("10th to 90th percentile", "color0", builder.compute_means("p10"), builder.compute_means("p90")),
        Series("median", "color0", builder.compute_means("p50")),
    )


def _build_leading_signal_chart(builder: ChartBuilder, explanation: Mapping[str, Any]) -> Chart | None:
    """Return None for the margin itself."""
    if signals := explanation.get("signals"):
        name = signals[0].get("name")
        return _build_signal_chart(builder, name) if name in _SIGNAL_LABELS else None
    return _build_class_chart(builder, _list_classes(explanation)) if explanation.get("classes") else None


def _build_signal_chart(builder: ChartBuilder, name: str) -> Chart | None:
    return builder.build_score_chart(name.capitalize(), {name: _SIGNAL_LABELS[name]})


def _list_classes(explanation: Mapping[str, Any]) -> list[str]:
    """Return the classes that an incident names."""
    return list(filter(None, [explanation.get("moved_class"), *(explanation.get("new_classes") or ())]))


def _build_accuracy_chart(builder: ChartBuilder) -> Chart | None:
    label_counts = zip(builder.compute_sums("correct"), builder.compute_sums("labelled"), strict=True)
    accuracies = [correct / labelled if labelled else None for correct, labelled in label_counts]
    lower_bounds, upper_bounds = builder.compute_means("accuracy_low"), builder.compute_means("accuracy_high")
    return builder.build_line_chart(
        "Accuracy",
        Series("range of the estimate", "color2", lower_bounds, upper_bounds),
        Series("estimated without labels", "color2", builder.compute_means("estimated_accuracy")),
        Series("labelled", "foreground", accuracies),
        tick_format=".0%",
    )


def _build_class_chart(builder: ChartBuilder, named_classes: Sequence[str]) -> Chart | None:
    """Draw `named_classes`, however rare, and then the most frequent."""
    class_counts = sum_counts(window.classes for window in builder.windows)
    names = sorted(class_counts, key=lambda name: (name not in named_classes, -class_counts[name]))[:COLOR_COUNT]
    return builder.build_streamgraph(
        "Predicted classes",
        counts_column="classes",
        size_column="records",
        names=names,
        css_classes=assign_colors(names),
    )
