"""The `summary` sentence of each finding. Concept names are quoted, since many contain commas."""

from collections.abc import Sequence
from typing import Any

from driftwire.models.concepts.incidents.periods import Period
from driftwire.models.concepts.incidents.shifts import ShareChange
from driftwire.models.times import to_datetime

BULK_LOAD_ENDED = "The bulk load is over."
NAMED_COUNT = 2  # neighbours in a sentence

_MAX_NEW_SHARE = 0.05  # a neighbour with a larger earlier share is not called new; chosen by hand
_STATUS_CLAUSES = {"new": "", "story": ", in what may be a passing story", "lasting": ", and the change has lasted"}


def describe_change(concept: str, explanation: dict[str, Any], gains: Sequence[ShareChange], onset: int) -> str:
    """`gains` are the entries of `explanation["gained"]` that the sentence may name."""
    kind, lost = explanation["change"], explanation["lost"]
    since = f"{'gradually ' if explanation['gradual'] else ''}since {_format_date(onset)}"
    since += _STATUS_CLAUSES[explanation["status"]]
    name = _quote_name(concept)
    if kind == "narrowed":
        return f"{name} has narrowed {since}: it now appears less with {_format_shares(lost, explanation)}."
    shares, is_new = (
        _format_shares(gains, explanation),
        all(each["before"] < _MAX_NEW_SHARE for each in gains[:NAMED_COUNT]),
    )
    if kind == "broadened":
        return f"{name} has broadened {since}: it now {'also appears' if is_new else 'appears more'} with {shares}."
    losses = f", and less with {_format_names([change['concept'] for change in lost[:NAMED_COUNT]])}" if lost else ""
    return f"{name} has changed context {since}: it now appears {'' if is_new else 'more '}with {shares}{losses}."


def describe_rename(concept: str, successor: str, onset: int) -> str:
    return (
        f"{_quote_name(concept)} seems to have been renamed {_quote_name(successor)}: it was last used on "
        f"{_format_date(onset)}, and the new tag has taken its place among the same neighbours."
    )


def describe_shared_cause(cause: str, concepts: Sequence[str], onset: int) -> str:
    return (
        f"{_quote_name(cause)} has moved into the context of {len(concepts)} concepts since {_format_date(onset)}, "
        f"among them {_format_names(concepts[:3])}."
    )


def describe_bulk_load(concepts: Sequence[str], document_count: int) -> str:
    tags = f", many tagged {_format_names(concepts[:NAMED_COUNT])}," if concepts else ""
    return (
        f"At least {document_count} near-identical documents{tags} arrived at once; "
        "the load is left out of drift detection."
    )


# The reasons for resolving an incident. `change` is a neighbour that the incident named, with its share in `period`.


def describe_lasting_change(concept: str, change: ShareChange, period: Period) -> str:
    return (
        f"The new context of {_quote_name(concept)} has lasted, and is now its reference: "
        f"{_format_latest_share(change, period)}."
    )


def describe_weakened_change(concept: str, change: ShareChange, period: Period) -> str:
    return f"The change in {_quote_name(concept)} has partly receded: {_format_latest_share(change, period)}."


def describe_passing_story(concept: str, change: ShareChange, period: Period) -> str:
    return f"The change in {_quote_name(concept)} was a passing story: {_format_latest_share(change, period)}."


def describe_reverted_narrowing(concept: str, change: ShareChange, period: Period) -> str:
    return f"The narrowing of {_quote_name(concept)} did not last: {_format_latest_share(change, period)}."


def describe_disuse(concept: str) -> str:
    return f"{_quote_name(concept)} has had too few documents since to show whether the change lasted."


def describe_lasting_rename(concept: str, successor: str) -> str:
    return f"{_quote_name(successor)} is established in place of {_quote_name(concept)}."


def describe_unconfirmed_rename(concept: str, successor: str) -> str:
    return f"Both {_quote_name(concept)} and {_quote_name(successor)} have had few documents since."


def describe_reverted_rename(concept: str) -> str:
    return f"{_quote_name(concept)} is in use again."


def describe_retirement(concept: str) -> str:
    return f"{_quote_name(concept)} is no longer followed."


def describe_resolved_cause(cause: str, concept_count: int) -> str:
    return f"Most of the {concept_count} concepts that {_quote_name(cause)} moved have settled."


def _quote_name(name: str) -> str:
    return f"“{name.strip()}”"


def _format_date(time: int) -> str:
    return to_datetime(time).date().isoformat()


def _format_shares(changes: Sequence[ShareChange], explanation: dict[str, Any]) -> str:
    """Give the first neighbour with its shares, and the second by name only."""
    first, periods = changes[0], explanation["periods"]
    before = f"{'' if periods['before'] else 'about '}{first['before']:.0%}"
    documents = f"its documents{' outside bulk loads' if periods['after']['skipped'] else ''}"
    shares = f"{_quote_name(first['concept'])} ({first['after']:.0%} of {documents}, from {before})"
    return f"{shares} and {_quote_name(changes[1]['concept'])}" if len(changes) > 1 else shares


def _format_latest_share(change: ShareChange, period: Period) -> str:
    skipped = f" besides {period['skipped']} in bulk loads" if period["skipped"] else ""
    documents = f"its last {period['documents']} documents{skipped}"
    return f"{_quote_name(change['concept'])} is in {change['after']:.0%} of {documents}, from {change['before']:.0%}"


def _format_names(names: Sequence[str]) -> str:
    *others, last = map(_quote_name, names)
    return f"{', '.join(others)} and {last}" if others else last
