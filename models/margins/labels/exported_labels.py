"""The labels that come back from `export`.

An incident's most affected records are not a random sample, so their labels bypass the join and reach no detector or
estimate. Each carries its prediction's class, and so is scored however many predictions have been made since.

The labels of a random sample are used like any others. But such a sample is taken when the accuracy may have changed,
so earlier labels must not outweigh it: its first label increases the variance of the estimate's offset.
"""

import pyarrow as pa
import pyarrow.compute as pc

from driftwire.models.decoding.exported_rows import RANDOM_PREFIX
from driftwire.models.margins.labels import matching
from driftwire.models.margins.labels.scoring import ClassContext, match_labels
from driftwire.models.margins.registry import Registry
from driftwire.models.margins.rows import IncidentLabel

# These are chosen by hand.
_CHANGE_VARIANCE = 0.1**2  # of the accuracy, between the earlier labels and a sample
_MAX_SAMPLE_COUNT = 16  # whose names a version keeps


def find_exported_labels(batch: pa.RecordBatch) -> list[int]:
    """Return their indices in a batch of PREDICTIONS."""
    samples = batch["sample"]
    return pc.indices_nonzero(samples.is_valid()).to_pylist() if samples.null_count < len(batch) else []


def apply_exported_label(row: pa.RecordBatch, registry: Registry) -> IncidentLabel | None:
    """`row` is a batch of one. Return its SQL row if it is an incident's; otherwise it must now go to the join."""
    model, sample, record_id = (row[name][0].as_py() for name in ("model", "sample", "id"))
    is_known = model in registry.model_names
    slots = list(registry.iterate_version_slots(registry.model_names.index(model))) if is_known else []
    if sample.startswith(RANDOM_PREFIX):
        for slot in slots:
            _start_sample(registry, slot, sample)
        return None
    context = ClassContext(registry.get_options(model).classes)
    if slots:  # the newest version says how classes are compared
        score_kind = int(registry.versions.header["score_kind"]["kind"][slots[0]])
        context = context._replace(predicted_names=registry.metadata[slots[0]].class_names, score_kind=score_kind)
    [outcome] = match_labels(row["exported_class"], row["label"], context).tolist()
    return IncidentLabel(
        model, sample, record_id, None if outcome == matching.UNSCORABLE else outcome == matching.CORRECT
    )


def _start_sample(registry: Registry, slot: int, sample: str) -> None:
    """Until the version has enough labels for an estimate, its filters are unused, and are then overwritten."""
    metadata, offset = registry.metadata[slot], registry.versions.calibration["residuals"]["offset"]
    if sample not in metadata.sample_names:
        metadata.sample_names = [*metadata.sample_names, sample][-_MAX_SAMPLE_COUNT:]
        offset["variance"][slot] += _CHANGE_VARIANCE
        offset["variances"][slot] += _CHANGE_VARIANCE
