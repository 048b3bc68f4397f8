"""Proposes to retire a tag that was in regular use and has stopped."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice

from driftwire.agents.formatting import format_count
from driftwire.agents.report.proposals.contexts import CorpusContexts
from driftwire.agents.report.proposals.proposal import Proposal, to_examples
from driftwire.agents.report.queries import StoredRow

# These constants were chosen by hand.
_MIN_DOCUMENT_COUNT = 20
_MIN_MISSED_COUNT = 30  # documents that the tag would have had at its mean rate; a merely quiet tag misses fewer
_SEASONAL_IDLE_TIME = timedelta(days=400)  # a yearly tag returns within this
_MIN_EARLY_MISSED_COUNT, _MIN_EARLY_LIFETIME_FRACTION = 200, 0.25  # before then; the fraction is of the idle time
_MAX_RETIREMENT_COUNT = 500  # for each corpus; bounds the queries for examples
_IMPACT_DIVISOR = 10  # a retirement changes no document, so it ranks below a merge of as many
_EXAMPLE_COUNT = 2


def propose_retirements(contexts: CorpusContexts) -> Iterator[Proposal]:
    end = contexts.select_end_time()
    # Most of a large vocabulary has too few documents to stop early, and reading its timestamps would be slow.
    min_early_count = int(_MIN_EARLY_MISSED_COUNT * _MIN_EARLY_LIFETIME_FRACTION)
    candidates = contexts.select_idle_statuses(min_early_count, end)
    candidates |= contexts.select_idle_statuses(_MIN_DOCUMENT_COUNT, end - _SEASONAL_IDLE_TIME)
    statuses = (candidates[name] for name in contexts.document_counts if name in candidates)
    stopped = (status for status in statuses if _has_stopped(status, end - status.last_seen))
    for status in islice(stopped, _MAX_RETIREMENT_COUNT):
        evidence = (
            f"It had {format_count(status.documents, 'document')} from {status.first_seen.date()} to "
            f"{status.last_seen.date()}, and none up to the corpus’s newest, on {end.date()}."
        )
        examples = to_examples(contexts.select_examples(status.concept, _EXAMPLE_COUNT))
        impact = status.documents // _IMPACT_DIVISOR
        yield Proposal(
            "retire", contexts.corpus, status.concept, None, status.documents, impact, evidence, [], examples
        )


def _has_stopped(status: StoredRow, idle_time: timedelta) -> bool:
    lifetime: timedelta = status.last_seen - status.first_seen
    mean_gap: timedelta = lifetime / status.documents
    if idle_time >= _SEASONAL_IDLE_TIME:
        return idle_time / _MIN_MISSED_COUNT > mean_gap
    return idle_time / _MIN_EARLY_MISSED_COUNT > mean_gap and lifetime > idle_time * _MIN_EARLY_LIFETIME_FRACTION
