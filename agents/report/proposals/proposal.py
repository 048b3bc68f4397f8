"""A proposed change to a vocabulary."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from driftwire.agents.formatting import quote_names
from driftwire.agents.report.queries import StoredRow

type Example = dict[str, str | None]  # a document's `id`, `title` and `url`


class Proposal(NamedTuple):
    """The fields are the keys of the JSON output."""

    action: Literal["merge", "split", "retire"]
    corpus: str
    concept: str
    target: str | None  # the concept into which `concept` would be merged
    documents: int  # of `concept`
    impact: int  # about how many documents the action concerns; proposals are ranked by it
    evidence: str  # one sentence
    senses: list[list[str]]  # for a split: the neighbours of each sense
    examples: list[Example]

    def describe_action(self) -> str:
        return f"merge into {quote_names([self.target])}" if self.target else self.action


def to_examples(rows: Sequence[StoredRow]) -> list[Example]:
    """Take rows of `concept_examples`, and return each document once."""
    return list({row.id: {"id": row.id, "title": row.title, "url": row.url} for row in rows}.values())
