"""What the batch kernel reports to Python: signals to evaluate, and closed windows."""

from enum import IntEnum
from typing import NamedTuple

from driftwire.models.concepts.array_types import Records, create_record_dtype


class SignalKind(IntEnum):
    SUDDEN_CHANGE = 0
    GRADUAL_CHANGE = 1
    NEW_NEIGHBOUR = 2  # `related_id` is the neighbour
    RENAME = 3  # `concept_id` is the stopped concept, and `related_id` its successor
    REVIEW_DUE = 4
    BULK_LOAD_STARTED = 5  # of the corpus, so both ids are NO_INDEX
    BULK_LOAD_ENDED = 6
    RARE_CHANGE = 7


SIGNAL = create_record_dtype(kind="i8", concept_id="i8", related_id="i8")
OUTPUT_COUNTS = create_record_dtype(signal_count="i8", window_count="i8")


class KernelOutput(NamedTuple):
    signals: Records  # of SIGNAL
    windows: Records  # of `windows.WINDOW`
    counts: Records  # one OUTPUT_COUNTS: the filled length of each buffer
