"""Decides whether a label and a prediction name the same class, though they may spell it differently."""

import numpy as np

from driftwire.models.margins.categories import MAX_CLASSES, find_code
from driftwire.models.margins.labels.spellings import NAMED_CLASS, NEGATIVE_WORD, POSITIVE_WORD, SpellingTable
from driftwire.models.runtime.jit import as_int64, jit_internal

INCORRECT, CORRECT, UNSCORABLE, UNKNOWN_CLASS = range(4)  # the last is incorrect, unless no label names a known class

# A packed prediction is all that scoring a label needs, in 42 bits. Stored state depends on this layout.
_CLASS_KEY_MASK = (1 << 32) - 1
_BIN_SHIFT, _BIN_MASK = 32, 0xFF
_FROM_SIGN_FLAG = 1 << 40  # the record had no `predicted`, so the margin's sign chose the class
_POSITIVE_FLAG = 1 << 41


@jit_internal
def pack_prediction(class_key: int, confidence_bin: int, is_from_sign: bool, is_positive: bool) -> int:
    return class_key | confidence_bin << _BIN_SHIFT | _FROM_SIGN_FLAG * is_from_sign | _POSITIVE_FLAG * is_positive


@jit_internal
def unpack_class_key(packed_prediction: int) -> np.uint32:
    return np.uint32(packed_prediction & _CLASS_KEY_MASK)


@jit_internal
def unpack_confidence_bin(packed_prediction: int) -> int:
    return packed_prediction >> _BIN_SHIFT & _BIN_MASK


@jit_internal
def match_label(
    packed_prediction: int,
    label_key: int,
    label_alias: int,
    settings: np.void,
    category_keys: np.void,
    spellings: SpellingTable,
) -> int:
    """`settings` and `category_keys` are the version's."""
    predicted_key = packed_prediction & _CLASS_KEY_MASK
    if label_key == predicted_key:
        return CORRECT
    predicted_alias, namespace = _find_alias(category_keys, predicted_key), settings["class_namespace"]
    is_configured = False
    if namespace:
        predicted_index = _find_spelling(spellings, namespace, predicted_key, predicted_alias)
        label_index = _find_spelling(spellings, namespace, label_key, label_alias)
        is_configured = predicted_index >= 0
        if is_configured and label_index >= 0:
            return CORRECT if label_index == predicted_index else INCORRECT
    if label_alias == predicted_alias:
        return CORRECT

    label = _find_spelling(spellings, 0, label_key, label_alias)
    is_label_positive = label in (POSITIVE_WORD, 1)
    is_label_negative = label == NEGATIVE_WORD or -1 <= label <= 0
    if packed_prediction & _FROM_SIGN_FLAG:
        if not (is_label_positive or is_label_negative):
            return UNSCORABLE
        return CORRECT if is_label_positive == bool(packed_prediction & _POSITIVE_FLAG) else INCORRECT

    predicted = _find_spelling(spellings, 0, predicted_key, predicted_alias)
    is_known_class = _is_known_class(category_keys, label_key, label_alias)
    has_number = max(label, predicted) >= -1
    if NAMED_CLASS in (label, predicted):
        if is_known_class:
            return INCORRECT
        # A name may stand for any class number.
        return UNSCORABLE if has_number or is_configured else UNKNOWN_CLASS
    if (
        has_number
        and min(label, predicted) < NAMED_CLASS
        and (category_keys["classes"][2] or max(label, predicted) > 1)
    ):
        return INCORRECT if is_known_class else UNSCORABLE  # beyond two classes, no convention numbers the words

    # -1 and 0 both match a negative word but not each other, since a model that uses both has three classes.
    are_negative = is_label_negative and (
        predicted == NEGATIVE_WORD or (label == NEGATIVE_WORD and -1 <= predicted <= 0)
    )
    are_positive = is_label_positive and predicted in (POSITIVE_WORD, 1)
    return CORRECT if label == predicted or are_negative or are_positive else INCORRECT


@jit_internal
def match_label_set(packed_prediction: int, label_alias: int) -> int:
    """Like `match_label`, for a multi-label version."""
    return CORRECT if label_alias == packed_prediction & _CLASS_KEY_MASK else INCORRECT


@jit_internal
def match_single_class(is_predicted: bool, class_alias: int, label_alias: int, spellings: SpellingTable) -> int:
    """Like `match_label`, for a version that scores one class. Every other label is that class's absence."""
    is_labelled = label_alias == class_alias
    if _find_meaning(spellings, class_alias) != NEGATIVE_WORD:
        is_labelled |= _find_meaning(spellings, label_alias) in (POSITIVE_WORD, 1)
    return CORRECT if is_labelled == is_predicted else INCORRECT


@jit_internal
def _find_alias(category_keys: np.void, class_key: int) -> int:
    code = find_code(category_keys["classes"], np.uint32(class_key))
    if code == MAX_CLASSES:
        return class_key
    return as_int64(category_keys["class_aliases"][code]) or class_key


@jit_internal
def _is_known_class(category_keys: np.void, key: int, alias: int) -> bool:
    for code in range(MAX_CLASSES):
        if category_keys["classes"][code] == key or category_keys["class_aliases"][code] == alias:
            return True
    return False


@jit_internal
def _find_spelling(spellings: SpellingTable, namespace: int, key: int, alias: int) -> int:
    meaning = _find_meaning(spellings, namespace | key)
    return _find_meaning(spellings, namespace | alias) if meaning == NAMED_CLASS and alias != key else meaning


@jit_internal
def _find_meaning(spellings: SpellingTable, key: int) -> int:
    low, high = 0, len(spellings) - 1
    while low < high:
        middle = (low + high) // 2
        if spellings[middle]["key"] < key:
            low = middle + 1
        else:
            high = middle
    return int(spellings[low]["meaning"]) if spellings[low]["key"] == key else NAMED_CLASS
