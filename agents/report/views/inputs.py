"""The input monitor's view. Its subjects are the model versions that send texts or embeddings."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import sqlalchemy as sa

from driftwire.agents.formatting import format_count
from driftwire.agents.report.chart_builder import ChartBuilder
from driftwire.agents.report.charts import Chart, Series
from driftwire.agents.report.queries import StoredRow
from driftwire.agents.report.views.base import Section, SubjectMatch
from driftwire.agents.report.views.model_versions import ModelVersionExplanation, ModelVersionView
from driftwire.agents.report.views.statuses import select_totals
from driftwire.agents.store.schema import get_table
from driftwire.models.inputs.rows import INPUT_MODELS, INPUT_WINDOWS

input_models = get_table(INPUT_MODELS)

_TEMPLATE = "views/inputs.html"
_EMBEDDING_FIELD = "embedding"


class InputView(ModelVersionView):
    template = _TEMPLATE
    position = 1.5
    status_table = input_models
    window_table = get_table(INPUT_WINDOWS)

    def build_section(self) -> Section:
        statuses = self.select_monitored_models()
        query = sa.select(sa.func.sum(input_models.c.texts), sa.func.sum(input_models.c.embeddings))
        text_count, embedding_count = (int(count or 0) for count in self.connection.execute(query).one())
        return Section(
            anchor="inputs",
            title="Inputs",
            row_count=statuses.total_count,
            content={"entries": self.build_entries(statuses.rows), "omitted_count": statuses.omitted_count},
            totals={"Texts": text_count, "Embeddings": embedding_count},
            event_times=select_totals(self.connection, input_models.c.records).event_times,
            warmup=self.build_warmup_list("input"),
        )

    def build_trend_chart(self, builder: ChartBuilder) -> Chart | None:
        return _build_word_chart(builder) or _build_similarity_chart(builder)

    def build_incident_chart(self, incident: StoredRow) -> Chart | None:
        windows = self.get_history(incident.model, incident.version or "").select_around(incident.onset)
        if not windows:
            return None
        builder = ChartBuilder(windows, [incident.onset])
        is_embedding_change = incident.explanation.get("field") == _EMBEDDING_FIELD
        chart = _build_similarity_chart(builder) if is_embedding_change else _build_share_chart(builder)
        return chart or builder.build_evidence_chart()

    def get_examples(self, incident: StoredRow) -> Sequence[Mapping[str, str]]:
        return incident.explanation.get("examples") or ()

    def explain_subject(self, match: SubjectMatch) -> InputExplanation:
        return self.create_explanation(InputExplanation, match)


class InputExplanation(ModelVersionExplanation):
    template = _TEMPLATE
    record_noun = "input"
    scores_title = "Input scores"
    sparkline_labels: ClassVar[Mapping[str, str]] = {
        "unfamiliar_share": "unfamiliar words",
        "neighbour_similarity": "neighbour similarity",
        "mean_length": "text length",
        "duplicate_share": "near-duplicates",
        "evidence": "evidence",
    }

    @property
    def has_texts(self) -> bool:
        return bool(self.status.texts)

    def describe_details(self) -> list[str]:
        status = self.status
        counts = [format_count(status.texts, "text")] if status.texts else []
        if status.embeddings:
            dimensions = f" of {status.dimensions:,} dimensions" if status.dimensions else ""
            counts.append(format_count(status.embeddings, "embedding") + dimensions)
        return [f"It has received {' and '.join(counts)}."] if counts else []

    def build_charts(self, builder: ChartBuilder) -> list[Chart | None]:
        return [
            _build_share_chart(builder),
            _build_similarity_chart(builder),
            builder.build_evidence_chart("Evidence of change in the input"),
            builder.build_score_chart("Length of the texts", {"mean_length": "mean, in characters"}),
        ]


def _build_word_chart(builder: ChartBuilder) -> Chart | None:
    return builder.build_score_chart("Unfamiliar words", {"unfamiliar_share": "share of the words"})


def _build_similarity_chart(builder: ChartBuilder) -> Chart | None:
    return builder.build_score_chart("Embeddings", {"neighbour_similarity": "similarity to the nearest recent one"})


def _build_share_chart(builder: ChartBuilder) -> Chart | None:
    broken_shares = [
        sum(sum(window.formats.values()) for window in step) / (sum(window.records for window in step) or 1)
        for step in builder.steps
    ]
    other_series = [
        Series("unfamiliar words", "color0", builder.compute_means("unfamiliar_share")),
        Series("format problems", "color4", broken_shares),
    ]
    return builder.build_line_chart(
        "Shares of the input",
        Series("records affected by an incident", "color1", builder.compute_means("affected_share")),
        *(series for series in other_series if any(series.values)),
        tick_format=".0%",
    )
