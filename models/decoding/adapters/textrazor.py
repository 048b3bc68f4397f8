"""Reads the topics of a response from TextRazor, a text analysis service."""

from typing import Any

import msgspec
from msgspec import Struct

RESPONSE_FIELDS = ("response", "ok")


class _Topic(Struct, gc=False):
    label: str
    score: float = 1.0


class _Analysis(Struct, gc=False):
    topics: list[_Topic] | None = None
    coarse_topics: list[_Topic] = msgspec.field(name="coarseTopics", default=[])


class _Response(Struct, gc=False):
    response: _Analysis


def is_response(body: dict[str, Any]) -> bool:
    analysis = body.get("response")
    return isinstance(analysis, dict) and ("ok" in body or "topics" in analysis or "coarseTopics" in analysis)


def extract_topics(body: dict[str, Any], min_score: float) -> list[str]:
    """Coarse topics match nearly every document, so they are used only if there are no others."""
    analysis = msgspec.convert(body, _Response).response
    return [topic.label for topic in analysis.topics or analysis.coarse_topics if topic.score >= min_score]
