"""Severity follows a change's share, its duration and the harm that labels show, so a passing story does not page."""

import math

import numpy as np

from driftwire.models.incidents.findings import Severity
from driftwire.models.inputs.channel import MIN_ODDS_RATIO
from driftwire.models.inputs.detectors.proportions import compute_share, has_odds_ratio
from driftwire.models.inputs.explanation import GroupOutcomes
from driftwire.models.inputs.incidents.change import Change, Observation
from driftwire.models.inputs.options import InputOptions
from driftwire.models.times import MINUTE

# These are chosen on a real stream of bug reports, and by hand.
MIN_PAGING_SHARE = 0.03  # both since the onset and in the latest entries: one of many reviews may be high by chance
_MIN_LASTING_COUNT, _MAX_LASTING_COUNT = 100, 1000  # entries; between them, enough to hold `_MIN_AFFECTED_COUNT`
_MIN_AFFECTED_COUNT = 100
_BLOCK_COUNT = 4  # a change has lasted if each of this many parts of those entries has a third of its share
_MIN_DURATION = 5 * MINUTE  # unless it affects most records, or has lasted for `_MAX_PASSING_COUNT`
_MAX_PASSING_COUNT = 50_000
_MAJORITY_SHARE = 0.5
_MIN_HARM_Z_SCORE = 3.0
_MIN_LABEL_COUNT = 10  # in each group


def assess_persistence(change: Change, observation: Observation, record_count: int) -> Severity:
    """`observation` starts at the onset."""
    needed_count = int(
        np.clip(_MIN_AFFECTED_COUNT / max(change.excess_share, 1e-9), _MIN_LASTING_COUNT, _MAX_LASTING_COUNT)
    )
    if len(observation.is_affected) < needed_count or change.excess_share < MIN_PAGING_SHARE:
        return "info"
    blocks = np.array_split(observation.is_affected[-needed_count:], _BLOCK_COUNT)
    shares = np.array([compute_share(block) for block in blocks])
    excess_shares = change.direction * (shares - change.share_before)
    smaller_share, larger_share = sorted([shares.mean(), change.share_before])
    excess_share, duration = excess_shares.mean(), observation.entries["time"][-1] - change.onset_time
    is_large = excess_share >= MIN_PAGING_SHARE and has_odds_ratio(larger_share, smaller_share, MIN_ODDS_RATIO)
    is_long = duration >= _MIN_DURATION or record_count - change.onset_number >= _MAX_PASSING_COUNT
    if not (is_large and excess_shares.min() >= excess_share / 3 and (is_long or excess_share >= _MAJORITY_SHARE)):
        return "info"
    is_unusable = change.type in ("empty", "garbled") and excess_share >= _MAJORITY_SHARE
    return "critical" if is_unusable else "warning"


def assess_harm(change: Change, affected: GroupOutcomes, rest: GroupOutcomes, options: InputOptions) -> Severity:
    """Return the severity of the accuracy that the model loses, over all its records, to the affected ones."""
    if affected.accuracy is None or rest.accuracy is None or min(affected.labelled, rest.labelled) < _MIN_LABEL_COUNT:
        return "info"
    pooled = (affected.accuracy * affected.labelled + rest.accuracy * rest.labelled) / (
        affected.labelled + rest.labelled
    )
    gap = rest.accuracy - affected.accuracy
    standard_error = math.sqrt(pooled * (1 - pooled) * (1 / affected.labelled + 1 / rest.labelled))
    loss = gap * change.excess_share * (change.direction > 0 and gap > _MIN_HARM_Z_SCORE * standard_error)
    return "critical" if loss >= options.critical_loss else "warning" if loss >= options.warning_loss else "info"
