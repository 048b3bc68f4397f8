"""The `explanation` of an `input` incident. `msgspec.convert(explanation, InputExplanation)` reads one."""

from typing import Literal

from msgspec import Struct

type FormatType = Literal["empty", "upper_case", "lower_case", "truncated", "markup", "garbled"]
type ChangeType = (
    Literal["new_topic", "vanished_topic", "domain", "language", "new_cluster", "embedding_shift", "embedding_model"]
    | FormatType
)


class TermChange(Struct, frozen=True):
    """A word or word pair in lower case, with its share of the distinct texts before and after the onset."""

    term: str
    before: float
    after: float


class Example(Struct, frozen=True, omit_defaults=True):
    id: str
    time: str  # event time, in ISO 8601
    excerpt: str | None = None  # only with `store_excerpts`


class GroupOutcomes(Struct, frozen=True):
    """How the model does on one group of the records since the onset."""

    records: int
    mean_margin: float | None  # of the absolute margin
    classes: dict[str, float]  # share of each of the most frequent predicted classes
    labelled: int
    accuracy: float | None


class InputExplanation(Struct, frozen=True, kw_only=True):
    change: ChangeType
    field: Literal["text", "embedding"]  # in which the change was detected
    share: float  # of the records since the onset: those that are affected
    share_before: float
    records: int  # since the onset
    terms: list[TermChange]  # that rose or fell, most significant first; empty without texts
    examples: list[Example]  # affected records, most typical first; of a vanished topic, from before the onset
    affected: GroupOutcomes
    rest: GroupOutcomes  # if nearly all records are affected, this describes those before the onset
    # By `change`: `characters` or `words`; `language` or `script`; `dimensions` and `dimensions_before`.
    details: dict[str, int | str]
