"""Splits a UTF-8 text into hashed terms, and notes its format.

A term is a word in lower case, a pair of adjacent words, or a stem: the first letters of a longer word, which link its
inflections in any language. In a script without spaces, a word is two adjacent characters, so a pair is three.
Numbers and addresses give no terms, so they can never be stored or shown.
"""

# ruff: noqa: SIM109 (Numba compiles `in` as a loop)

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.text.characters import (
    DIGIT,
    INVALID,
    LOWER,
    SPACE,
    UNSPACED,
    UPPER,
    get_character_table,
)
from driftwire.models.runtime.jit import as_int64, jit_internal, jit_kernel
from driftwire.models.runtime.splitmix import GOLDEN_RATIO

# These are chosen by hand.
MAX_TERM_COUNT = 190  # distinct terms of one text; later ones are ignored
_MAX_WORD_COUNT = 1024
_MAX_PAIRED_WORDS = 24  # pairs and stems come from the first words only: a long text has enough terms without them
_STEM_LENGTH = 4  # characters; chosen on generated runs, for the least delay
_MAX_DIGIT_COUNT = 2  # of a word, as in "mp3"
_MIN_UPPER_COUNT, _MIN_LOWER_COUNT = 6, 12  # letters of a text that is all in one case
_MIN_UPPER_RATIO = 20  # of the upper-case letters of an upper-cased text to its lower-case ones
_SET_SIZE = 1024
_HASH_FACTOR = 1_000_003

# A term is a 30-bit hash, and these flags.
PAIR_FLAG = 1 << 30
STEM_FLAGS = PAIR_FLAG | 1 << 29  # no pair has the second
REPEAT_FLAG = 1 << 31  # set in the history, on the terms of a near-duplicate

# The bits of `formats`. The history sets the last two, if the length equals that of one of the preceding texts.
EMPTY, UPPER_CASE, LOWER_CASE, MARKUP, GARBLED, SAME_LENGTH, SAME_WORD_COUNT = range(7)
FORMAT_COUNT = 7

_SPAN = np.dtype([("hash", np.int64), ("start", np.int32), ("end", np.int32)], align=True)
TOKENS = np.dtype(
    [
        ("words", _SPAN, _MAX_WORD_COUNT),
        ("terms", _SPAN, MAX_TERM_COUNT),
        ("term_count", np.int64),
        ("length", np.int64),  # in characters
        ("word_count", np.int64),  # as separated by spaces
        ("formats", np.int64),
        ("script", np.int64),  # of the majority of the letters
        ("generation", np.int64),
        ("term_set", np.int64, _SET_SIZE),  # open addressing; an element holds `generation` above its term
    ],
    align=True,
)

type Tokens = np.void

_AMPERSAND, _APOSTROPHE, _AT, _BACKSLASH, _COLON, _DOT, _SLASH, _SPACE = b"&'@\\:./ "
_CLOSE_ANGLE, _OPEN_ANGLE, _QUESTION_MARK, _SEMICOLON, _HASH_SIGN, _LOWER_U, _LOWER_X = b"><?;#ux"
_CURLY_APOSTROPHE, _ASTRAL_SUBSTITUTE = ord("’"), ord("*")
_MAX_ENTITY_LENGTH = 8
# UTF-8 that was read as Windows-1252 has a lead byte, followed by a continuation byte in one of these forms.
_CONTINUATION_FORMS = np.zeros(1 << 14, np.bool_)
_CONTINUATION_FORMS[[*range(0x80, 0xC0), *map(ord, bytes(range(0x80, 0xA0)).decode("cp1252", "ignore"))]] = True
# What a missing value becomes when a program converts it to a string.
_NULL_TEXTS = np.array([b"null", b"none", b"nan", b"undefined", b"n/a", b"[object object]"], "S16").view(np.uint8)


class Tokenizer(NamedTuple):
    characters: NDArray[np.void]
    tokens: NDArray[np.void]  # one element: the result for the latest text


def create_tokenizer() -> Tokenizer:
    return Tokenizer(get_character_table(), np.zeros(1, TOKENS))


def hash_terms(text: str) -> list[int]:
    """Return the words and pairs of `text`."""
    tokenizer, data = create_tokenizer(), np.frombuffer(text.encode(), np.uint8)
    tokenize(tokenizer, data, 0, len(data))
    terms = tokenizer.tokens[0]["terms"]["hash"][: tokenizer.tokens[0]["term_count"]]
    return list(terms[~is_stem(terms)].tolist())


@jit_kernel
def tokenize(tokenizer: Tokenizer, data: NDArray[np.uint8], start: int, end: int) -> None:
    tokens = tokenizer.tokens[0]
    words = tokens["words"]
    word_count = _split_words(tokenizer, data, start, end)
    if _is_null_text(data, start, end):
        word_count, tokens["formats"] = 0, 1 << EMPTY
    tokens["generation"] += 1
    tokens["term_count"] = 0
    for index in range(word_count):
        word, previous = words[index], words[max(index - 1, 0)]
        _add_term(tokens, word["hash"], word["start"], word["end"])
        if index < _MAX_PAIRED_WORDS:
            gap = word["start"] - previous["end"]
            if index > 0 and (gap < 0 or (gap == 1 and data[previous["end"]] == _SPACE)):
                pair = _mix(previous["hash"] * 31 + 1, word["hash"]) >> 1 | PAIR_FLAG
                _add_term(tokens, pair, previous["start"], word["end"])
            stem = _hash_stem(tokenizer.characters, data, word["start"], word["end"])
            if stem:
                _add_term(tokens, stem, word["start"], word["end"])


@jit_internal
def _add_term(tokens: Tokens, term: int, start: int, end: int) -> None:
    slot = find_term_slot(tokens, term)
    if tokens["term_set"][slot] >> 32 != tokens["generation"] and tokens["term_count"] < MAX_TERM_COUNT:
        tokens["term_set"][slot] = tokens["generation"] << 32 | term
        span = tokens["terms"][tokens["term_count"]]
        span["hash"], span["start"], span["end"] = term, start, end
        tokens["term_count"] += 1


@jit_internal
def _hash_stem(characters: NDArray[np.void], data: NDArray[np.uint8], start: int, end: int) -> int:
    """Return zero if the word is no longer than a stem."""
    if end - start <= _STEM_LENGTH:
        return 0
    position, stem_hash = as_int64(start), 0
    for _ in range(_STEM_LENGTH):
        code, size = _decode_character(data, position, as_int64(end))
        position, stem_hash = position + size, stem_hash * _HASH_FACTOR + characters[code]["lower"]
    return _mix(stem_hash, stem_hash >> 29) | STEM_FLAGS if position < end else 0


def is_stem(terms: Any) -> Any:
    """Take one term, or an array of them."""
    return terms & STEM_FLAGS == STEM_FLAGS


is_kernel_stem = jit_internal(is_stem)


@jit_internal
def find_term_slot(tokens: Tokens, term: int) -> int:
    """Return the slot of `term_set` that holds `term`, or else one of an earlier generation."""
    term_set, slot = tokens["term_set"], term & (_SET_SIZE - 1)
    while term_set[slot] >> 32 == tokens["generation"] and term_set[slot] & 0xFFFFFFFF != term:
        slot = (slot + 1) & (_SET_SIZE - 1)
    return slot


@jit_internal
def _split_words(tokenizer: Tokenizer, data: NDArray[np.uint8], start: int, end: int) -> int:
    """Fill `words` and the fields that describe the format. Return the number of words.

    A chunk is a run of characters between spaces. If one proves to be an address, its words are removed.
    """
    characters, tokens = tokenizer.characters, tokenizer.tokens[0]
    words = tokens["words"]
    word_count = chunk_count = chunk_first_word = slash_count = length = formats = 0
    word_hash = word_length = digit_count = upper_count = lower_count = script = script_votes = 0
    previous = previous_kind = earlier_kind = 0
    position = word_start = previous_position = start
    tag_start = entity_start = -1
    is_address = False
    while position <= end:  # a space is appended, to end the last word
        code, size = _decode_character(data, position, end)
        character = characters[code]
        kind = as_int64(character["kind"])

        if kind >= DIGIT:
            is_sentence_start = kind == UPPER and earlier_kind != UPPER
            is_address |= previous == _DOT and earlier_kind >= DIGIT and kind != UNSPACED and not is_sentence_start
            upper_count += kind == UPPER
            lower_count += kind == LOWER
            if kind != DIGIT:  # Boyer and Moore's majority vote
                script = script if script_votes else as_int64(character["script"])
                script_votes += 1 if script == character["script"] else -1
            if previous == _OPEN_ANGLE and code < 0x80 and kind != DIGIT:
                tag_start = position
            is_escape = previous == _BACKSLASH and (code == _LOWER_U or code == _LOWER_X)
            if is_escape and position + 2 < end and _is_hexadecimal(data[position + 1], data[position + 2]):
                formats |= 1 << GARBLED
        elif kind != SPACE:
            slash_count += code == _SLASH or code == _BACKSLASH
            is_address |= code == _AT or slash_count > 1 or (code == _COLON and previous == _COLON)
            is_closing_tag = code == _CLOSE_ANGLE and tag_start >= 0 and not (previous_kind >= DIGIT and is_address)
            is_entity = code == _SEMICOLON and entity_start >= 0 and 2 < position - entity_start <= _MAX_ENTITY_LENGTH
            if is_closing_tag or is_entity or (code == _SLASH and previous == _OPEN_ANGLE):
                formats |= 1 << MARKUP
            entity_start = position if code == _AMPERSAND else entity_start if code == _HASH_SIGN else -1
            is_replacement = code == previous == _QUESTION_MARK and earlier_kind == SPACE  # of a whole word
            if kind == INVALID or is_replacement:
                formats |= 1 << GARBLED
        if 0x80 <= code < len(_CONTINUATION_FORMS) and _CONTINUATION_FORMS[code]:
            is_two_byte_lead = 0xC2 <= previous <= 0xC5 or 0xCE <= previous <= 0xD1 or 0xD7 <= previous <= 0xD9
            if is_two_byte_lead or (
                length > 1 and previous_position > start + 1 and _follows_lead(data, previous_position, previous)
            ):
                formats |= 1 << GARBLED

        is_inner_apostrophe = (code == _APOSTROPHE or code == _CURLY_APOSTROPHE) and word_length > 0
        if is_inner_apostrophe and position + size < end and 0x61 <= data[position + size] | 0x20 <= 0x7A:
            word_hash = word_hash * _HASH_FACTOR + _APOSTROPHE
        elif kind >= DIGIT and kind != UNSPACED and previous_kind != UNSPACED:
            word_start = word_start if word_length else position
            word_hash = word_hash * _HASH_FACTOR + character["lower"]
            word_length += 1
            digit_count += kind == DIGIT
        else:
            word_end = position
            if kind == previous_kind == UNSPACED:
                word_hash, word_length, word_start, word_end = (
                    previous << 16 | code,
                    2,
                    previous_position,
                    position + size,
                )
            is_number = digit_count == word_length or digit_count > _MAX_DIGIT_COUNT
            if not is_number and word_count < _MAX_WORD_COUNT:
                word = words[word_count]
                word["hash"], word["start"], word["end"] = _mix(word_hash, word_hash >> 29), word_start, word_end
                word_count += 1
            word_hash = word_length = digit_count = 0
            if kind == SPACE or kind == UNSPACED:
                word_count = chunk_first_word if is_address else word_count
                chunk_count += kind == SPACE and previous_kind != SPACE
                chunk_first_word, slash_count, is_address, entity_start = word_count, 0, False, -1
            elif kind >= DIGIT:  # it follows a script without spaces
                word_hash, word_length, digit_count = as_int64(character["lower"]), 1, as_int64(kind == DIGIT)
                word_start = position

        previous, previous_kind, earlier_kind, previous_position = code, kind, previous_kind, position
        run_length = 0
        if kind == LOWER and code < 0x80:
            run_length, word_hash = _hash_lower_case_run(data, position + 1, end, word_hash)
        if run_length:
            previous, earlier_kind = as_int64(data[position + run_length]), kind
        word_length += run_length
        lower_count += run_length
        script_votes = max(script_votes + (run_length if script == character["script"] else -run_length), 0)
        position += size + run_length
        length += 1 + run_length

    formats |= (chunk_count == 0) << EMPTY
    formats |= (upper_count >= _MIN_UPPER_COUNT and upper_count > _MIN_UPPER_RATIO * lower_count) << UPPER_CASE
    formats |= (lower_count >= _MIN_LOWER_COUNT and upper_count == 0) << LOWER_CASE
    tokens["length"], tokens["word_count"], tokens["formats"], tokens["script"] = (
        length - 1,
        chunk_count,
        formats,
        script,
    )
    return word_count


@jit_internal
def _hash_lower_case_run(data: NDArray[np.uint8], start: int, end: int, word_hash: int) -> tuple[int, int]:
    """A fast path for the rest of a word. Return the number of lower-case ASCII letters at `start`, and the hash."""
    position = start
    while position < end and 0x61 <= data[np.uint64(position)] <= 0x7A:
        word_hash = word_hash * _HASH_FACTOR + data[np.uint64(position)]
        position += 1
    return position - start, word_hash


@jit_internal
def _decode_character(data: NDArray[np.uint8], position: int, end: int) -> tuple[int, int]:
    """Return the code point at `position`, and its size in bytes. At `end` it is a space."""
    code, size = as_int64(data[position]) if position < end else as_int64(_SPACE), 1
    if code >= 0xF0:
        code, size = as_int64(_ASTRAL_SUBSTITUTE), 4
    elif code >= 0xE0 and position + 2 < end:
        code, size = (code & 0x0F) << 12 | (data[position + 1] & 0x3F) << 6 | data[position + 2] & 0x3F, 3
    elif code >= 0xC0 and position + 1 < end:
        code, size = (code & 0x1F) << 6 | data[position + 1] & 0x3F, 2
    return code, min(size, max(end - position, 1))


@jit_internal
def _follows_lead(data: NDArray[np.uint8], position: int, code: int) -> bool:
    """Return whether `code`, at `position`, is a continuation form that follows the lead of three or four bytes."""
    is_lead = data[position - 2] == 0xC3 and 0xA0 <= data[position - 1] <= 0xB0  # U+00E0 to U+00F0
    return bool(is_lead and code < len(_CONTINUATION_FORMS) and _CONTINUATION_FORMS[code] and code != 0xA0)


@jit_internal
def _is_hexadecimal(first: int, second: int) -> bool:
    """`first` must be one that starts a common escape, as in \\u00e9 or \\xc3, and few paths' names do."""
    return (0x30 <= first <= 0x39 or first == 0x63 or first == 0x65) and 0x30 <= second <= 0x39


@jit_internal
def _is_null_text(data: NDArray[np.uint8], start: int, end: int) -> bool:
    if end - start >= 16:
        return False
    for offset in range(0, len(_NULL_TEXTS), 16):
        length = 0
        while start + length < end and data[start + length] | 0x20 == _NULL_TEXTS[offset + length] | 0x20:
            length += 1
        if start + length == end and not _NULL_TEXTS[offset + length]:
            return True
    return False


@jit_internal
def _mix(first: int, second: int) -> int:
    """Return a 30-bit hash."""
    mixed = (np.uint64(first) * GOLDEN_RATIO >> np.uint64(17) ^ np.uint64(second)) * GOLDEN_RATIO
    return as_int64(mixed >> np.uint64(34))
