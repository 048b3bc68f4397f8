"""The one-sentence summary of an `input` incident, and the reasons for which one is resolved."""

from driftwire.models.incidents.findings import Subject
from driftwire.models.inputs.explanation import InputExplanation
from driftwire.models.inputs.text.languages import STOP_WORDS

# These are chosen by hand.
_MAX_TERM_COUNT = 3
_MIN_LABEL_COUNT = 20
_MIN_MARGIN_COUNT, _MAX_MARGIN_RATIO = 20, 0.8  # a lower confidence is mentioned

_OBJECTS_BY_TYPE = {
    "new_topic": "a new topic",
    "domain": "text of another kind",
    "new_cluster": "a new cluster of embeddings",
    "embedding_shift": "shifted embeddings",
    "empty": "empty text",
    "upper_case": "upper-cased text",
    "lower_case": "lower-cased text",
    "markup": "text with markup",
    "garbled": "text with a garbled encoding",
}


def describe_change(subject: Subject, explanation: InputExplanation) -> str:
    name, details = _format_subject(subject), explanation.details
    if explanation.change == "embedding_model":
        is_resized = details["dimensions"] != details["dimensions_before"]
        evidence = (
            f"they have {details['dimensions']} dimensions, not {details['dimensions_before']}"
            if is_resized
            else "they are unrelated to the earlier ones"
        )
        return (
            f"{name} is getting embeddings from another embedding model: {evidence}; a new reference is being learnt."
        )

    is_rise = explanation.change != "vanished_topic"
    terms = _format_terms(explanation, is_rise=is_rise)
    shares = (
        f"{_format_share(explanation.share)} of its last {explanation.records:,} records, "
        f"{'up' if is_rise else 'down'} from {_format_share(explanation.share_before)}"
    )
    if not is_rise:
        return f"{name} is getting much less of a topic{terms}: it is {shares}."
    fallen_terms = _format_terms(explanation, is_rise=False) if explanation.change == "domain" else ""
    replaced = f" in place of the usual{fallen_terms}" if fallen_terms else ""
    return (
        f"{name} is getting {_describe_input(explanation)}{terms}{replaced} in {shares}{_describe_harm(explanation)}."
    )


def describe_end(subject: Subject, share: float) -> str:
    name = _format_subject(subject, "model")
    return f"The change has subsided: such records are now {_format_share(share)} of the input of {name}."


def describe_absorption(subject: Subject) -> str:
    return f"The changed input of {_format_subject(subject, 'model')} has lasted, and is now part of its reference."


def describe_new_reference(subject: Subject) -> str:
    return f"{_format_subject(subject)} has a new reference for its embeddings."


def describe_eviction(subject: Subject) -> str:
    return f"{_format_subject(subject)} is no longer in use."


def _format_subject(subject: Subject, noun: str = "Model") -> str:
    return f"{noun} {subject.model}" + (f" (version {subject.version})" if subject.version else "")


def _describe_input(explanation: InputExplanation) -> str:
    details = explanation.details
    if explanation.change == "truncated":
        [(unit, limit)] = details.items()
        return f"text truncated to {limit} {unit}"
    if explanation.change == "language":
        return f"text in {details['language']}" if "language" in details else f"text in {details['script']} script"
    return _OBJECTS_BY_TYPE[explanation.change]


def can_name_topic(term: str) -> bool:
    """Function words and single letters say nothing of a topic."""
    return len(term) > 1 and term not in STOP_WORDS


def _format_terms(explanation: InputExplanation, *, is_rise: bool) -> str:
    is_topic = explanation.change != "language" and (is_rise or explanation.change == "vanished_topic")
    terms = [
        f'"{each.term}"'
        for each in explanation.terms
        if (each.after > each.before) == is_rise
        if not is_topic or can_name_topic(each.term)
    ]
    return f" ({', '.join(terms[:_MAX_TERM_COUNT])})" if terms else ""


def _format_share(share: float) -> str:
    return f"{share:.1%}" if 0.0005 <= share < 0.095 else f"{share:.0%}"


def _describe_harm(explanation: InputExplanation) -> str:
    affected, rest = explanation.affected, explanation.rest
    if min(affected.labelled, rest.labelled) >= _MIN_LABEL_COUNT:
        return f"; its accuracy on those is {affected.accuracy:.0%}, against {rest.accuracy:.0%} on the others"
    if affected.mean_margin is None or rest.mean_margin is None or affected.records < _MIN_MARGIN_COUNT:
        return ""
    if affected.mean_margin < _MAX_MARGIN_RATIO * rest.mean_margin:
        return f"; it is less sure of those (mean margin {affected.mean_margin:.3g}, against {rest.mean_margin:.3g})"
    return ""
