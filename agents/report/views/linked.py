"""Explains a subject that two linked monitors watch, such as a model's outputs and its input, as one."""

from collections.abc import Sequence

from driftwire.agents.registry import get_cause_spec
from driftwire.agents.report.views.base import Explanation, ReportView, SubjectMatch
from driftwire.agents.report.views.statuses import StatusExplanation


def are_linked(view: ReportView, other: ReportView) -> bool:
    return get_cause_spec(view.spec) is other.spec or get_cause_spec(other.spec) is view.spec


def explain_first_subject(matches: Sequence[SubjectMatch]) -> tuple[Explanation, list[SubjectMatch]]:
    """Explain the subject of `matches[0]`. Also return one match for each other subject."""
    subjects: list[list[SubjectMatch]] = []
    for match in matches:
        if same_subject := next((each for each in subjects if _is_same_subject(each[0], match)), None):
            same_subject.append(match)
        else:
            subjects.append([match])
    first_matches = sorted(subjects[0], key=lambda match: match.view.position)
    explanation, *others = (match.view.explain_subject(match) for match in first_matches)
    for other in others:
        if isinstance(explanation, StatusExplanation) and isinstance(other, StatusExplanation):
            explanation = _LinkedExplanation(explanation, other, first_matches[1].view.spec.name)
    return explanation, [each[0] for each in subjects[1:]]


def _is_same_subject(match: SubjectMatch, other: SubjectMatch) -> bool:
    return (match.name, match.scope) == (other.name, other.scope) and are_linked(match.view, other.view)


class _LinkedExplanation(Explanation):
    template = "views/margins.html"

    def __init__(self, first: StatusExplanation, second: StatusExplanation, second_name: str) -> None:
        self.name, self.incidents = first.name, first.incidents
        self._first, self._second, self._second_name = first, second, second_name

    @property
    def has_texts(self) -> bool:
        return self._first.has_texts or self._second.has_texts

    def describe_subject(self) -> list[str]:
        return self._first.describe_subject() + self._second.describe_details()

    def to_dict(self) -> dict[str, object]:
        second = self._second.to_dict()
        return self._first.to_dict() | {self._second_name: {key: second[key] for key in ("status", "windows")}}

    def build_history(self) -> dict[str, object]:
        charts = self._first.build_history_charts() + self._second.build_history_charts()
        return {"charts": charts} if charts else {}

    def print_history(self) -> None:
        self._first.print_history()
        self._second.print_history()
