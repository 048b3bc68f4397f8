"""Recognises a context that recurs within a week, such as a weekend's topics, or the weekdays' after them.

An incident moves the reference to the new context, so without this test each return would be another incident.
"""

import numpy as np

from driftwire.models.concepts.incidents.registry import ConceptIncident
from driftwire.models.concepts.incidents.shifts import ContextShift
from driftwire.models.concepts.profiles import BLOCK_SIZE
from driftwire.models.concepts.state import CorpusState
from driftwire.models.times import DAY, HOUR

# These constants were chosen by hand.
_MIN_AGE = 12 * HOUR  # of the samples that are compared, and of the earlier incident
_MAX_SAMPLE_AGE, _MAX_INCIDENT_AGE = 8 * DAY, 90 * DAY
_MAX_SAMPLE_COUNT = 2000  # beyond this, the week's samples are thinned evenly
_MIN_SHARE_FRACTION = 0.6  # of the present share of samples with a gained neighbour


def is_recurring(state: CorpusState, shift: ContextShift, incident: ConceptIncident | None) -> bool:
    """Return whether a block of the previous week had the gained neighbours. `incident` is the concept's latest."""
    times = state.history.times[: state.corpus["history_length"]]
    onset = times[shift.samples[-1]]
    if incident is None or incident.finding.severity != "info" or not len(shift.gained):
        return False
    if not _MIN_AGE <= onset - incident.finding.onset <= _MAX_INCIDENT_AGE:
        return False
    documents = state.find_documents(shift.concept_id, int(np.searchsorted(times, onset - _MAX_SAMPLE_AGE)))
    samples = documents[(times[documents] <= onset - _MIN_AGE) & ~state.history.in_bulk_load[documents]]
    if len(samples) < BLOCK_SIZE:
        return False
    gained_ids = shift.neighbour_ids[shift.gained].tolist()
    has_gain = state.has_any_concept(samples[:: 1 + len(samples) // _MAX_SAMPLE_COUNT], gained_ids)
    max_block_share = np.convolve(has_gain, np.full(BLOCK_SIZE, 1 / BLOCK_SIZE), "valid").max()
    return bool(max_block_share >= _MIN_SHARE_FRACTION * state.has_any_concept(shift.samples, gained_ids).mean())
