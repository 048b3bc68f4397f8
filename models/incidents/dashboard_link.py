"""The `link` of an alert: the Incident dashboard, over a time range around the onset."""

from datetime import datetime

from driftwire.models.incidents.findings import Finding
from driftwire.models.times import DAY, MINUTE, from_datetime

# Chosen by hand, so that a chart has several windows on each side of the onset.
_MIN_LEAD_TIME, _MIN_SILENCE_LEAD_TIME = 10 * MINUTE, DAY
_LEAD_DELAY_COUNT = 3  # detection delays
_LEAD_RECORD_COUNTS = {"records": 2500, "labels": 1000, "documents": 200}  # by an explanation's count since the onset


def build_dashboard_link(grafana_url: str, incident_id: str, opening: Finding) -> str:
    """The range is fixed, so the link shows the same period however late it is followed."""
    lead_time = _estimate_lead_time(opening)
    start_time, end_time = max(opening.onset - lead_time, 0), opening.time + lead_time // 2
    time_range = f"from={start_time // 1000}&to={end_time // 1000}"  # Grafana takes milliseconds
    return f"{grafana_url}/d/driftwire-incident?var-incident={incident_id}&{time_range}"


def _estimate_lead_time(opening: Finding) -> int:
    """Return how long before the onset the range starts. A detection delay is often shorter than one window."""
    explanation, delay = opening.explanation, opening.time - opening.onset
    lead_times = [_MIN_LEAD_TIME, _LEAD_DELAY_COUNT * delay]
    match explanation:
        case {"problem": "silence"}:
            return max(*lead_times, _MIN_SILENCE_LEAD_TIME)
        case {"periods": {"before": {"start": str(baseline_start)}}}:
            return max(*lead_times, opening.onset - from_datetime(datetime.fromisoformat(baseline_start)))
    for key, lead_count in _LEAD_RECORD_COUNTS.items():
        if isinstance(count := explanation.get(key), int) and count > 1:
            lead_times.append(lead_count * delay // count)
    return max(lead_times)
