"""Runs the `actions` that the kernel has flagged for a model, at the record that triggered them."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.margins import actions, warmup
from driftwire.models.margins.class_promotion import promote_class
from driftwire.models.margins.components import Components
from driftwire.models.margins.detectors import a_distance
from driftwire.models.margins.incidents import accuracy_incident, label_incident, margin_incident, summaries
from driftwire.models.margins.incidents.context import FindingContext
from driftwire.models.margins.output_collection import collect_windows, get_row_class_name
from driftwire.models.margins.patterns import adjustment
from driftwire.models.margins.registration import evict_versions
from driftwire.models.margins.score_kinds.decision import MULTI_LABEL
from driftwire.models.monitor import MonitorResults


def promote_pending_class(
    components: Components,
    model_slot: int,
    batch: pa.RecordBatch,
    rows: NDArray[np.void],
    index: int,
    results: MonitorResults,
) -> None:
    registry = components.registry
    for slot in registry.iterate_version_slots(model_slot):
        if registry.versions.header["pending_actions"][slot] & actions.PROMOTE_CLASS:
            collect_windows(components, results)  # buffered windows refer to the code that is reassigned
            if rows["predicted"][index]:
                name = get_row_class_name(components, slot, batch["predicted"][index].as_py(), rows[index])
                promote_class(registry.get_version(slot), registry.metadata[slot], name, rows["predicted_alias"][index])


def run_pending_actions(components: Components, model_slot: int, results: MonitorResults) -> None:
    pending_actions, retired_slots = components.registry.versions.header["pending_actions"], []
    for slot in components.registry.iterate_version_slots(model_slot):
        if flags := int(pending_actions[slot]):
            pending_actions[slot] = 0
            if flags & (actions.APPLY_SCORE_KIND | actions.APPLY_NEW_CLASSES):
                flags = _apply_score_kind(components, slot, flags)
            context = components.create_context(slot)
            run_version_actions(components, context, flags)
            if not flags & actions.APPLY_NEW_CLASSES:
                _run_comparison_actions(components, model_slot, context, flags)
            if flags & actions.RETIRE_VERSION:
                retired_slots.append(slot)
    if retired_slots:
        evict_versions(components, model_slot, retired_slots, results)
    if components.join.get_usage(model_slot)["is_review_due"]:
        _review_labels(components, model_slot)


def run_version_actions(components: Components, context: FindingContext, flags: int) -> None:
    version = context.version
    if flags & actions.APPLY_NEW_CLASSES:  # renamed classes get new codes, which would look like drift
        flags &= actions.REPORT_ACCURACY
        context.resolve_if_open("margin", summaries.describe_class_renaming(context.metadata))
        restart_warmup(components, context)
        version.header["warmup_end"] = version.recent["count"] + warmup.WARMUP_LENGTH
    if flags & actions.FIT_TILES:
        a_distance.fit_tiles(version.detectors.a_distance, version.detectors.a_distance_window)
    if flags & actions.FIT_BASELINE:
        warmup.fit_baseline(version)
    if flags & actions.FIT_SEASONALITY and adjustment.learn_cycles(version.patterns, version.history):
        warmup.reestimate_long_run_variance(version)
    if flags & actions.LEARN_BATCH_JOBS:
        biases = adjustment.learn_batch_jobs(version.patterns, int(version.header["last_time"]))
        if biases is not None and warmup.remove_batch_jobs(version, biases):
            context.resolve_if_open("margin", summaries.describe_batch_job(context.metadata))
            flags &= actions.REPORT_ACCURACY
    if flags & actions.OPEN_INCIDENT:
        margin_incident.open_incident(context)
    if flags & actions.CHECK_SECOND_CHANGE:
        margin_incident.check_second_change(context)
    if flags & actions.REVIEW_INCIDENT:
        margin_incident.review_incident(context)
    if flags & actions.CHECK_RECOVERY:
        margin_incident.check_recovery(context)
    if flags & actions.REPORT_ACCURACY:
        accuracy_incident.report_alarm(context)


def restart_warmup(components: Components, context: FindingContext) -> None:
    components.comparisons.cancel_unless_open(context)
    warmup.restart_warmup(context.version)


def _review_labels(components: Components, model_slot: int) -> None:
    model = components.registry.model_names[model_slot] or ""
    context = label_incident.LabelContext(
        model=model,
        prediction_count=int(components.registry.models["prediction_count"][model_slot]),
        usage=components.join.get_usage(model_slot),
        delays=components.join.get_delays(model_slot),
        options=components.registry.get_options(model),
    )
    label_incident.review_labels(context, components.findings)


def _apply_score_kind(components: Components, slot: int, flags: int) -> int:
    """Give the version new labels if it is multi-label, and otherwise none. Return the flags that still apply."""
    context = components.create_context(slot)
    components.label_groups.remove_group(context)
    if context.version.header["score_kind"]["kind"] == MULTI_LABEL:
        components.label_groups.add_group(context, slot)
    if not flags & actions.APPLY_SCORE_KIND:
        return flags
    reason = summaries.describe_score_kind_change(context.metadata)
    for kind in ("accuracy", "margin"):
        context.resolve_if_open(kind, reason)
    warmup.discard_observations(context.version)
    components.comparisons.restart_comparison(context, reason)
    return flags & actions.COMPARE_VERSIONS


def _run_comparison_actions(components: Components, model_slot: int, context: FindingContext, flags: int) -> None:
    if flags & actions.COMPARE_VERSIONS:
        components.comparisons.compare_versions(context, _list_other_versions(components, model_slot, context))
    if flags & actions.REPORT_STOP:
        components.comparisons.report_stop(context, _list_other_versions(components, model_slot, context))


def _list_other_versions(components: Components, model_slot: int, context: FindingContext) -> list[FindingContext]:
    slots, metadata = components.registry.iterate_version_slots(model_slot), components.registry.metadata
    return [components.create_context(slot) for slot in slots if metadata[slot] is not context.metadata]
