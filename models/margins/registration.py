"""Adds the models and versions that the kernel does not know, and evicts others to keep within the limits."""

import copy

import pyarrow as pa
from msgspec.structs import replace

from driftwire.models.eviction import POOL_NAME, select_version_eviction
from driftwire.models.incidents.losses import Cause, Loss
from driftwire.models.margins import warmup
from driftwire.models.margins.columns import InputRow
from driftwire.models.margins.components import Components
from driftwire.models.margins.incidents import label_incident, summaries
from driftwire.models.margins.metadata import VersionMetadata
from driftwire.models.margins.output_collection import collect_windows
from driftwire.models.margins.state import NO_SLOT
from driftwire.models.monitor import MonitorResults
from driftwire.models.runtime.hashing import hash_strings


def register_key(
    components: Components,
    model_slot: int,
    model: str,
    version_name: str | None,
    row: InputRow,
    results: MonitorResults,
) -> Cause | None:
    """Register the row's model, version or both, evicting idle ones at a limit. Return any reason for refusal."""
    registry, time = components.registry, int(row["time"])
    if model_slot == NO_SLOT:
        if not registry.remaining_model_capacity:
            evicted_slots = registry.find_idle_models(time) or _select_rare_models(components, results)
            _evict_models(components, evicted_slots, results)
        if not registry.remaining_model_capacity:
            return "too_many_models"
        model_slot = registry.add_model(model, time)
        components.join.add_model(model_slot)
        if row["is_label"]:  # a label has no version
            return None

    slots = list(registry.iterate_version_slots(model_slot))
    pool_slot = registry.version_slots.get((model, POOL_NAME))
    own_slots = [slot for slot in slots if slot != pool_slot]
    if len(own_slots) >= registry.get_options(model).max_versions:
        last_numbers = registry.versions.header["last_prediction_number"][own_slots]
        outcome = select_version_eviction(
            int(row["version"]),
            registry.versions.recent["count"][own_slots],
            registry.models["prediction_count"][model_slot] - last_numbers,
            None if pool_slot is None else registry.metadata[pool_slot].pooled_keys,
        )
        if outcome == "pool":
            _pool_prediction(components, model_slot, model, row, results)
            return None
        if outcome == "refuse":
            # Refused predictions count as traffic, or versions that all stopped at once would never become idle.
            registry.models["prediction_count"][model_slot] += 1
            return "too_many_versions"
        evicted_slot = own_slots[outcome]
        if registry.versions.header["warmup_end"][evicted_slot]:
            lost_count = int(registry.versions.recent["count"][evicted_slot])
            add_loss(components, model, "too_many_versions", lost_count, results)
        evict_versions(components, model_slot, [evicted_slot], results)
    _add_version(components, model_slot, model, version_name or "", row, is_first=not slots)
    return None


def evict_versions(components: Components, model_slot: int, slots: list[int], results: MonitorResults) -> None:
    collect_windows(components, results)  # buffered windows refer to slots, which may now be reused
    results.rows += components.registry.build_status_rows(slots)
    for slot in slots:
        context = components.create_context(slot)
        for kind in ("accuracy", "margin"):
            context.resolve_if_open(kind, summaries.describe_eviction(context.metadata))
        components.comparisons.end_comparison(context, summaries.describe_eviction(context.metadata))
        components.label_groups.remove_group(context)
        components.join.expire_version(slot)
        components.registry.remove_version(model_slot, slot)


def add_loss(components: Components, model: str, cause: Cause, lost_count: int, results: MonitorResults) -> None:
    results.losses.append(Loss(model, cause, components.findings.time, components.findings.trigger_id, lost_count))


def _pool_prediction(
    components: Components, model_slot: int, model: str, row: InputRow, results: MonitorResults
) -> None:
    row["version"] = hash_strings(pa.array([POOL_NAME]))[0]
    if (model, POOL_NAME) not in components.registry.version_slots:
        _add_version(components, model_slot, model, POOL_NAME, row, is_first=False)
    results.counts["pooled_version"] += 1
    add_loss(components, model, "too_many_versions", 1, results)


def _add_version(
    components: Components, model_slot: int, model: str, version_name: str, row: InputRow, *, is_first: bool
) -> None:
    """Reference records without a version stand for the model's first live one."""
    registry, reference = components.registry, components.reference
    reference_slots = reference.registry.version_slots if reference else {}
    fallback_slot = reference_slots.get((model, "")) if is_first else None
    reference_slot = reference_slots.get((model, version_name), fallback_slot)
    if reference is None or reference_slot is None:
        registry.add_version(model_slot, VersionMetadata(model=model, version=version_name), row["version"])
    else:
        source = reference.registry
        metadata = replace(copy.deepcopy(source.metadata[reference_slot]), version=version_name, early_rows=[])
        slot = registry.add_version(model_slot, metadata, row["version"], (source.versions, reference_slot))
        warmup.start_from_reference(registry.get_version(slot), int(row["time"]))
        components.label_groups.copy_group(
            components.create_context(slot), slot, reference.label_groups, int(row["time"])
        )


def _select_rare_models(components: Components, results: MonitorResults) -> list[int]:
    """Return the slots of models to evict in their warm-up, and report their predictions as lost."""
    slots = components.registry.find_rare_models()
    for slot in slots:
        lost_count = max(int(components.registry.models["prediction_count"][slot]), 1)  # it may have only labels
        add_loss(components, components.registry.model_names[slot] or "", "evicted", lost_count, results)
    return slots


def _evict_models(components: Components, model_slots: list[int], results: MonitorResults) -> None:
    for model_slot in model_slots:
        evict_versions(components, model_slot, list(components.registry.iterate_version_slots(model_slot)), results)
        components.join.expire_model(model_slot)
        model = components.registry.model_names[model_slot] or ""
        label_incident.resolve_if_open(model, components.findings, f"Model {model} is no longer in use.")
    if model_slots:
        components.registry.remove_models(model_slots)
