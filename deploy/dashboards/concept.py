"""The dashboard of one concept in one corpus."""

from functools import partial

from grafana_foundation_sdk.builders.common import ScaleDistributionConfig
from grafana_foundation_sdk.models.common import ScaleDistribution

from deploy.dashboards.corpus import CORPUS_FILTER, CORPUS_VARIABLE
from deploy.dashboards.dashboard import build_dashboard, build_variable
from deploy.dashboards.incident_lists import OVERLAPS_TIME_RANGE, build_incident_panel, select_named_keys
from deploy.dashboards.links import CONCEPT_WINDOWS, build_dashboard_url, build_link_style
from deploy.dashboards.panels import (
    apply_query_style,
    build_last_record_panel,
    build_share_panel,
    build_stat_panel,
    build_table_panel,
    build_time_series_panel,
    build_volume_panel,
)
from deploy.dashboards.queries import SqlQuery, build_scalar_query, build_variable_filter
from deploy.dashboards.styles import HIDDEN_STYLE, POINT_STYLE, SHARE_STYLE, TIME_STYLE, build_dashed_style
from deploy.dashboards.window_queries import TIME_FILTER, build_key_query, build_volume_query, build_window_query

CONCEPT_FILTER = build_variable_filter("corpus", "concept")
BIN_FILTER = f"{CONCEPT_FILTER} AND bins = 'flexible'"
INCIDENT_FILTER = f"{CONCEPT_FILTER} AND kind = 'concept'"
build_status_query = partial(build_scalar_query, "concepts", CONCEPT_FILTER)
build_bin_query = partial(build_window_query, "concept_windows", BIN_FILTER)

NEIGHBOUR_URL = build_dashboard_url("concept", "${__url_time_range}", corpus="corpus", concept="neighbour")
NEIGHBOUR_OVERRIDES = {"neighbour": build_link_style(NEIGHBOUR_URL), "corpus": HIDDEN_STYLE}

NEIGHBOUR_PANELS = [
    build_share_panel(
        "Neighbours",
        "The share of its documents that each neighbour is in: those that its latest incidents name, then the most "
        "frequent. A bin lists only its top ten, so a neighbour is not drawn where it is rarer. Shares overlap.",
        build_key_query(
            "concept_windows",
            BIN_FILTER,
            "neighbours",
            count="value",
            total="documents",
            named_keys=select_named_keys(
                INCIDENT_FILTER, "explanation #>> '{gained,0,concept}'", "explanation #>> '{lost,0,concept}'"
            ),
        ),
        width=17,
    ),
    build_table_panel(
        "Latest neighbours",
        "The top ten of the last bin in the time range, with their shares of its documents.",
        f"""SELECT key AS neighbour, value::float / documents AS share, corpus FROM (
            SELECT * FROM concept_windows WHERE {BIN_FILTER} AND {TIME_FILTER} ORDER BY number DESC LIMIT 1
        ) AS latest, jsonb_each(neighbours) ORDER BY 2 DESC, 1""",
        empty_text="No data in this time range",
        width=7,
        overrides=NEIGHBOUR_OVERRIDES | {"share": SHARE_STYLE},
    ),
    build_table_panel(
        "Neighbours gained and lost",
        "As its incidents in the time range report them, the newest first: shares of its documents around the onset.",
        f"""SELECT onset, change, item ->> 'concept' AS neighbour, (item -> 'before')::float AS before,
            (item -> 'after')::float AS after, corpus
        FROM incidents, unnest(ARRAY['gained', 'lost']) AS change,
            jsonb_array_elements(explanation -> change) WITH ORDINALITY AS items (item, position)
        WHERE {INCIDENT_FILTER} AND {OVERLAPS_TIME_RANGE} AND position <= 3 ORDER BY opened DESC, change, position""",
        empty_text="No incident in this time range",
        width=12,
        overrides=NEIGHBOUR_OVERRIDES
        | {"onset": TIME_STYLE, "change": {"custom.width": 80}, "before": SHARE_STYLE, "after": SHARE_STYLE},
    ),
]

EVIDENCE_PANEL = (
    build_time_series_panel(
        "Evidence of change",
        "As multiples of each test's threshold. A point is the test that opened an incident. The line is the size of a "
        "sudden change: above the threshold it is tested for significance. Other tests do not need it.",
        build_bin_query("""max(evidence / nullif(threshold, 0)) AS "sudden change", 1 AS threshold"""),
        SqlQuery(f"""SELECT opened AS time, 'opened by the ' || (explanation ->> 'detector') || ' test' AS metric,
            (explanation -> 'evidence')::float / (explanation -> 'threshold')::float AS value
        FROM incidents WHERE {INCIDENT_FILTER} AND $__timeFilter(opened) AND explanation ? 'detector' ORDER BY 1"""),
        overrides={"threshold": build_dashed_style("red") | {"custom.showPoints": "never"}},
    )
    .min(0)
    .scale_distribution(ScaleDistributionConfig().type(ScaleDistribution.SYMLOG).linear_threshold(1))
)

DASHBOARD = build_dashboard(
    title="Concept",
    description="One concept: its incidents, its neighbours, the scores of its change, and its volume.",
    time_range="30d",
    panels=[
        build_stat_panel("Documents", "Since it was first seen.", build_status_query("documents")),
        build_stat_panel("Warm-up left", "Documents until it can raise an incident.", build_status_query("needed")),
        build_stat_panel(
            "Recent change",
            "From its baseline, which an incident resets. Comparable between rare and frequent concepts.",
            build_status_query("change"),
            empty_text="Too few documents",
        ).decimals(2),
        build_last_record_panel("Last document", "concepts", CONCEPT_FILTER, CONCEPT_WINDOWS),
        build_incident_panel(
            "Incidents", f"({CONCEPT_FILTER} OR {CORPUS_FILTER} AND kind = 'feed' AND resolved IS NULL)"
        ),
        *NEIGHBOUR_PANELS,
        apply_query_style(EVIDENCE_PANEL, "B", POINT_STYLE),
        build_time_series_panel(
            "Similarity to the bin before",
            "The 2017 paper's scores. Cosine falls and KL divergence rises with a change; small bins add noise.",
            build_bin_query('avg(cosine) AS "cosine, tf-idf", avg(plain_cosine) AS cosine, avg(kl) AS "KL divergence"'),
            width=8,
            overrides={"KL divergence": {"custom.axisPlacement": "right"}},
        ),
        build_time_series_panel(
            "Context margin",
            "How well each new document fits the concept's past. It falls with a new meaning, and not with volume.",
            build_bin_query('avg(context_margin) AS "context margin"'),
            width=8,
        ),
        build_volume_panel(
            "Volume",
            "A change in volume alone raises no incident.",
            build_volume_query("concept_windows", BIN_FILTER, "documents", "documents an hour"),
        ),
    ],
    variables=[
        CORPUS_VARIABLE,
        # The limit keeps the drop-down list usable. Users can type any other concept.
        build_variable(
            "concept",
            f"""SELECT concept FROM concepts WHERE {CORPUS_FILTER}
            ORDER BY concept IN (SELECT concept FROM incidents WHERE concept IS NOT NULL) DESC, documents DESC
            LIMIT 5000""",
        ),
    ],
    incident_filters={"Context margin": INCIDENT_FILTER},
)
