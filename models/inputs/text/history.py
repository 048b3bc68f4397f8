"""The kernels that add a text to the history: its near-duplicate, its terms' counts and their spellings."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.channel import (
    DUPLICATE_HORIZON,
    GROW_INDEX,
    MIN_REFERENCE_LENGTH,
    REPORT_SHIFT,
    SEARCH_CREDIT_RATE,
    SHIFT_PENALTY_FACTOR,
    WARMUP_LENGTH,
)
from driftwire.models.inputs.detectors.recency import MAX_WINDOW_LENGTH
from driftwire.models.inputs.records import MAX_RECORD_COUNT
from driftwire.models.inputs.text import tokenizer as tok
from driftwire.models.inputs.text.layout import (
    MAX_POOL_LENGTH,
    MAX_SPELLING_BYTES,
    SPELLING,
    TOTAL,
    WINDOW_LENGTHS,
    TextArrays,
)
from driftwire.models.inputs.text.screening import screen_entry
from driftwire.models.inputs.text.shift_scores import score_text
from driftwire.models.inputs.text.tokenizer import PAIR_FLAG, REPEAT_FLAG, Tokens
from driftwire.models.runtime.jit import as_int64, jit_internal

# These are chosen by hand.
MIN_SPELLED_COUNT = 6  # texts, none a near-duplicate of another, that must hold a term before its spelling is stored
_MIN_FREQUENT_COUNT, _SAMPLING_PERIOD = 20, 8
_MIN_DUPLICATE_SIMILARITY = 0.7  # Dice coefficient of the terms
_LENGTH_LOOKBACK = 3  # texts


@jit_internal
def _get_pool_end(entries: NDArray[np.void], end: int) -> int:
    return entries[end - 1]["term_start"] + entries[end - 1]["term_count"] if end else 0


@jit_internal
def has_capacity(arrays: TextArrays) -> bool:
    """Return whether the arrays can take any text."""
    header = arrays.headers[0]
    has_pool_space = _get_pool_end(arrays.entries, header["end"]) + tok.MAX_TERM_COUNT <= len(arrays.pool)
    return bool(has_pool_space and header["spelling_count"] + tok.MAX_TERM_COUNT <= len(arrays.spellings))


@jit_internal
def add_text(
    arrays: TextArrays, data: NDArray[np.uint8], start: int, end: int, record: np.void, window: np.void
) -> bool:
    """Add `data[start:end]`, the text of the version header `record`. Return whether it is a near-duplicate."""
    header, tokens = arrays.headers[0], arrays.tokenizer.tokens[0]
    tok.tokenize(arrays.tokenizer, data, start, end)
    window["count"] += 1
    window["length_sum"] += tokens["length"]
    for bit in range(tok.SAME_LENGTH):
        window["format_counts"][bit] += tokens["formats"] >> bit & 1

    entry, number = arrays.entries[header["end"]], record["record_count"]
    entry["number"], entry["time"], entry["original"] = number, record["max_time"], number
    position = _find_duplicate(arrays, tokens, entry)
    if position >= 0:
        if number - arrays.entries[position]["number"] <= DUPLICATE_HORIZON:
            return True
        entry["original"] = arrays.entries[position]["original"]

    _store_terms(arrays, tokens, entry, window)
    words = arrays.pool[entry["term_start"] : entry["term_start"] + entry["distinct_word_count"]]
    alarm_level = record["threshold"] + SHIFT_PENALTY_FACTOR * record["penalty"]
    if len(words) and header["end"] - header["start"] > MIN_REFERENCE_LENGTH:
        score_text(arrays, words, alarm_level)
    _append_entry(arrays, tokens, entry)
    if header["entry_count"] == MIN_REFERENCE_LENGTH:
        header["actions"] |= GROW_INDEX
    if header["entry_count"] > MIN_REFERENCE_LENGTH and position < 0:
        _store_spellings(arrays, tokens, data)
    if header["end"] - header["start"] > WARMUP_LENGTH:
        header["actions"] |= REPORT_SHIFT * (header["shift"]["evidence"] > alarm_level)
        screen_entry(arrays, tokens, entry, record["threshold"], record["penalty"])
    return position >= 0


@jit_internal
def _find_duplicate(arrays: TextArrays, tokens: Tokens, entry: np.void) -> int:
    """Set the entry's `keys`, and return the position of the latest near-duplicate in the history, or -1.

    Terms that most texts hold, such as those of a prompt's template, do not make two texts similar.
    """
    header, index, keys = arrays.headers[0], arrays.index, entry["keys"]
    first = second = third = no_key = 1 << 32
    for span in tokens["terms"][: tokens["term_count"]]:
        order = no_key if tok.is_kernel_stem(span["hash"]) else span["hash"] ^ PAIR_FLAG  # words come after all pairs
        first, second, third = min(first, order), min(second, max(first, order)), min(third, max(second, order))
    found = checked = -1
    common_count = max(header["end"] - header["start"], DUPLICATE_HORIZON) // 2
    for key_index, order in enumerate((first, second, third)):
        keys[key_index] = 0 if order == no_key else order & 0xFFFF | 0x8000
        position = as_int64(arrays.latest_entries[keys[key_index] & (len(arrays.latest_entries) - 1)])
        if order == no_key or position < header["start"] or position <= found or position == checked:
            continue
        other, checked = arrays.entries[position], position
        shared_count = informative_count = 0
        for flagged in arrays.pool[other["term_start"] : other["term_start"] + other["term_count"]]:
            term = as_int64(flagged) & ~REPEAT_FLAG
            if tokens["term_set"][tok.find_term_slot(tokens, term)] >> 32 == tokens["generation"]:
                shared_count += 1
                informative_count += index[term & (len(index) - 1), TOTAL] <= common_count
        different_count = tokens["term_count"] + other["term_count"] - 2 * shared_count
        is_similar = 2 * informative_count >= _MIN_DUPLICATE_SIMILARITY * (2 * informative_count + different_count)
        if is_similar and other["formats"] & ((1 << tok.SAME_LENGTH) - 1) == tokens["formats"]:
            found = position
    return found


@jit_internal
def _store_terms(arrays: TextArrays, tokens: Tokens, entry: np.void, window: np.void) -> None:
    """Write the terms to the pool, with the words before the pairs."""
    start, term_count, index = (
        _get_pool_end(arrays.entries, arrays.headers[0]["end"]),
        tokens["term_count"],
        arrays.index,
    )
    terms, repeat_flag = arrays.pool[start : start + term_count], REPEAT_FLAG * (entry["original"] != entry["number"])
    word_count = pair_count = unfamiliar_count = 0
    for span in tokens["terms"][:term_count]:
        is_word = span["hash"] < PAIR_FLAG
        terms[word_count if is_word else term_count - 1 - pair_count] = span["hash"] | repeat_flag
        word_count, pair_count = word_count + is_word, pair_count + (not is_word)
        unfamiliar_count += is_word & (index[span["hash"] & (len(index) - 1), TOTAL] == 0)
    entry["term_start"], entry["term_count"], entry["distinct_word_count"] = start, term_count, word_count
    window["word_count"] += word_count
    window["unfamiliar_count"] += unfamiliar_count


@jit_internal
def _append_entry(arrays: TextArrays, tokens: Tokens, entry: np.void) -> None:
    header, entries = arrays.headers[0], arrays.entries
    end, term_count = header["end"], tokens["term_count"]
    pool_end, entry["script"] = entry["term_start"] + term_count, tokens["script"]
    entry["length"], entry["word_count"], formats = tokens["length"], tokens["word_count"], tokens["formats"]
    if entry["original"] == entry["number"] and term_count:
        for other in entries[max(end - _LENGTH_LOOKBACK, header["start"]) : end]:
            formats |= (other["length"] == entry["length"]) << tok.SAME_LENGTH
            formats |= (other["word_count"] == entry["word_count"]) << tok.SAME_WORD_COUNT
    entry["formats"] = formats
    for key in entry["keys"]:
        if key:
            arrays.latest_entries[key & (len(arrays.latest_entries) - 1)] = end

    header["end"] += 1
    header["entry_count"] += 1
    header["used_credit"] = max(header["used_credit"] - SEARCH_CREDIT_RATE, 0)
    for term in arrays.pool[entry["term_start"] : pool_end]:
        counts = arrays.index[term & np.uint64(len(arrays.index) - 1)]
        for column in range(TOTAL + 1):
            counts[column] += 1
    for column in range(TOTAL + 1):
        _count_entry(header, entry, column, 1)
        if column < TOTAL and end - WINDOW_LENGTHS[column] >= header["start"]:
            _remove_entry(header, entries[end - WINDOW_LENGTHS[column]], arrays.pool, arrays.index, column)
    while (
        header["end"] - header["start"] > MAX_RECORD_COUNT
        or pool_end - entries[header["start"]]["term_start"] > MAX_POOL_LENGTH
    ):
        _remove_entry(header, entries[header["start"]], arrays.pool, arrays.index, as_int64(TOTAL))
        header["start"] += 1


@jit_internal
def _remove_entry(
    header: np.void, entry: np.void, pool: NDArray[np.uint32], index: NDArray[np.uint16], column: int
) -> None:
    start, mask = np.uint64(entry["term_start"]), np.uint64(len(index) - 1)
    for position in range(start, start + np.uint64(entry["term_count"])):
        index[pool[position] & mask, np.uint64(column)] -= 1
    _count_entry(header, entry, column, -1)


@jit_internal
def _count_entry(header: np.void, entry: np.void, column: int, step: int) -> None:
    header["word_counts"][column] += step * entry["distinct_word_count"]
    for bit in range(tok.FORMAT_COUNT if entry["formats"] else 0):
        header["format_counts"][bit, column] += step * (entry["formats"] >> bit & 1)


@jit_internal
def _store_spellings(arrays: TextArrays, tokens: Tokens, data: NDArray[np.uint8]) -> None:
    """Store the spelling of each term that enough different texts hold. The pool gives its exact count."""
    header, index = arrays.headers[0], arrays.index
    for span in tokens["terms"][: tokens["term_count"]]:
        counts = index[span["hash"] & (len(index) - 1)]
        count, spelling_index = counts[TOTAL], as_int64(counts[SPELLING]) - 1
        is_too_long = span["end"] - span["start"] > MAX_SPELLING_BYTES
        if count < MIN_SPELLED_COUNT or is_too_long or tok.is_kernel_stem(span["hash"]):
            continue
        if spelling_index >= 0 and arrays.spellings[spelling_index]["term"] == span["hash"]:
            continue
        # An exact count reads the pool, so it is taken only for a term that is rising or, now and then, frequent.
        is_rising = counts[TOTAL - 1] >= MIN_SPELLED_COUNT and 4 * counts[TOTAL - 1] >= 3 * count
        is_sampled = count >= _MIN_FREQUENT_COUNT and header["entry_count"] % _SAMPLING_PERIOD == 0
        if not (is_sampled or (is_rising and (spelling_index < 0 or count < _MIN_FREQUENT_COUNT))):
            continue
        start = max(header["start"], header["end"] - MAX_WINDOW_LENGTH)
        terms = arrays.pool[arrays.entries[start]["term_start"] : _get_pool_end(arrays.entries, header["end"])]
        exact_count = _count_term(terms, np.uint32(span["hash"])) if counts[TOTAL - 1] >= MIN_SPELLED_COUNT else 0
        if exact_count >= MIN_SPELLED_COUNT and (spelling_index < 0 or 2 * exact_count > counts[TOTAL - 1]):
            if spelling_index < 0:
                spelling_index = header["spelling_count"]
                header["spelling_count"] = counts[SPELLING] = spelling_index + 1
            spelled = arrays.spellings[spelling_index]
            spelled["term"] = span["hash"]
            for offset in range(MAX_SPELLING_BYTES):
                position = span["start"] + offset
                spelled["spelling"][offset] = data[position] if position < span["end"] else 0


@jit_internal
def _count_term(terms: NDArray[np.uint32], term: np.uint32) -> int:
    count = np.int32(0)
    for position in range(len(terms)):
        count = np.int32(count + np.int32(terms[position] == term))
    return as_int64(count)
