"""Builds batches and monitors for the margin monitor's tests and benchmarks."""

import numpy as np
import pyarrow as pa

from driftwire.models.batches import PREDICTIONS
from driftwire.models.margins.monitor import MarginMonitor
from driftwire.models.margins.options import MarginOptions
from driftwire.models.times import SECOND

START = 1_767_225_600 * SECOND


def create_batch(margin=None, *, first_id=0, time_step=SECOND, **columns):
    """Ids count from `first_id`, and times follow the ids. A column is a sequence, or one value for all rows."""
    row_count = len(columns["label"] if margin is None else margin)
    ids = first_id + np.arange(row_count)
    columns = {"time": START + ids * time_step, "id": ids, "model": "m", "margin": margin} | columns

    def create_column(field):
        values = columns.get(field.name)
        if values is None or np.isscalar(values):
            return pa.repeat(pa.scalar(values, field.type), row_count)
        return pa.array(values, from_pandas=True).cast(field.type)

    return pa.RecordBatch.from_arrays([create_column(field) for field in PREDICTIONS], schema=PREDICTIONS)


def merge_by_time(*batches):
    merged = pa.concat_batches(batches)
    return merged.take(np.argsort(merged["time"].to_numpy(), kind="stable"))


def generate_margins(rng, *phases, noise=1.0):
    """Return margins of random sign. Each phase is (length, mean absolute margin)."""
    means = np.concatenate([np.full(length, mean, float) for length, mean in phases])
    return apply_random_signs(rng, means + noise * rng.standard_normal(len(means)))


def apply_random_signs(rng, values):
    return np.abs(values) * rng.choice([-1, 1], len(values))


def create_monitor(false_alarm_every="1y", reference=None, **settings):
    return MarginMonitor(MarginOptions(false_alarm_every=false_alarm_every, **settings), {}, reference)


def list_transitions(results, kind="margin"):
    """Return the openings and resolutions of one kind, as (change, index of the trigger)."""
    return [
        (finding.change, int(finding.trigger_id))
        for finding in results.findings
        if finding.subject.kind == kind and finding.change != "updated"
    ]


def list_openings(results, kind="margin"):
    return [finding for finding in results.findings if finding.subject.kind == kind and finding.change == "opened"]
