"""The concept monitor's SQL rows. Their field names are column names."""

from typing import NamedTuple

from driftwire.models.tables import TableSpec
from driftwire.models.times import EventTime


class ConceptWindow(NamedTuple):
    """One bin of a concept's documents, scored against the bin before it."""

    corpus: str
    concept: str
    bins: str  # "flexible" or "fixed"
    number: int  # counted from the concept's first flexible bin, or for a fixed bin from 1970
    started: EventTime
    ended: EventTime
    documents: int
    cosine: float | None  # similarity, with tf-idf
    plain_cosine: float | None  # similarity, without tf-idf
    kl: float | None  # Kullback-Leibler divergence, in nats
    context_margin: float | None  # the mean log lift of the bin's documents
    evidence: float | None  # the peak CUSUM statistic in the bin
    threshold: float | None  # the minimum effect, which `evidence` must reach for a sudden change
    neighbours: dict[str, int]  # the most frequent ones, with their numbers of shared documents


class ConceptStatus(NamedTuple):
    """The latest counts of one concept."""

    corpus: str
    concept: str
    documents: int
    needed: int  # more documents until warm-up ends
    first_seen: EventTime
    last_seen: EventTime
    change: float | None  # the distance from the anchor, comparable between rare and frequent concepts
    spellings: list[str]  # other than `concept`


class ConceptExample(NamedTuple):
    """One of a concept's documents, for the proposals in the report and the digest."""

    corpus: str
    concept: str
    number: int  # among the concept's documents, from 1
    time: EventTime
    id: str
    title: str | None
    url: str | None
    neighbours: list[str]  # the document's tags that its flexible bin lists; none for the concept's first document


CONCEPT_EXAMPLES = TableSpec(
    "concept_examples", ConceptExample, ("corpus", "concept", "number"), indexed_column="time", expiry_column="time"
)
CONCEPT_WINDOWS = TableSpec(
    "concept_windows",
    ConceptWindow,
    ("corpus", "concept", "bins", "number"),
    indexed_column="ended",
    expiry_column="ended",
)
CONCEPTS = TableSpec(
    "concepts",
    ConceptStatus,
    ("corpus", "concept"),
    revision_columns=("documents",),
    subject_columns=("concept", "corpus"),
)
