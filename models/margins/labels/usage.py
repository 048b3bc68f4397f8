"""Counts what becomes of a model's labels, over periods that each end in a review by `incidents.label_incident`.

A label does not say when its prediction was made, so one that finds none may only be outside the sample. Labels
whose ids are in the sample should find theirs, and are a random subset, so their outcomes are counted separately.
"""

import numpy as np

from driftwire.models.runtime.jit import jit_internal, jit_kernel
from driftwire.models.times import DAY, HOUR

# The outcomes of a label. If versions differ, the lowest applies. Stored state depends on these values.
USED, UNSCORABLE, PAST_DELAY, NOT_FOUND = range(4)

# These are chosen by hand. After a period's minimum of labels, a grace period lets their predictions follow them.
_MIN_LABEL_COUNT = 50
_MIN_GRACE, _MIN_GRACE_RECORD_COUNT = HOUR, 1000
_MAX_GRACE = DAY  # whatever the record count
_EARLY_LABEL_GRACE = 3 * DAY  # if most labels precede their predictions, perhaps as daily batches
_HEALTHY_SHARE = 0.75  # of labels used, above which a period needs no review
_PERIOD_DECAY = 0.75  # of earlier periods' weight in the share of labels used

LABEL_USAGE = np.dtype(
    [
        ("is_in_grace", np.bool_),
        ("is_review_due", np.bool_),
        ("are_labels_early", np.bool_),  # in the previous period
        ("problem", np.int64),  # see `label_incident`; zero if there is none
        ("start_time", np.int64),
        ("grace_start_time", np.int64),
        ("grace_record_count", np.int64),
        ("label_count", np.int64),  # these count the current period
        ("reviewed_label_count", np.int64),
        ("early_count", np.int64),
        ("sampled_label_count", np.int64),
        ("found_counts", np.int64, NOT_FOUND),  # by outcome
        ("sampled_found_counts", np.int64, NOT_FOUND),
        ("earlier_label_count", np.float64),  # these two decay
        ("earlier_used_count", np.float64),
    ],
    align=True,
)

type LabelUsage = np.void


@jit_internal
def count_label(usage: LabelUsage, outcome: int, is_sampled: bool, has_waited: bool, time: int) -> None:
    """A label that `has_waited` for its prediction was already counted, as NOT_FOUND."""
    if outcome != NOT_FOUND:
        usage["found_counts"][outcome] += 1
        usage["sampled_found_counts"][outcome] += is_sampled
    if has_waited:
        usage["early_count"] += 1
        return
    if not usage["label_count"] and not usage["earlier_label_count"]:
        usage["start_time"] = time
    usage["label_count"] += 1
    usage["sampled_label_count"] += is_sampled
    if usage["label_count"] == usage["reviewed_label_count"] + _MIN_LABEL_COUNT:
        usage["is_in_grace"] = True
        usage["grace_start_time"], usage["grace_record_count"] = time, 0


@jit_internal
def advance_grace(usage: LabelUsage, time: int, horizon: int) -> bool:
    """Count one record of the model during the grace period. Return whether a review is now due."""
    usage["grace_record_count"] += 1
    elapsed, record_count = time - usage["grace_start_time"], usage["grace_record_count"]
    if usage["are_labels_early"]:
        grace = _EARLY_LABEL_GRACE
    else:
        grace = _MIN_GRACE if record_count >= _MIN_GRACE_RECORD_COUNT else _MAX_GRACE
    if elapsed < grace and record_count < 2 * horizon:  # a label waits for one horizon at most
        return False
    usage["is_in_grace"] = False
    usage["reviewed_label_count"] = usage["label_count"]
    if not usage["problem"] and usage["found_counts"][USED] > _HEALTHY_SHARE * usage["label_count"]:
        start_period(usage, time)
        return False
    usage["is_review_due"] = True
    return True


@jit_kernel
def start_period(usage: LabelUsage, time: int) -> None:
    usage["earlier_label_count"] = _PERIOD_DECAY * (usage["earlier_label_count"] + usage["label_count"])
    usage["earlier_used_count"] = _PERIOD_DECAY * (usage["earlier_used_count"] + usage["found_counts"][USED])
    usage["are_labels_early"] = 2 * usage["early_count"] > usage["label_count"]
    usage["is_in_grace"] = False
    usage["start_time"] = time
    usage["label_count"] = usage["reviewed_label_count"] = usage["early_count"] = usage["sampled_label_count"] = 0
    for outcome in range(NOT_FOUND):
        usage["found_counts"][outcome] = usage["sampled_found_counts"][outcome] = 0


@jit_kernel
def compute_used_share(usage: LabelUsage) -> float:
    """Return the share of the model's recent labels that were used."""
    label_count = usage["earlier_label_count"] + usage["label_count"]
    used_count = usage["earlier_used_count"] + usage["found_counts"][USED]
    return float(min(used_count / label_count, 1.0)) if label_count else 0.0


def round_share(share: float) -> float:
    """Keep significant digits, since a sample may be a tiny share."""
    return float(f"{share:.3g}")
