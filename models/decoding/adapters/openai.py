"""Reads chat completions and embeddings responses, in OpenAI's format."""

import re
from contextlib import suppress
from math import exp
from statistics import fmean
from typing import Any

import msgspec
from msgspec import Struct

from driftwire.models.decoding.adapters.score_values import DECISIONS
from driftwire.models.decoding.codecs.json_text import parse_json_within_limits
from driftwire.models.decoding.derived_values import Decision, LogOdds
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.records import Name, Number, to_text
from driftwire.models.decoding.scores import compute_top_margin

RESPONSE_FIELDS = ("choices", "data")
FREE_TEXT, REFUSAL, EMPTY = "(text)", "(refusal)", "(empty)"  # the classes of answers that name none

_MAX_CLASS_LENGTH, _MAX_CLASS_WORD_COUNT = 64, 4  # of an answer that is a class; chosen by hand
_MAX_MARGIN = compute_top_margin(1.0)  # -9999 stands for any improbable token
_CLASS_KEYS = ("label", "class", "category", "intent", "sentiment", "classification", "answer")  # in a JSON answer
_CODE_FENCE = re.compile(r"^```\w*|```$")
_DECORATION = " \t\r\n\"'`*."


class _Alternative(Struct, gc=False):
    token: str
    logprob: Number


class _Token(_Alternative, gc=False):
    top_logprobs: list[_Alternative] | None = None


class _Logprobs(Struct, gc=False):
    content: list[_Token] | None = None


class _Function(Struct, gc=False):
    name: Name


class _ToolCall(Struct, gc=False):
    function: _Function | None = None


class _Message(Struct, gc=False):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(Struct, gc=False):
    message: _Message
    logprobs: _Logprobs | None = None


class _Completion(Struct, gc=False):
    choices: list[_Choice]


class _Embedding(Struct, gc=False):
    embedding: Any
    index: int = 0


class _Embeddings(Struct, gc=False):
    data: list[_Embedding]


def is_response(body: dict[str, Any]) -> bool:
    return _has_list_of(body, "choices", "message") or _has_list_of(body, "data", "embedding")


def convert_response(body: dict[str, Any]) -> dict[str, Any]:
    """Of several choices, the first is used. Its answer is the `text`, unless the record has one."""
    fields = {"timestamp": body.get("created")} | body
    if "choices" not in body:
        items = sorted(msgspec.convert(body, _Embeddings).data, key=lambda item: item.index)
        return fields | {"embedding": [item.embedding for item in items], DECISIONS: [(None, None)] * len(items)}
    choice = msgspec.convert(body, _Completion).choices[0]
    return {"text": choice.message.content} | fields | {DECISIONS: [_decide_from_choice(choice)]}


def _has_list_of(body: dict[str, Any], key: str, member: str) -> bool:
    items = body.get(key)
    return type(items) is list and bool(items) and type(items[0]) is dict and member in items[0]


def _decide_from_choice(choice: _Choice) -> Decision:
    predicted = _extract_class(choice.message)
    tokens = [token for token in (choice.logprobs and choice.logprobs.content) or () if _fold_token(token.token)]
    if not tokens:
        return None, predicted
    margins = list(map(_compute_token_margin, tokens))
    # One token decides a class, and the others are all but certain. Free text nearly always has a tie somewhere.
    return LogOdds(fmean(margins) if predicted == FREE_TEXT else min(margins)), predicted


def _extract_class(message: _Message) -> str:
    if message.tool_calls and (function := message.tool_calls[0].function):
        return function.name
    if message.refusal:
        return REFUSAL
    answer = _CODE_FENCE.sub("", (message.content or "").strip()).strip()
    if answer.startswith("{"):
        answer = _find_class_member(answer) or FREE_TEXT
    answer = answer.strip(_DECORATION)
    is_class = len(answer) <= _MAX_CLASS_LENGTH and len(answer.split()) <= _MAX_CLASS_WORD_COUNT and "\n" not in answer
    return (answer or EMPTY) if is_class else FREE_TEXT


def _find_class_member(text: str) -> str | None:
    with suppress(InvalidRecordError):
        members = parse_json_within_limits(text.encode())
        keys = [key for key in _CLASS_KEYS if key in members] or [*members][: len(members) == 1]
        if keys and isinstance(members[keys[0]], str | int):
            return to_text(members[keys[0]])
    return None


def _fold_token(token: str) -> str:
    return token.strip(_DECORATION).casefold()


def _compute_token_margin(token: _Token) -> float:
    """Another spelling of the same token is no runner-up. A token that was not the likeliest has a margin of zero."""
    spelling = _fold_token(token.token)
    others = [other.logprob for other in token.top_logprobs or () if _fold_token(other.token) != spelling]
    if not others:
        return compute_top_margin(exp(min(token.logprob, 0)))
    return min(max(token.logprob - max(others), 0), _MAX_MARGIN)
