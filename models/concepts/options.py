"""The concept monitor's settings. docs/concepts.md describes each."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from driftwire.models.errors import InvalidOptionError
from driftwire.models.false_alarms import ONCE_A_YEAR, FalseAlarmInterval
from driftwire.models.options import Options
from driftwire.models.times import DAY, YEAR, Duration

ScoreName = Literal["fixed-cosine", "flexible-cosine", "flexible-plain-cosine", "flexible-kl"]
IdfTotal = Literal["documents", "vocabulary"]  # what the N of idf counts


class ConceptOptions(Options, frozen=True, kw_only=True):
    PINNED: ClassVar[tuple[str, ...]] = ("fold_case", "flexible_bin", "fixed_bin", "neighbour_limit")

    false_alarm_every: FalseAlarmInterval = ONCE_A_YEAR
    concept_min_effect: Annotated[float, Meta(ge=1, le=100)] = 9.0  # anomalous documents beyond the baseline
    mentions_per_alert: Annotated[int, Meta(ge=1, le=10**12)] = 5000
    fold_case: bool = True
    ignore: tuple[str, ...] = ()  # patterns of tags to drop from every document
    watch: tuple[str, ...] = ()  # if not empty, patterns of the only concepts that open incidents

    concept_scores: tuple[ScoreName, ...] = ("flexible-cosine", "flexible-plain-cosine", "flexible-kl")
    flexible_bin: Annotated[int, Meta(ge=2, le=100_000)] = 50  # documents of the concept
    fixed_bin: Duration = Duration(30 * DAY)
    vocabulary_threshold: Annotated[int, Meta(ge=1, le=10**9)] = 2  # documents
    idf_total: IdfTotal = "documents"

    neighbour_limit: Annotated[int, Meta(ge=16, le=4096)] = 256
    concept_limit: Annotated[int, Meta(ge=1, le=10_000_000)] = 500_000  # live, per corpus
    corpus_limit: Annotated[int, Meta(ge=1, le=100_000)] = 1000
    retire_concepts_after: Duration = Duration(2 * YEAR)  # zero disables retirement

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fixed_bin <= 0:
            raise InvalidOptionError("fixed_bin", "it must be more than zero")
