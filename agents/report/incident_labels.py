"""How a model does on the most affected records of its incidents, by the labels of their exports."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from driftwire.agents.store.schema import get_table
from driftwire.models.margins.rows import INCIDENT_LABELS


class LabelTotals(NamedTuple):
    labelled: int
    correct: int
    unscorable: int

    def describe(self) -> str:
        sentence = f"none of the {self.unscorable:,} labels of its most affected records can be compared with a class"
        if self.labelled:
            share = self.correct / self.labelled
            sentence = (
                f"the model is right on {self.correct:,} of {self.labelled:,} most affected records ({share:.0%})"
            )
            sentence += f"; {self.unscorable:,} other labels cannot be compared with a class" if self.unscorable else ""
        return sentence


def select_label_totals(connection: sa.Connection, incident_ids: Sequence[str]) -> dict[str, LabelTotals]:
    """Return the totals of those incidents that have such labels."""
    labels = get_table(INCIDENT_LABELS)
    scored_count = sa.func.count(labels.c.correct)
    correct_count = sa.func.count().filter(labels.c.correct)
    query = sa.select(labels.c.incident, scored_count, correct_count, sa.func.count() - scored_count)
    rows = connection.execute(query.where(labels.c.incident.in_(incident_ids)).group_by(labels.c.incident))
    return {incident: LabelTotals(*counts) for incident, *counts in rows}
