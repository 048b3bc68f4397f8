"""The dashboard of the workers' metrics. Prometheus rules link to its panels by id, so their order matters."""

from deploy.dashboards.dashboard import build_dashboard
from deploy.dashboards.incident_lists import build_incident_panel
from deploy.dashboards.panels import (
    RED_BELOW_ONE,
    RED_FROM_ONE,
    build_event_panel,
    build_stat_panel,
    build_time_series_panel,
)
from deploy.dashboards.queries import PromQlQuery, build_instant_query


def build_rate_query(metric, *labels):
    return PromQlQuery(f"sum by ({', '.join(labels)}) (rate({metric}[$__rate_interval]))", format_legend(labels))


def build_count_panel(title, description, counter, *labels):
    """Draw the exact increase of `counter` in each step. `increase` would miss the first value of a new series.

    A series that is new or was reset counts from zero, unless Prometheus merely was not scraping it a step earlier.
    """
    worker_age = f"time() - {select_worker_series('process_start_time_seconds')}"
    is_observed = f"up offset $__interval == 1 or {worker_age} < $__interval_ms / 1000 + 60"
    increase = f"{counter} - {counter} offset $__interval >= 0 or {counter} and on (instance) ({is_observed})"
    query = PromQlQuery(f"sum by ({', '.join(labels)}) ({increase}) > 0", format_legend(labels))
    return build_event_panel(title, description, query, width=8).decimals(0)


def build_age_panel(title, description, timestamp_metric):
    """The metric ends with its worker, so the query looks back for its last value."""
    query = build_instant_query(f"time() - max(max_over_time({timestamp_metric}[1d]))")
    return build_stat_panel(title, description, query, "s", empty_text="None for a day")


def format_legend(labels):
    return " ".join(f"{{{{{label}}}}}" for label in labels)


def select_worker_series(metric):
    return f'{metric}{{job="driftwire"}}'


DASHBOARD = build_dashboard(
    title="Pipeline",
    description="Rates, lag, rejected and late records, checkpoints, and what the workers use.",
    time_range="1h",
    panels=[
        build_stat_panel(
            "Workers ready",
            "They have their state.",
            build_instant_query("sum(driftwire_ready) or vector(0)"),
            colors=RED_BELOW_ONE,
        ),
        build_stat_panel(
            "Workers not ready",
            "Down, restoring state, or waiting for the broker or the database.",
            build_instant_query(
                f"(count({select_worker_series('up')}) or vector(0)) - (sum(driftwire_ready) or vector(0))"
            ),
            colors=RED_FROM_ONE,
        ),
        build_age_panel("Since the last record", "On any input topic.", "driftwire_last_record_timestamp_seconds"),
        build_age_panel(
            "Since the last checkpoint",
            "A quiet shard needs only one a day.",
            "driftwire_last_checkpoint_timestamp_seconds",
        ),
        build_time_series_panel(
            "Records read",
            "From each input topic.",
            build_rate_query("driftwire_records_total", "stream"),
            unit="cps",
            width=8,
        ),
        build_time_series_panel(
            "Records processed",
            "Their results are stored and published.",
            build_rate_query("driftwire_processed_records_total", "lane"),
            unit="cps",
            width=8,
        ),
        build_time_series_panel(
            "Lag",
            "Records not yet read. In a shard topic, one record is a whole batch. Held ones wait for other partitions.",
            PromQlQuery("sum by (topic) (driftwire_lag_records)", "{{topic}}"),
            PromQlQuery("sum by (lane) (driftwire_held_records)", "held: {{lane}}"),
            width=8,
        ),
        build_incident_panel("Feed incidents", "kind = 'feed'"),
        build_count_panel(
            "Rejected records",
            "Each is in the dead-letter topic, with its reason.",
            "driftwire_rejected_records_total",
            "stream",
            "reason",
        ),
        build_count_panel(
            "Late and irregular records",
            "Late records are still used, and repeats count once.",
            "driftwire_irregular_records_total",
            "lane",
            "reason",
        ),
        build_count_panel("Alerts published", "Events sent to the alerts topic.", "driftwire_alerts_total", "change"),
        build_time_series_panel(
            "Checkpoint time",
            "The mean over five minutes.",
            PromQlQuery(
                "sum by (lane) (rate(driftwire_checkpoint_duration_seconds_sum[5m]))"
                " / sum by (lane) (rate(driftwire_checkpoint_duration_seconds_count[5m]) > 0)",
                "{{lane}}",
            ),
            unit="s",
            width=6,
        ),
        build_time_series_panel(
            "Checkpoint size",
            "What a restart has to read.",
            PromQlQuery("sum by (lane) (driftwire_checkpoint_size_bytes)", "{{lane}}"),
            unit="bytes",
            width=6,
        ),
        build_time_series_panel(
            "CPU",
            "A worker near one core has no room left.",
            build_rate_query(select_worker_series("process_cpu_seconds_total"), "instance"),
            unit="percentunit",
            width=6,
        ),
        build_time_series_panel(
            "Memory",
            "It grows with live concepts and models, and not with the stream.",
            PromQlQuery(select_worker_series("process_resident_memory_bytes"), "{{instance}}"),
            unit="bytes",
            width=6,
        ),
    ],
)
