"""The records that a corpus's kernels share. Each detector's state is nested in them, for locality in memory.

Snapshots store these fields by name, so a change to a name or a type needs a step in `migrations`.
"""

from typing import NamedTuple

import numpy as np

from driftwire.models.concepts.array_types import create_record_dtype
from driftwire.models.concepts.detectors import alert_rate, bulk_loads, gradual_change, renames, sudden_change
from driftwire.models.concepts.profiles import BASELINES

CORPUS = create_record_dtype(
    document_count="i8",
    sample_mention_count="i8",  # mentions outside bulk loads
    history_length="i8",  # documents
    vocabulary_size="i8",  # concepts with at least `vocabulary_threshold` documents
    monitored_count="i8",  # concepts with at least `rare_change.MIN_SAMPLE_COUNT` samples
    profile_count="i8",
    first_time="i8",
    last_time="i8",
    alert_rate=alert_rate.STATE,
    gradual_change=gradual_change.CORPUS_STATE,
    bulk_loads=bulk_loads.STATE,
)

CONCEPT = create_record_dtype(
    document_count="i8",  # since the concept was last retired
    sample_count="i8",
    next_review="i8",  # the sample count at which its incident is reviewed
    retired_document_count="i8",  # before it was last retired
    first_time="i8",
    last_time="i8",
    flexible_bin_start_time="i8",
    fixed_bin_start_count="i8",  # `document_count` at the start of the current fixed bin
    previous_fixed_bin_size="i8",  # documents
    last_posting="i4",  # in the history, or NO_INDEX
    profile_index="i4",  # or NO_INDEX
    is_status_stale="?",  # whether it has had documents since its last status row
    is_watched="?",
)

PROFILE = create_record_dtype(
    concept_id="i8",
    baselines=BASELINES,
    gradual_change=gradual_change.STATE,
    renames=renames.STATE,
    sudden_change=sudden_change.STATE,
    context_margin_sum="f8",  # in the current flexible bin
    context_margin_count="f8",
)

type CorpusRecord = np.void
type ConceptRecord = np.void
type ProfileRecord = np.void


class KernelOptions(NamedTuple):
    """The `ConceptOptions` that kernels need."""

    min_effect: float
    alert_tokens_per_mention: float
    flexible_bin: int
    vocabulary_threshold: int
    idf_by_vocabulary: bool
