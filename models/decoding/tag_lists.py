"""Splits a document's tags where they arrive as one string."""

import re

from driftwire.models.decoding.errors import InvalidRecordError, quote_value

SEPARATOR_ADVICE = "set DRIFTWIRE_LIST_SEPARATOR to what separates the names, or to ; if nothing does"
_ANGLE_BRACKETED_TAGS = re.compile(r"(?:<[^<>/\s]++>)++")  # as in Stack Exchange's data; HTML does not match


def split_tags(text: str, separator: str) -> list[str]:
    """Return the non-empty tags between separators, or those in angle brackets.

    >>> split_tags("Tea; Kenya;", ";"), split_tags("<python><pandas>", ";")
    (['Tea', 'Kenya'], ['python', 'pandas'])
    """
    if _ANGLE_BRACKETED_TAGS.fullmatch(text):
        return text[1:-1].split("><")
    return list(filter(None, map(str.strip, text.split(separator))))


def split_tag_field(text: str, separator: str | None) -> list[str]:
    """Split the `concepts` of a single record, which gives no evidence of a separator."""
    if text.startswith("[") and text.endswith("]"):
        raise InvalidRecordError("field", f"`concepts` is the text {quote_value(text)}: send it as a list")
    if separator is None and not _ANGLE_BRACKETED_TAGS.fullmatch(text):
        problem = f"`concepts` is the text {quote_value(text)}, not a list"
        raise InvalidRecordError("field", f"{problem}: {SEPARATOR_ADVICE}")
    return split_tags(text, separator or ";")
