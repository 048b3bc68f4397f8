"""What the margin monitor stores in SQL. A missing version is ''."""

from typing import Any, NamedTuple

from driftwire.models.tables import TableSpec
from driftwire.models.times import EventTime


class MarginWindow(NamedTuple):
    """A fixed number of consecutive predictions of one model version."""

    model: str
    version: str
    number: int
    started: EventTime
    ended: EventTime
    records: int
    mean: float | None  # this and the percentiles are of the absolute margin, which a class alone lacks
    p10: float | None
    p50: float | None
    p90: float | None
    a_distance: float | None
    evidence: float | None  # the window's peak; an incident opens at `threshold`
    threshold: float | None
    estimated_accuracy: float | None
    accuracy_low: float | None
    accuracy_high: float | None
    labelled: int  # labels scored while the window was open
    correct: int
    classes: dict[str, int]
    segments: dict[str, Any]  # name: {"records", "mean"}
    # These are the `signals` of an incident's explanation. All but `spread` are means, of the records that have them.
    spread: float | None  # the standard deviation of the absolute margin
    confidence: float | None  # the absolute margin over the square root of `variance`
    novelty: float | None  # `variance` over `squared_norm`
    length: float | None  # `squared_norm`
    variance: float | None


class LabelWindow(NamedTuple):
    """One label's scores in a fixed number of consecutive predictions of a multi-label version."""

    model: str
    version: str
    label: str
    number: int
    started: EventTime
    ended: EventTime
    share: float  # of the predictions that have the label
    mean: float | None  # of the label's absolute margin
    predicted_mean: float | None  # the same, in the predictions that have the label


class ModelStatus(NamedTuple):
    model: str
    version: str
    records: int
    needed: int  # predictions until the warm-up ends
    first_seen: EventTime
    last_seen: EventTime
    labelled: int
    correct: int
    estimated_accuracy: float | None  # of its latest predictions
    used_label_share: float | None = None  # of the model's recent labels
    score_kind: str | None = None  # what its scores are read as
    warning: str | None = None  # signs that its records are misread
    recent_accuracy: float | None = None  # of its latest labels, or those of its open `accuracy` incident
    accuracy_low: float | None = None  # these bound the 90% interval of `estimated_accuracy`
    accuracy_high: float | None = None


class IncidentLabel(NamedTuple):
    """The label of one of an incident's most affected records."""

    model: str
    incident: str
    id: str
    correct: bool | None  # None if the label cannot be compared with the prediction


MARGIN_WINDOWS = TableSpec(
    "margin_windows", MarginWindow, ("model", "version", "number"), indexed_column="ended", expiry_column="ended"
)
LABEL_WINDOWS = TableSpec(
    "label_windows", LabelWindow, ("model", "version", "label", "number"), indexed_column="ended", expiry_column="ended"
)
MODELS = TableSpec(
    "models", ModelStatus, ("model", "version"), revision_columns=("records", "labelled"), subject_columns=("model",)
)
INCIDENT_LABELS = TableSpec("incident_labels", IncidentLabel, ("model", "incident", "id"), revision_columns=("id",))
