"""The dashboard of one model version."""

from functools import partial
from typing import get_args

from grafana_foundation_sdk.models.common import GraphDrawStyle

from deploy.dashboards.dashboard import build_dashboard, build_variable
from deploy.dashboards.incident_lists import OVERLAPS_TIME_RANGE, build_incident_panel, select_named_keys
from deploy.dashboards.links import MODEL_WINDOWS, build_dashboard_url, build_link_style
from deploy.dashboards.panels import (
    build_last_record_panel,
    build_share_panel,
    build_stat_panel,
    build_table_panel,
    build_time_series_panel,
    build_volume_panel,
)
from deploy.dashboards.queries import ALL_MODELS, SqlQuery, build_scalar_query, build_variable_filter, quote_variable
from deploy.dashboards.styles import (
    COUNT_STYLE,
    HIDDEN_STYLE,
    SHARE_STYLE,
    TIME_STYLE,
    WRAPPED_STYLE,
    build_band_overrides,
    build_dashed_style,
)
from deploy.dashboards.window_queries import (
    MAX_SERIES_COUNT,
    TIME_FILTER,
    TIME_STEP,
    build_key_query,
    build_metric_query,
    build_volume_query,
    build_window_query,
)
from driftwire.models.inputs.explanation import FormatType

FORMAT_TYPES = list(get_args(FormatType.__value__))
MODEL_FILTER = build_variable_filter("model")
VERSION_FILTER = build_variable_filter("model", "version")
INCIDENT_FILTER = f"{MODEL_FILTER} AND coalesce(version, '') = {quote_variable('version')}"
VERSION_NAME = "coalesce(nullif(version, ''), '(none)')"
LABELLED_ACCURACY = "sum(correct)::float / nullif(sum(labelled), 0)"
build_status_query = partial(build_scalar_query, f"({ALL_MODELS}) AS m", VERSION_FILTER)
build_margin_query = partial(build_window_query, "margin_windows", VERSION_FILTER)
build_segment_query = partial(
    build_key_query,
    "margin_windows",
    VERSION_FILTER,
    "segments",
    count="value -> 'records'",
    total="records",
    named_keys=select_named_keys(INCIDENT_FILTER, "explanation ->> 'segment'"),
    key_filter=f"{quote_variable('segment')} IN ('', key)",
)


def build_evidence_panel(title, window_table, width):
    return build_time_series_panel(
        title,
        "The highest evidence in each step. An incident opens at the threshold, and its window is drawn once it is "
        "full. Accuracy, rollouts and the labels of a multi-label model have tests of their own.",
        build_window_query(window_table, VERSION_FILTER, "max(evidence) AS evidence, min(threshold) AS threshold"),
        width=width,
        overrides={"threshold": build_dashed_style("red") | {"custom.showPoints": "never"}},
    )


def build_signal_panel(column, description):
    query = build_metric_query(f"""SELECT {TIME_STEP}, '{column}' AS metric, avg({column}) AS value FROM margin_windows
        WHERE {VERSION_FILTER} AND {TIME_FILTER} AND {column} IS NOT NULL GROUP BY 1""")
    return build_time_series_panel(column.capitalize(), description, query, width=8)


def build_version_panel(title, description, aggregate, unit):
    """Draw points, since the steps of versions that share the traffic alternate."""
    query = SqlQuery(f"""SELECT {TIME_STEP}, {VERSION_NAME} AS metric, {aggregate} AS value FROM margin_windows
        WHERE {MODEL_FILTER} AND {TIME_FILTER} AND version = ANY (ARRAY(
            SELECT version FROM models WHERE {MODEL_FILTER} AND first_seen <= $__timeTo()
            ORDER BY last_seen DESC LIMIT {MAX_SERIES_COUNT}
        )) GROUP BY 1, 2 ORDER BY 1""")
    return build_time_series_panel(title, description, query, unit=unit).draw_style(GraphDrawStyle.POINTS).point_size(4)


def build_input_query(metric_rows):
    """Return the mean of each (metric, value) that the SQL `metric_rows` gives for a window, unless it is null."""
    return build_metric_query(f"""SELECT {TIME_STEP}, metric, avg(value) AS value
        FROM input_windows, LATERAL ({metric_rows}) AS metrics (metric, value)
        WHERE {VERSION_FILTER} AND {TIME_FILTER} AND value IS NOT NULL GROUP BY 1, 2""")


STATUS_PANELS = [
    build_stat_panel("Predictions", "Since it was first seen.", build_status_query("records"), width=4),
    build_stat_panel(
        "Warm-up left", "Predictions until it can raise an incident.", build_status_query("needed"), width=4
    ),
    build_stat_panel(
        "Estimated accuracy",
        "Of its latest 250 predictions. It needs no labels.",
        build_status_query("estimated_accuracy"),
        "percentunit",
        width=5,
        empty_text="No estimate",
    ),
    build_stat_panel(
        "Labelled accuracy",
        "Of its latest 480 labels or, during an `accuracy` incident, of those since the fall.",
        build_status_query("recent_accuracy"),
        "percentunit",
        width=5,
        empty_text="No labels",
    ),
    build_last_record_panel("Last prediction", f"({ALL_MODELS})", VERSION_FILTER, MODEL_WINDOWS),
    build_incident_panel("Incidents", f"({INCIDENT_FILTER} OR {MODEL_FILTER} AND kind = 'feed')", height=7),
]

OUTPUT_PANELS = [
    build_time_series_panel(
        "Margin distribution",
        "The size of the margin. It shrinks on text that is unlike the training data. `margin` incidents are shaded.",
        build_margin_query('avg(p10) AS "10th percentile", avg(p50) AS median, avg(p90) AS "90th percentile"'),
        overrides=build_band_overrides("10th percentile", "90th percentile"),
    ),
    build_time_series_panel(
        "Accuracy",
        "The estimate needs no labels, and is shown with its range. Labels count when they arrive. "
        "`accuracy` incidents are shaded.",
        build_margin_query(f"""avg(estimated_accuracy) AS estimated,
            avg(accuracy_low) AS low, avg(accuracy_high) AS high, {LABELLED_ACCURACY} AS labelled"""),
        unit="percentunit",
        overrides=build_band_overrides("low", "high"),
    ),
    build_evidence_panel("Evidence of change", "margin_windows", width=8),
    build_share_panel(
        "Class mix",
        "The share of each class: those that its latest incidents name, then the most predicted.",
        build_key_query(
            "margin_windows",
            VERSION_FILTER,
            "classes",
            count="value",
            total="records",
            named_keys=select_named_keys(
                INCIDENT_FILTER, "explanation ->> 'moved_class'", "explanation #>> '{new_classes,0}'"
            ),
        ),
        width=8,
    ),
    build_volume_panel(
        "Volume",
        "A silence opens a `feed` incident. Other changes in volume raise none.",
        build_volume_query("margin_windows", VERSION_FILTER, "records", "predictions an hour"),
        build_volume_query("input_windows", VERSION_FILTER, "records", "with a text or embedding"),
    ),
    build_signal_panel("spread", "The standard deviation of the margin's size."),
    build_signal_panel("confidence", "The margin's size, in standard deviations. It needs the field `variance`."),
    build_signal_panel("novelty", "`variance` over `squared_norm`. It rises with words that were rare in training."),
    build_signal_panel("length", "The mean `squared_norm`."),
    build_signal_panel(
        "variance", "The mean `variance`. It is tested instead of length if there is no `squared_norm`."
    ),
    build_time_series_panel(
        "A-distance",
        "The 2010 paper's distance between the reference window and the latest, from 0 to 2.",
        build_margin_query('max(a_distance) AS "A-distance"'),
        width=8,
    ),
    build_time_series_panel(
        "Margin by segment",
        "The mean size of the margin in the selected segment, or in the largest. It needs the field `segment`.",
        build_segment_query(mean="value ->> 'mean'"),
    ),
    build_share_panel("Segment mix", "The share of the selected segment, or of the largest.", build_segment_query()),
]

VERSION_PANELS = [
    build_table_panel(
        "Versions",
        "The model's versions side by side, over their windows in the time range. Accuracy is estimated and labelled.",
        f"""SELECT {VERSION_NAME} AS name, sum(records) AS predictions, avg(mean) AS "mean margin",
            avg(estimated_accuracy) AS estimated, {LABELLED_ACCURACY} AS labelled, sum(labelled) AS labels,
            min(started) AS "from", max(ended) AS "to", model, version
        FROM margin_windows WHERE {MODEL_FILTER} AND {TIME_FILTER} GROUP BY model, version ORDER BY max(ended) DESC""",
        empty_text="No data in this time range",
        height=5,
        overrides={
            "name": build_link_style(
                build_dashboard_url("model", "${__url_time_range}", model="model", version="version")
            ),
            "mean margin": {"custom.width": 120, "decimals": 2},
        }
        | dict.fromkeys(("predictions", "labels"), COUNT_STYLE)
        | dict.fromkeys(("estimated", "labelled"), SHARE_STYLE | {"custom.width": 90, "decimals": 1})
        | dict.fromkeys(("from", "to"), TIME_STYLE)
        | dict.fromkeys(("model", "version"), HIDDEN_STYLE),
    ),
    build_version_panel("Margin by version", "The mean size of the margin.", "avg(mean)", "short"),
    build_version_panel("Accuracy by version", "On labels.", LABELLED_ACCURACY, "percentunit"),
]

INPUT_PANELS = [
    build_time_series_panel(
        "Input novelty",
        "The share of words that no recent text holds, and an embedding's similarity to its nearest recent one. "
        "It needs the field `text` or `embedding`. `input` incidents are shaded.",
        build_input_query("VALUES ('unfamiliar words', unfamiliar_share), ('similarity', neighbour_similarity)"),
        unit="percentunit",
        width=8,
    ),
    build_evidence_panel("Evidence of change in the input", "input_windows", width=8),
    build_time_series_panel(
        "Affected input",
        "The share of records that an open incident describes, of near-duplicates, and of each format problem.",
        build_input_query(f"""VALUES ('affected', affected_share), ('near-duplicates', duplicate_share)
            UNION ALL SELECT name, coalesce((formats -> name)::float / records, 0)
            FROM unnest(ARRAY{FORMAT_TYPES}) AS name"""),
        unit="percentunit",
        width=8,
    ),
    build_time_series_panel(
        "Text length", "It falls if texts are truncated.", build_input_query("VALUES ('characters', mean_length)")
    ),
    build_table_panel(
        "Terms that changed",
        "Each term's share of the texts before and after the onset of the latest `input` incident in the time range.",
        f"""SELECT term, before, after FROM (
                SELECT explanation FROM incidents WHERE kind = 'input' AND {INCIDENT_FILTER} AND {OVERLAPS_TIME_RANGE}
                ORDER BY opened DESC LIMIT 1
            ) AS latest, jsonb_to_recordset(explanation -> 'terms') AS terms (term text, before float, after float)""",
        empty_text="No incident in this time range",
        width=12,
        overrides={"term": WRAPPED_STYLE} | dict.fromkeys(("before", "after"), SHARE_STYLE | {"decimals": 1}),
    ),
]

DASHBOARD = build_dashboard(
    title="Model",
    description="One model version: its incidents, outputs, accuracy, segments, other versions and input.",
    time_range="24h",
    panels=[*STATUS_PANELS, *OUTPUT_PANELS, *VERSION_PANELS, *INPUT_PANELS],
    variables=[
        build_variable("model", f"SELECT model FROM ({ALL_MODELS}) AS m GROUP BY 1 ORDER BY sum(records) DESC"),
        build_variable(
            "version",
            f"""SELECT version AS __value, {VERSION_NAME} AS __text
            FROM ({ALL_MODELS}) AS m WHERE {MODEL_FILTER} ORDER BY last_seen DESC""",
        ),
        build_variable(
            "segment",
            f"""SELECT '' AS __value, '(largest)' AS __text UNION SELECT name, name FROM (
                SELECT segments FROM margin_windows WHERE {VERSION_FILTER} ORDER BY number DESC LIMIT 200
            ) AS latest, jsonb_object_keys(segments) AS name ORDER BY 1""",
        ),
    ],
    incident_filters={
        title: f"{INCIDENT_FILTER} AND kind = '{kind}'"
        for title, kind in (("Margin distribution", "margin"), ("Accuracy", "accuracy"), ("Input novelty", "input"))
    },
)
