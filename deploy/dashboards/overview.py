"""The home dashboard: open incidents, and the status of every model and drifting concept."""

from deploy.dashboards.dashboard import build_dashboard, build_hidden_variable
from deploy.dashboards.incident_lists import SEVERITY_RANK, build_incident_panel
from deploy.dashboards.links import CONCEPT_WINDOWS, MODEL_WINDOWS, build_subject_overrides, build_time_range_column
from deploy.dashboards.panels import RED_BELOW_ONE, RED_FROM_ONE, build_event_panel, build_stat_panel, build_table_panel
from deploy.dashboards.queries import ALL_MODELS, SqlQuery, build_instant_query, build_scalar_query
from deploy.dashboards.styles import COUNT_STYLE, SHARE_STYLE, STATUS_STYLE, TIME_STYLE, WRAPPED_STYLE

# A `feed` incident has no version, and concerns each version of its model.
RANKED_MODELS = f"""SELECT * FROM (
        SELECT DISTINCT ON (m.model, m.version) m.*, severity, explanation ->> 'problem' = 'silence' AS is_silent
        FROM ({ALL_MODELS}) AS m LEFT JOIN incidents ON resolved IS NULL AND incidents.model = m.model
            AND (kind = 'feed' OR coalesce(incidents.version, '') = m.version)
        ORDER BY m.model, m.version, {SEVERITY_RANK}, is_silent DESC NULLS LAST
    ) AS worst ORDER BY {SEVERITY_RANK}, records DESC LIMIT 200"""
RANKED_CONCEPTS = f"""SELECT concepts.*, severity FROM concepts JOIN incidents USING (corpus, concept)
    WHERE kind = 'concept' AND resolved IS NULL ORDER BY {SEVERITY_RANK}, change DESC NULLS LAST LIMIT 50"""

DASHBOARD = build_dashboard(
    title="Overview",
    description="Open incidents, the concepts that are drifting, and the health of each model.",
    time_range="7d",
    panels=[
        build_stat_panel(
            "Open incidents",
            "Muted ones too, but not backfilled ones, which come from an archive.",
            build_scalar_query("incidents", "resolved IS NULL AND NOT backfilled", "count(*)"),
            colors=RED_FROM_ONE,
        ),
        build_stat_panel(
            "Models", "Each version counts once.", build_scalar_query(f"({ALL_MODELS}) AS m", "true", "count(*)")
        ),
        build_stat_panel("Concepts", "Over all corpora.", build_scalar_query("concepts", "true", "count(*)")),
        build_stat_panel(
            "Workers",
            "Those that answer Prometheus now, whatever the time range. Without one, nothing here is updated.",
            build_instant_query('sum(up{job="driftwire"} @ ${now}) or vector(0)'),
            colors=RED_BELOW_ONE,
        ),
        build_incident_panel("Open incidents", "resolved IS NULL", height=10, empty_text="No open incidents"),
        build_table_panel(
            "Model health",
            "Models with an open incident come first, then the busiest. At most 200 are listed. "
            "Accuracy is estimated without labels, and measured on recent labels.",
            f"""SELECT model, version, CASE WHEN is_silent THEN 'silent' WHEN severity IS NOT NULL THEN severity
                    WHEN needed > 0 THEN 'warming up' ELSE 'healthy' END AS health,
                estimated_accuracy AS estimated, recent_accuracy AS labelled, records AS predictions,
                last_seen AS "last seen", {build_time_range_column(MODEL_WINDOWS)}
            FROM ({RANKED_MODELS}) AS status""",
            empty_text="No predictions yet",
            width=17,
            height=9,
            overrides=build_subject_overrides("model", "model", "version")
            | {"version": WRAPPED_STYLE | {"custom.width": 80}, "health": STATUS_STYLE}
            | {"predictions": COUNT_STYLE, "last seen": TIME_STYLE}
            | dict.fromkeys(("estimated", "labelled"), SHARE_STYLE | {"custom.width": 90}),
        ),
        build_table_panel(
            "Top drifting concepts",
            "Concepts with an open incident: the most severe first, then those that changed most of late.",
            f"""SELECT concept, corpus, severity, {build_time_range_column(CONCEPT_WINDOWS)}
            FROM ({RANKED_CONCEPTS}) AS status""",
            empty_text="No concept is drifting",
            width=7,
            height=9,
            overrides=build_subject_overrides("concept", "corpus", "concept")
            | {"corpus": WRAPPED_STYLE | {"custom.width": 90}, "severity": STATUS_STYLE | {"custom.width": 80}},
        ),
        build_event_panel(
            "Incidents opened",
            "By kind, at the event time of the deciding record.",
            SqlQuery("""SELECT $__timeGroupAlias(opened, $__interval, 0), kind AS metric, count(*) AS incidents
                FROM incidents WHERE $__timeFilter(opened) GROUP BY 1, 2 ORDER BY 1"""),
            width=24,
        ).decimals(0),
    ],
    # An instant query is otherwise evaluated at the end of the time range, which may be past or future.
    variables=[build_hidden_variable("now", "SELECT extract(epoch FROM now())::bigint::text")],
)
