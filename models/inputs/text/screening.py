"""Screens each new text for a burst of one of its terms or formats, which Python then examines."""

import math

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.channel import DELAY_PER_PENALTY, MAX_SEARCH_CREDIT, REPORT_FORMAT, SEARCH_CLUSTER
from driftwire.models.inputs.detectors.proportions import compute_kernel_evidence
from driftwire.models.inputs.detectors.recency import MAX_WINDOW_LENGTH, compute_log_prior
from driftwire.models.inputs.text import tokenizer as tok
from driftwire.models.inputs.text.layout import SEARCH_CACHE_SIZE, TOTAL, WINDOW_LENGTHS, TextArrays
from driftwire.models.inputs.text.tokenizer import Tokens
from driftwire.models.runtime.jit import as_int64, jit_internal

# These are chosen by hand.
_MIN_BURST_COUNT, _MIN_BURST_ODDS_RATIO = 4, 2.0
_MAX_BURST_SHARE = 0.8  # of the history; above the search's limit, since these windows are coarse
_MAX_HALF_RATIO = 5
_SEARCH_GROWTH = 1.15  # the factor by which a term's evidence must grow before it is searched again

# These are chosen on generated runs, for the least delay at a fixed rate of false alarms.
_SEARCH_MARGIN = 7.0  # a term this far below the threshold starts a search; less as the credit is used
FORMAT_MARGIN = 3.0  # added to the threshold, so that formats take a small part of the budget

_LOG_PRIORS = compute_log_prior(WINDOW_LENGTHS)


@jit_internal
def screen_entry(arrays: TextArrays, tokens: Tokens, entry: np.void, threshold: float, penalty: float) -> None:
    header, index = arrays.headers[0], arrays.index
    length = header["end"] - header["start"]
    header["burst_formats"] = 0
    for bit in range(tok.FORMAT_COUNT):
        if entry["formats"] >> bit & 1:
            evidence = _compute_burst_evidence(header["format_counts"][bit], length, 0.0, 0.0)
            search = arrays.searches[SEARCH_CACHE_SIZE + bit]
            if evidence > threshold + FORMAT_MARGIN and _is_search_due(header, search, bit, evidence):
                search["term"], search["evidence"], search["entry_count"] = bit, 2 * evidence, header["entry_count"]
                header["burst_formats"] |= 1 << bit
                header["actions"] |= REPORT_FORMAT

    margin = _SEARCH_MARGIN * (1 - header["used_credit"] / (2 * MAX_SEARCH_CREDIT)) / (1 + penalty)
    best_evidence, best_term = threshold - margin, -1
    for span in tokens["terms"][: tokens["term_count"] * (header["used_credit"] < MAX_SEARCH_CREDIT)]:
        term = span["hash"]
        if index[term & (len(index) - 1), TOTAL - 1] >= _MIN_BURST_COUNT:
            evidence = _compute_burst_evidence(index[term & (len(index) - 1)], length, 1.0, DELAY_PER_PENALTY * penalty)
            search = arrays.searches[term % SEARCH_CACHE_SIZE]
            is_undecided = evidence < threshold and penalty < 1  # each new text may complete its cluster
            if evidence > best_evidence and (is_undecided or _is_search_due(header, search, term, evidence)):
                best_evidence, best_term = evidence, term
    if best_term >= 0:
        search = arrays.searches[best_term % SEARCH_CACHE_SIZE]
        search["term"], search["evidence"], search["entry_count"] = best_term, best_evidence, header["entry_count"]
        header["seed_term"] = best_term
        header["used_credit"] += 1
        header["actions"] |= SEARCH_CLUSTER


@jit_internal
def _compute_burst_evidence(
    counts: NDArray[np.uint16], history_length: int, prior_weight: float, min_duration: float
) -> float:
    """Return the largest evidence that a window has more than its share of `counts`.

    A burst within fewer than `min_duration` entries is ignored.
    """
    best_evidence = -math.inf
    for column in range(TOTAL):
        length = WINDOW_LENGTHS[column]
        hits, old_length = min(as_int64(counts[column]), length), history_length - length
        if hits >= _MIN_BURST_COUNT and length < _MAX_BURST_SHARE * history_length:
            old_hits = min(as_int64(counts[TOTAL]) - as_int64(counts[column]), old_length)
            if min_duration > WINDOW_LENGTHS[1]:  # both halves of the window must have hits
                latest_hits = as_int64(counts[max(column - 1, 0)])
                is_spread = _MAX_HALF_RATIO * min(latest_hits, hits - latest_hits) >= hits
                if length < min_duration or not is_spread:
                    continue
            if hits * (old_length - old_hits) > _MIN_BURST_ODDS_RATIO * old_hits * (length - hits):
                evidence = compute_kernel_evidence(hits, length, hits + old_hits, history_length)
                best_evidence = max(best_evidence, evidence + prior_weight * _LOG_PRIORS[column])
    return best_evidence


def is_search_due(header: np.void, search: np.void, term: int, evidence: float) -> bool:
    is_stale = search["term"] != term or header["entry_count"] - search["entry_count"] > MAX_WINDOW_LENGTH
    return bool(is_stale or evidence > search["evidence"] * _SEARCH_GROWTH)


_is_search_due = jit_internal(is_search_due)
