"""The dashboard of one corpus: its incidents, and the tags that entered or left its vocabulary."""

from deploy.dashboards.dashboard import build_dashboard, build_variable
from deploy.dashboards.incident_lists import build_incident_panel
from deploy.dashboards.links import CONCEPT_WINDOWS, build_subject_overrides, build_time_range_column
from deploy.dashboards.panels import build_last_record_panel, build_stat_panel, build_table_panel
from deploy.dashboards.queries import build_scalar_query, build_variable_filter
from deploy.dashboards.styles import COUNT_STYLE, HIDDEN_STYLE

CORPUS_FILTER = build_variable_filter("corpus")
CORPUS_VARIABLE = build_variable("corpus", "SELECT corpus FROM concepts GROUP BY 1 ORDER BY sum(documents) DESC")
CORPUS_PERIOD = f"""(
    SELECT min(first_seen) AS first_seen, max(last_seen) AS last_seen FROM concepts WHERE {CORPUS_FILTER}
)"""

# The rule of `driftwire concepts`, which docs/reports.md describes.
IDLE_TIME = f"(SELECT last_seen FROM {CORPUS_PERIOD} AS period) - last_seen"
LONGEST_GAP = f"""SELECT max(duration)
        - CASE WHEN count(duration) > 2 THEN min(duration) FILTER (WHERE is_closed) ELSE interval '0' END
    FROM (
        SELECT ended - lag(ended) OVER (ORDER BY ended) AS duration, is_closed FROM (
            SELECT ended, true AS is_closed FROM {CONCEPT_WINDOWS}
            UNION ALL VALUES (status.first_seen, false), (status.last_seen, false)
        ) AS edges
    ) AS bins"""
IS_IDLE = f"""documents >= 10
    AND (documents - 1) * extract(epoch FROM {IDLE_TIME}) > 20 * extract(epoch FROM last_seen - first_seen)"""
# No gap exceeds a concept's lifetime, so most need no windows read.
IS_NOT_SEASONAL = f"CASE WHEN {IDLE_TIME} > last_seen - first_seen THEN true ELSE {IDLE_TIME} > ({LONGEST_GAP}) END"


def build_tag_panel(title, description, condition, time_column, slow_condition="true"):
    """OFFSET makes PostgreSQL sort first, so it evaluates `slow_condition` only until it has enough rows."""
    return build_table_panel(
        title,
        f"{description} The 100 most used are listed.",
        f"""SELECT concept, documents, to_char({time_column} AT TIME ZONE 'UTC', 'YYYY-MM-DD')
                AS "{time_column.replace("_", " ")}", corpus, {build_time_range_column(CONCEPT_WINDOWS)}
        FROM (
            SELECT * FROM (
                SELECT * FROM concepts WHERE {CORPUS_FILTER} AND {condition} ORDER BY documents DESC, concept OFFSET 0
            ) AS status WHERE {slow_condition} LIMIT 100
        ) AS status""",
        empty_text="None in this time range",
        width=8,
        height=12,
        overrides=build_subject_overrides("concept", "corpus", "concept")
        | {"documents": COUNT_STYLE, time_column.replace("_", " "): {"custom.width": 105}, "corpus": HIDDEN_STYLE},
    )


DASHBOARD = build_dashboard(
    title="Corpus",
    description="One corpus: its incidents, and its new, retired and most used tags.",
    time_range="30d",
    panels=[
        build_stat_panel(
            "Concepts", "Since it was first seen.", build_scalar_query("concepts", CORPUS_FILTER, "count(*)"), width=8
        ),
        build_stat_panel(
            "Monitored concepts",
            "Those that have enough documents to raise an incident.",
            build_scalar_query("concepts", f"{CORPUS_FILTER} AND needed <= 0", "count(*)"),
            width=8,
        ),
        build_last_record_panel("Last document", CORPUS_PERIOD, "true", "concept_windows WHERE false", width=8),
        build_incident_panel("Incidents", CORPUS_FILTER, height=9),
        build_tag_panel("New tags", "First used in the time range.", "$__timeFilter(first_seen)", "first_seen"),
        build_tag_panel(
            "Retired tags",
            "Last used in the time range, and unused since for far longer than their usual gap.",
            f"$__timeFilter(last_seen) AND {IS_IDLE}",
            "last_seen",
            IS_NOT_SEASONAL,
        ),
        build_tag_panel(
            "Tags in use",
            "Their documents are counted since they were first seen.",
            "first_seen <= $__timeTo() AND last_seen >= $__timeFrom()",
            "last_seen",
        ),
    ],
    variables=[CORPUS_VARIABLE],
)
