"""Fits a change's profile, onset and type to the history."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.channel import MIN_REFERENCE_LENGTH, Candidate, Channel, Fit
from driftwire.models.inputs.detectors.proportions import compute_share
from driftwire.models.inputs.incidents.change import Change
from driftwire.models.inputs.text.channel import TextChannel
from driftwire.models.inputs.text.formats import find_explaining_format
from driftwire.models.inputs.text.languages import find_language_change

# These are chosen by hand.
MIN_MEMBER_COUNT = 3
_TYPICAL_QUANTILE = 0.95
_MIN_BROAD_SHARE = 0.5  # of a change that is a new domain or a shift, and not a topic or a cluster
_MIN_TOPIC_TERM_SHARE = 0.95  # of a broad change's texts that hold one new term, for it to be a topic nevertheless


def create_change(channel: Channel, candidate: Candidate) -> tuple[Change, NDArray[np.int64]] | None:
    """Return the change and the indices of its members, unless a profile finds too few."""
    if candidate.profile:
        fit = Fit(
            candidate.profile, channel.compute_scores(candidate.profile), candidate.onset_index, candidate.evidence
        )
    else:
        fit = channel.fit_members(candidate.members, candidate.onset_index, candidate.direction)
    is_affected, onset_index = fit.is_affected, fit.onset_index
    is_before = np.arange(len(is_affected)) < onset_index
    is_member = is_affected & (is_before == (candidate.direction < 0))
    members = np.flatnonzero(is_member)
    if len(members) < MIN_MEMBER_COUNT or not MIN_REFERENCE_LENGTH <= onset_index < len(is_affected):
        return None
    is_new_text = isinstance(channel, TextChannel) and candidate.direction > 0 and not fit.profile.format
    if is_new_text and (problem := find_explaining_format(channel.entries, members)):
        return create_change(channel, problem)

    onset = channel.entries[onset_index]
    change = Change(
        field=channel.field,
        type="vanished_topic",
        direction=candidate.direction,
        profile=fit.profile,
        overfitted_numbers=channel.entries["number"][candidate.members[~is_affected[candidate.members]]].tolist(),
        onset_number=int(onset["number"]),
        onset_time=int(onset["time"]),
        share_before=compute_share(is_affected[:onset_index]),
        share=compute_share(is_affected[onset_index:]),
        typical_score=float(np.sort(fit.scores[:onset_index])[int(_TYPICAL_QUANTILE * onset_index)]),
        evidence=fit.evidence,
        may_be_broad=candidate.is_broad,
        fitted_count=len(is_affected) - onset_index,
    )
    is_broad = change.excess_share >= _MIN_BROAD_SHARE
    if fit.profile.format:
        change.type = fit.profile.format
        if limit := fit.profile.length_limit:
            change.details = {"characters" if limit[0] == "length" else "words": limit[1]}
    elif not isinstance(channel, TextChannel):
        change.type = "embedding_shift" if is_broad else "new_cluster"
    elif is_new_text:
        change.details = find_language_change(channel.texts, is_member, is_before)
        is_domain = is_broad and not _has_defining_term(channel, members)
        change.type = "language" if change.details else "domain" if is_domain else "new_topic"
    return change, members


def _has_defining_term(channel: TextChannel, members: NDArray[np.int64]) -> bool:
    terms, counts = channel.texts.count_member_slots(members)
    is_new = 2 * counts > channel.texts.get_totals(terms)
    return bool((counts[is_new] >= _MIN_TOPIC_TERM_SHARE * len(members)).any())
