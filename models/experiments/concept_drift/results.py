"""The experiment's results. The encoded field names are the keys of `results.json` and the columns of the CSV file."""

from msgspec import Struct, field

from driftwire.models.experiments.concept_drift.correlation import CorrelationSummary


class ConceptCorrelation(Struct, frozen=True):
    """Spearman's correlation of one concept's change scores with its edits of all types."""

    concept: str
    document_count: int = field(name="documents")
    method: str
    bin_count: int = field(name="n")
    rho: float
    p_value: float = field(name="p")


class GroupResult(Struct, frozen=True):
    """The correlations of one method and bin count, in one group of concepts or edits."""

    grouped_by: str = field(name="by")  # "all", "documents", "concept type" or "edit type"
    group: str
    method: str
    bin_count: int = field(name="n")
    signal: CorrelationSummary
    shuffled: CorrelationSummary  # control: the concept's edits, permuted in time
    swapped: CorrelationSummary  # control: other concepts' edits


class ConceptStability(Struct, frozen=True):
    """A point of the paper's Figure 4."""

    concept: str
    document_count: int = field(name="documents")
    similarity: float  # the mean cosine similarity of consecutive flexible bins


class StudyResult(Struct, frozen=True):
    start: int  # of the documents within the signal's time range, in microseconds
    end: int  # exclusive
    period_description: str = field(name="period")  # the time that one row of the signal covers
    document_count: int = field(name="documents")
    vocabulary_size: int = field(name="vocabulary")
    idf_total: str
    studied_concepts: list[str] = field(name="studied")
    omitted_concepts: dict[str, list[str]] = field(name="left_out")  # the signal's other concepts, by reason
    group_results: list[GroupResult] = field(name="cells")
    correlations: list[ConceptCorrelation]
    stability: list[ConceptStability]
    frequency_similarity_rho: float = field(name="conformity")  # Spearman's correlation over `stability`
