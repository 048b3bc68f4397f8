"""The format versions of a shard's state. The monitor's state inside it has its own."""

from driftwire.models.runtime.migrations import StateFormat, rename_keys
from driftwire.models.runtime.state import State
from driftwire.models.times import DAY


def _migrate_to_version_2(state: State) -> State:
    """Name every positional field, and record open `feed` incidents as findings instead of flags."""
    pipeline = rename_keys(state["pipeline"], ledger="tracker", backfilling="is_backfilling")
    incidents = [rename_keys(incident, announced="published") for incident in pipeline["tracker"]["open"]]
    pipeline["tracker"] = pipeline["tracker"] | {"open": incidents}
    return {
        "next_offset": state["next"],
        "merger": _convert_merger(state["merge"]),
        "pipeline": pipeline,
        "input_health": _convert_input_health(state["feed"], [incident["finding"] for incident in incidents]),
    }


def _convert_merger(merger: State) -> State:
    sources = []
    for (stream_index, partition, topic), stored in merger["sources"]:
        progress = {
            "next_offset": stored["next"],
            "max_event_time": stored["latest"],
            "caught_up_log_offset": stored["cleared"],
            "pending_markers": [{"end_offset": end, "log_offset": offset} for end, offset in stored["awaited"]],
        }
        source = {"stream_index": stream_index, "partition": partition, "topic": topic}
        sources.append({"source": source, "progress": progress})
    buffer = [{"tie_breaker": tie_breaker, "rows": rows} for tie_breaker, rows in merger["held"]]
    return {"buffer": buffer, "sources": sources, "lateness": merger["lateness"]}


def _convert_input_health(stored: State, tracked_findings: list[State]) -> State:
    findings = [finding for finding in tracked_findings if finding["subject"]["kind"] == "feed"]
    tracked_topics = {finding["subject"].get("topic") for finding in findings}
    rejection_rates = {}
    for topic, (read_count, rejected_count, is_surging) in stored["rejects"].items():
        rejection_rates[topic] = {"read_count": read_count, "rejected_count": rejected_count}
        if is_surging and topic not in tracked_topics:  # an accepted surge, of which only the subject matters
            unused_fields = {"time": 0, "trigger_id": "", "onset": 0, "severity": "warning", "summary": ""}
            findings.append({"change": "opened", "subject": {"kind": "feed", "topic": topic}} | unused_fields)
    activities = {
        key: {"record_count": record_count, "is_live": is_live, "idle_time": idle_time, "longest_gap": longest_gap}
        for key, (record_count, is_live, idle_time, longest_gap, _) in stored["activity"].items()
    }
    return {"activities": activities, "rejection_rates": rejection_rates, "findings": {"open": findings, "pending": []}}


def _migrate_to_version_3(state: State) -> State:
    """Separate the `feed` incidents of keys from those of topics. Stored keys count as past their first week."""
    state["pipeline"] |= {
        "suspensions": {"releases": {}, "unreported_errors": {}, "findings": {"open": [], "pending": []}},
        "clocks": {"wall_time": 0, "keys": [], "clocks": None, "buffered": None},
        "losses": {"episodes": [], "findings": {"open": [], "pending": []}},
        "deferred_commands": [],
    }
    for activity in state["input_health"]["activities"].values():
        activity["age"] = 8 * DAY
    health = state.pop("input_health")
    findings = health["findings"]["open"]
    key_findings = [finding for finding in findings if not finding["subject"].get("topic")]
    topic_findings = [finding for finding in findings if finding["subject"].get("topic")]
    return state | {
        "database_health": {"start_time": None, "findings": {"open": [], "pending": []}},
        "silence": {"activities": health["activities"], "findings": {"open": key_findings, "pending": []}},
        "topic_health": {
            "rejection_rates": health["rejection_rates"],
            "findings": {"open": topic_findings, "pending": []},
        },
    }


def _add_loss_episodes(state: State) -> State:
    """Give each open surge of rejections an episode. The fields that `SourceProgress` gained have defaults."""
    health = state["topic_health"]
    episodes = []
    for topic in (finding["subject"]["topic"] for finding in health["findings"]["open"]):
        lost_count = round(health["rejection_rates"][topic]["rejected_count"])
        episodes.append({"topic": topic, "problem": "rejections", "lost_count": lost_count})
    return state | {
        "topic_health": health | {"episodes": episodes},
        "merger": state["merger"] | {"has_overflowed": False},
    }


def _add_key_topics(state: State) -> State:
    return state | {"silence": state["silence"] | {"topics": {}}}


SHARD_FORMAT = StateFormat("shard", [_migrate_to_version_2, _migrate_to_version_3, _add_loss_episodes, _add_key_topics])
