"""The format versions of the concept monitor's state."""

from typing import Any

from driftwire.models.runtime.migrations import StateFormat, rename_keys
from driftwire.models.runtime.state import Columns, State, to_columns

_VERSION_1_STATUS_FIELDS = (
    "corpus",
    "concept",
    "documents",
    "needed",
    "first_seen",
    "last_seen",
    "change",
    "spellings",
)


def _migrate_to_version_2(state: State) -> State:
    """Rename the fields, group them by detector, name every positional value, and list the open findings."""
    corpora = {name: _convert_corpus_monitor(stored) for name, stored in state["corpora"].items()}
    # Version 1 numbered the corpora, as owners of recent ids, in the order of their keys.
    corpora = {name: corpus | {"index": index} for index, (name, corpus) in enumerate(corpora.items())}
    return {"corpora": corpora, "recent_ids": state["recent"]}


def _convert_corpus_monitor(stored: State) -> State:
    examples = stored["examples"]
    return {
        "state": _convert_corpus_state(stored["memory"]),
        "incidents": _convert_incidents(stored["cases"]),
        "examples": {
            "first_document_number": examples["first"],
            "column_names": ["id", "title", "url"],
            "rows": examples["documents"],
        },
        "retired_statuses": [dict(zip(_VERSION_1_STATUS_FIELDS, row, strict=True)) for row in stored["unreported"]],
    }


def _convert_corpus_state(stored: State) -> State:
    reference_counts, anchor_counts = stored["weights"]
    return {
        "corpus": _convert_corpus_record(to_columns(stored["totals"])),
        "concepts": _convert_concept_records(to_columns(stored["concepts"])),
        "log_frequencies": stored["log_df"],
        "history": {
            "concept_ids": stored["tags"],
            "offsets": stored["starts"],
            "times": stored["times"],
            "in_bulk_load": stored["echoes"],
        },
        "profiles": {
            "records": _convert_profile_records(to_columns(stored["profiles"])),
            "deadlines": stored["deadlines"],
            "neighbour_ids": stored["neighbours"],
            "reference_counts": reference_counts,
            "anchor_counts": anchor_counts,
        },
        "vocabulary": {"names": stored["vocabulary"]["names"], "spellings": dict(stored["vocabulary"]["spellings"])},
        "retired": {
            "keys": list(stored["retired"]),
            "document_counts": [document_count for document_count, _ in stored["retired"].values()],
            "first_times": [first_time for _, first_time in stored["retired"].values()],
        },
    }


def _convert_corpus_record(columns: Columns) -> Columns:
    """Drop `windows` and `signals`, the lengths of the kernel's output, which were zero in every snapshot."""
    return {
        "document_count": columns["documents"],
        "sample_mention_count": columns["used"],
        "history_length": columns["logged"],
        "vocabulary_size": columns["vocabulary"],
        "profile_count": columns["profiles"],
        "first_time": columns["started"],
        "last_time": columns["clock"],
        "alert_rate": {"alert_tokens": columns["credit"]},
        "gradual_change": {"median_anchor_distance": columns["restlessness"]},
        "bulk_loads": {
            "baseline_interval": columns["usual_gap"],
            "baseline_duplicate_share": columns["usual_echoes"],
            "duplicate_streak": columns["echo_streak"],
            "load_size": columns["load"],
        },
    }


def _convert_concept_records(columns: Columns) -> Columns:
    return rename_keys(
        columns,
        documents="document_count",
        used="sample_count",
        due="next_review",
        earlier="retired_document_count",
        first_seen="first_time",
        last_seen="last_time",
        bin_started="flexible_bin_start_time",
        fixed_from="fixed_bin_start_count",
        fixed_before="previous_fixed_bin_size",
        latest="last_mention",
        profile="profile_index",
        touched="is_status_stale",
        watched="is_watched",
    )


def _convert_profile_records(columns: Columns) -> Columns:
    return {
        "concept_id": columns["concept"],
        "baselines": {
            "neighbour_count": columns["size"],
            "reference_size": columns["documents"],
            "reference_mention_count": columns["mentions"],
            "anchor_size": columns["anchored"],
            "anchor_end": columns["anchor_end"],
            "anchor_end_time": columns["anchor_time"],
            "max_unlisted_share": columns["dropped"],
        },
        "gradual_change": {
            "anchor_distance": columns["change"],
            "exceedance_count": columns["streak"],
            "in_control_time": columns["calm"],
        },
        "renames": {
            "mean_gap": columns["gap"],
            "max_gap": columns["longest_gap"],
            "first_clock": columns["first_document"],
            "last_clock": columns["last_document"],
        },
        "sudden_change": {
            "baseline_count": columns["usual_count"],
            "baseline_sum": columns["usual_sum"],
            "baseline_sum_of_squares": columns["usual_squares"],
            "run_count": columns["run_count"],
            "run_sum": columns["run_sum"],
            "run_sum_of_squares": columns["run_squares"],
            "run_start": columns["run_start"],
            "statistic": columns["excess"],
            "peak_statistic": columns["peak"],
            "next_signal": columns["retest"],
        },
        "context_margin_sum": columns["margin_sum"],
        "context_margin_count": columns["margin_count"],
    }


def _convert_incidents(stored: State) -> State:
    cases, causes = stored["cases"], stored["causes"]
    open_findings = [case["finding"] for case in cases.values() if case["open"]]
    open_findings += [cause["finding"] for cause in causes.values() if cause["finding"]]
    if stored["load"]:
        open_findings.append(stored["load"])
    latest_incidents = {
        name: {"finding": case["finding"], "review_interval": case["period"], "decayed_incident_count": case["habit"]}
        for name, case in cases.items()
    }
    shared_causes = {
        name: {"affected": cause["moved"], "reported_count": cause["told"], "is_accepted": cause["accepted"]}
        for name, cause in causes.items()
    }
    findings = {"open": open_findings, "pending": stored["unsent"]}
    return {"findings": findings, "latest_incidents": latest_incidents, "causes": shared_causes}


def _migrate_to_version_3(state: State) -> State:
    """Add the state of reviews by event time, and of recurring bulk loads. Open incidents keep their severity."""
    corpora = {
        name: corpus | {"state": _add_monitored_count(corpus["state"]), "incidents": _add_review_state(corpus)}
        for name, corpus in state["corpora"].items()
    }
    return state | {"corpora": corpora}


def _add_monitored_count(stored: State) -> State:
    """Loading recomputes the value."""
    return stored | {"corpus": _as_columns(stored["corpus"]) | {"monitored_count": None}}


def _add_review_state(corpus: State) -> State:
    incidents: State = corpus["incidents"]
    stored = corpus["state"]
    next_reviews = dict(zip(stored["vocabulary"]["names"], stored["concepts"]["next_review"], strict=True))
    latest_incidents = {}
    for name, incident in incidents["latest_incidents"].items():
        finding = _add_periods(incident["finding"])
        due_count = int(next_reviews.get(finding["explanation"].get("successor", name), 0))
        latest_incidents[name] = incident | {"finding": finding, "due_count": due_count}
    causes = {
        name: {
            "affected": {concept: _add_periods(finding) for concept, finding in cause["affected"].items()},
            "is_accepted": cause["is_accepted"],
        }
        for name, cause in incidents["causes"].items()
    }
    return incidents | {"latest_incidents": latest_incidents, "causes": causes, "recent_loads": {"loads": []}}


def _add_periods(finding: State) -> State:
    """Earlier versions estimated shares from profiles, so their periods are unknown."""
    added = {"status": "new", "periods": {"before": None, "after": None}}
    return finding | {"explanation": finding["explanation"] | added}


def _migrate_to_version_4(state: State) -> State:
    """Rename a field whose value loading recomputes."""
    corpora = {}
    for name, corpus in state["corpora"].items():
        concepts = rename_keys(_as_columns(corpus["state"]["concepts"]), last_mention="last_posting")
        corpora[name] = corpus | {"state": corpus["state"] | {"concepts": concepts}}
    return state | {"corpora": corpora}


def _as_columns(records: Any) -> Columns:
    return records if isinstance(records, dict) else to_columns(records)  # a dictionary, if an earlier step made one


CONCEPT_FORMAT = StateFormat("concept monitor", [_migrate_to_version_2, _migrate_to_version_3, _migrate_to_version_4])
