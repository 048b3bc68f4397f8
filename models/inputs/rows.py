"""What the input monitor stores in SQL. A missing version is ''. No column holds any part of a text."""

from typing import NamedTuple

from driftwire.models.tables import TableSpec
from driftwire.models.times import EventTime


class InputWindow(NamedTuple):
    """A fixed number of consecutive predictions of one model version that have a text or an embedding."""

    model: str
    version: str
    number: int  # restarts at zero if the version returns after it was evicted
    started: EventTime
    ended: EventTime
    records: int
    texts: int  # records that have a text
    embeddings: int
    mean_length: float | None  # of the texts, in characters
    unfamiliar_share: float | None  # of the texts' words: those that no recent text holds
    neighbour_similarity: float | None  # mean estimated cosine of a centred embedding and its nearest recent one
    duplicate_share: float  # of the records: near-duplicates of a recent one
    affected_share: float | None  # of the records: those that the open incident describes
    evidence: float | None  # the window's peak; a change is detected at `threshold`
    threshold: float | None
    formats: dict[str, int]  # records by format problem, as `ChangeType` names them; zeros are omitted


class InputStatus(NamedTuple):
    model: str
    version: str
    records: int
    needed: int  # records until the warm-up ends
    first_seen: EventTime
    last_seen: EventTime
    texts: int
    embeddings: int
    dimensions: int | None  # of the reference embeddings


INPUT_WINDOWS = TableSpec(
    "input_windows",
    InputWindow,
    ("model", "version", "ended", "number"),
    indexed_column="ended",
    expiry_column="ended",
)
INPUT_MODELS = TableSpec(
    "input_models",
    InputStatus,
    ("model", "version"),
    revision_columns=("last_seen", "records"),
    subject_columns=("model",),
)
