"""The dashboard that an alert links to: one incident of any kind, with its evidence and examples."""

from grafana_foundation_sdk.builders.dashboard import TextBoxVariable
from grafana_foundation_sdk.models.common import LineInterpolation, VisibilityMode
from grafana_foundation_sdk.models.dashboard import VariableOption

from deploy.dashboards.dashboard import build_dashboard, build_hidden_variable
from deploy.dashboards.incident_lists import INCIDENT_OVERRIDES, STATE, build_incident_panel
from deploy.dashboards.links import build_dashboard_url, build_link_style
from deploy.dashboards.measures import CHARTED_INDICES, DEFINE_MEASURES, SERIES_ROWS
from deploy.dashboards.panels import build_table_panel, build_time_series_panel
from deploy.dashboards.queries import ALL_MODELS, SqlQuery, format_milliseconds, quote_variable
from deploy.dashboards.styles import HIDDEN_STYLE, TIME_STYLE, WRAPPED_STYLE, build_dashed_style
from deploy.dashboards.window_queries import TIME_STEP, build_metric_query

INCIDENT_ID = quote_variable("incident")
# It includes the incident's id, since Grafana keeps the titles of repeated panels unless their values change.
CHART_ID = "id || '/' || rank"
IS_SELECTED_CHART = f"{CHART_ID} = {quote_variable('chart')}"
CHART_TITLE = "${chart:text}"
MAX_CHART_COUNT = 6  # chosen by hand: two rows

LINK_VARIABLES = ("model", "version", "corpus", "concept")
LINK_OVERRIDES = dict.fromkeys(("dashboard", "end_time", *LINK_VARIABLES), HIDDEN_STYLE)
SUBJECT_LINK_STYLE = build_link_style(
    build_dashboard_url(
        "${__data.fields.dashboard}",
        "from=${__from}&to=${__data.fields.end_time}",
        **{name: name for name in LINK_VARIABLES},
    ),
    "Open its dashboard",
)


def build_link_columns(concept):
    """Return the SQL columns of SUBJECT_LINK_STYLE for a row of `incident`, with the expression `concept`."""
    latest_version = f"SELECT version FROM ({ALL_MODELS}) AS m WHERE model = incident.model ORDER BY last_seen DESC"
    return f"""CASE WHEN model IS NOT NULL THEN 'model' WHEN {concept} IS NOT NULL THEN 'concept'
            WHEN corpus IS NOT NULL THEN 'corpus' ELSE 'pipeline' END AS dashboard,
        CASE WHEN $__timeTo() > now() OR coalesce(model, corpus) IS NULL THEN 'now'
            ELSE {format_milliseconds("$__timeTo()::timestamptz")} END AS end_time,
        coalesce(model, '') AS model, coalesce(corpus, '') AS corpus, coalesce({concept}, '') AS concept,
        coalesce(version, CASE WHEN kind = 'feed' THEN ({latest_version} LIMIT 1) END, '') AS version"""


def format_level(column):
    """Return SQL for a measure's value as text: a share as a percentage, and any other as the explanation has it."""
    percentage = f"round({column}::numeric, CASE WHEN {column} > 0 AND {column} < 1 THEN 1 ELSE 0 END) || '%'"
    return f"CASE WHEN is_share THEN {percentage} ELSE levels ->> '{column}' END"


SUMMARY_PANEL = build_table_panel(
    "Incident",
    "The sentence of its latest alert. Give the id above to `driftwire ack`, `mute`, `accept`, `explain` or `export`.",
    f"SELECT concat_ws(' Resolved: ', summary, resolution) AS summary FROM incidents WHERE id = {INCIDENT_ID}",
    empty_text="No incident has this id",
    width=12,
    height=5,
    overrides={"summary": WRAPPED_STYLE},
).show_header(False)

STATE_PANEL = build_table_panel(
    "State",
    "The subject links to its own dashboard. The onset is when the change probably began.",
    f"""SELECT severity, {STATE} AS state, subject, onset, {build_link_columns("concept")}
    FROM incidents AS incident WHERE id = {INCIDENT_ID}""",
    empty_text="None",
    width=12,
    height=5,
    overrides=INCIDENT_OVERRIDES | LINK_OVERRIDES | {"subject": SUBJECT_LINK_STYLE},
)

# The measures, the concepts of a `corpus` incident, the explanation's other values, and a feed's last record.
EVIDENCE_PANEL = build_table_panel(
    "Evidence",
    "The alert's own figures, before and after the onset. A neighbour's is its share of the concept's documents.",
    f"""{DEFINE_MEASURES}
    SELECT measure, before, after, {build_link_columns("coalesce(linked_concept, concept)")} FROM incident, LATERAL (
        SELECT 1 AS part, rank AS position, label AS measure, {format_level("before")} AS before,
            {format_level("after")} AS after, levels ->> 'concept' AS linked_concept
        FROM measures WHERE levels ? 'after'
        UNION ALL SELECT 2, position, name, NULL, 'affected', name
        FROM jsonb_array_elements_text(explanation -> 'concepts') WITH ORDINALITY AS names (name, position)
        UNION ALL SELECT 3, 0, replace(key, '_', ' '), NULL, value #>> '{{}}',
            CASE WHEN key = 'successor' THEN value #>> '{{}}' END
        FROM jsonb_each(explanation - ARRAY['share', 'share_before'] || coalesce(explanation -> 'details', '{{}}'))
        WHERE jsonb_typeof(value) IN ('string', 'number')
        UNION ALL SELECT 4, 0, 'last record', NULL,
            to_char(max(last_seen) AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI'), NULL
        FROM (
            SELECT last_seen FROM ({ALL_MODELS}) AS m WHERE model = incident.model
            UNION ALL SELECT last_seen FROM concepts WHERE corpus = incident.corpus
        ) AS statuses WHERE kind = 'feed' HAVING count(*) > 0
    ) AS evidence ORDER BY part, position, measure""",
    empty_text="None",
    width=12,
    overrides=LINK_OVERRIDES
    | {
        "measure": SUBJECT_LINK_STYLE,
        "before": {"custom.width": 90},
        "after": WRAPPED_STYLE | {"custom.width": 160},
    },
)

EXAMPLE_PANEL = build_table_panel(
    "Examples",
    "Records that show the change. `driftwire explain` with the incident's id also prints the texts of predictions.",
    f"""SELECT coalesce(example ->> 'id', example #>> '{{}}') AS id,
        coalesce(example ->> 'title', example ->> 'excerpt') AS text,
        substring(example ->> 'url' FROM '^https?://.*') AS url
    FROM incidents, jsonb_array_elements(jsonb_strip_nulls(explanation) -> 'examples') AS example
    WHERE id = {INCIDENT_ID}""",
    empty_text="None. For rejected records, run: driftwire dead-letters",
    width=12,
    overrides={
        "id": WRAPPED_STYLE | {"custom.width": 180},
        "text": WRAPPED_STYLE,
        "url": {"custom.width": 120, "links": [{"title": "Open", "url": "${__value.raw:raw}", "targetBlank": True}]},
    },
)

CHART_PANEL = (
    build_time_series_panel(
        CHART_TITLE,
        "The dashed lines are the alert's figures. A window is drawn once it is full, and averages all its records, so "
        "it shows a change later than the alert. A neighbour is drawn only for bins that list it among their top ten.",
        build_metric_query(f"""{DEFINE_MEASURES}
            SELECT {TIME_STEP}, 'measured' AS metric,
                sum(scale * numerator) / nullif(sum(denominator) FILTER (WHERE numerator IS NOT NULL), 0) AS value
            FROM measures AS measure, LATERAL ({SERIES_ROWS}) AS series
            WHERE {IS_SELECTED_CHART} GROUP BY 1"""),
        SqlQuery(f"""{DEFINE_MEASURES}
            SELECT time, metric, value FROM measures, LATERAL (VALUES
                (least($__timeFrom(), onset), 'before', before), (onset, 'before', before), (onset, 'after', after),
                (greatest(opened, coalesce(
                    (explanation #>> '{{periods,after,end}}')::timestamptz, resolved, least($__timeTo(), now())
                )), 'after', after)
            ) AS levels (time, metric, value) WHERE {IS_SELECTED_CHART} AND value IS NOT NULL ORDER BY 1"""),
        unit="none",
        width=24,
        overrides={"before": build_dashed_style("text"), "after": build_dashed_style("yellow")},
    )
    .line_interpolation(LineInterpolation.STEP_BEFORE)
    .line_width(2)
    .show_points(VisibilityMode.AUTO)
    .repeat("chart")
    .max_per_row(3)
)

HISTORY_PANEL = build_table_panel(
    "History",
    "Each event of the incident, the newest first. Events of a muted or backfilled incident are not published.",
    f"""SELECT time, split_part(type, '.', 3) AS event, data ->> 'severity' AS severity,
        coalesce(data ->> 'resolution', data ->> 'summary') AS summary, data ->> 'acknowledged_by' AS "acknowledged by"
    FROM incident_events, LATERAL (SELECT event -> 'data' AS data) AS alert WHERE incident = {INCIDENT_ID}
    ORDER BY (data -> 'revision')::int DESC LIMIT 200""",
    empty_text="None",
    overrides=INCIDENT_OVERRIDES
    | {"time": TIME_STYLE, "event": {"custom.width": 90}, "acknowledged by": {"custom.width": 150}},
)

DASHBOARD = build_dashboard(
    title="Incident",
    description="One incident: its sentence, state, evidence and examples.",
    time_range="24h",
    panels=[
        SUMMARY_PANEL,
        STATE_PANEL,
        EVIDENCE_PANEL,
        EXAMPLE_PANEL,
        CHART_PANEL,
        build_incident_panel(
            "Incidents with the same cause",
            f"""id <> {INCIDENT_ID}
            AND coalesce(cause, id) = (SELECT coalesce(cause, id) FROM incidents WHERE id = {INCIDENT_ID})""",
            height=8,
            empty_text="None",
        ),
        HISTORY_PANEL,
    ],
    variables=[
        TextBoxVariable("incident").label("Incident"),
        build_hidden_variable(
            "chart",
            f"""{DEFINE_MEASURES}
            SELECT {CHART_ID} AS __value, label || CASE WHEN is_share THEN ' (%)' ELSE '' END AS __text
            FROM measures WHERE measure_index = ANY (ARRAY{CHARTED_INDICES})
            ORDER BY rank LIMIT {MAX_CHART_COUNT}""",
        )
        .multi(True)
        .include_all(True)
        .current(VariableOption(text="All", value="$__all")),
    ],
    incident_filters={CHART_TITLE: f"id = {INCIDENT_ID}"},
)
