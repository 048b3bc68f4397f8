"""Compares whole columns of labels and predicted classes, by the rules that `matching` applies after the join."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftwire.models.margins.categories import CATEGORY_KEYS, MAX_CLASSES, compute_category_keys
from driftwire.models.margins.labels import matching, spellings
from driftwire.models.margins.score_kinds.decision import MULTI_LABEL, SINGLE_SIGMOID, UNDECIDED
from driftwire.models.margins.settings import SETTINGS
from driftwire.models.runtime.jit import as_int64, jit_kernel


class ClassContext(NamedTuple):
    """What a version knows of its classes."""

    configured_names: tuple[str, ...]  # the `classes` setting
    predicted_names: Sequence[str] = ()
    score_kind: int = UNDECIDED


def match_labels(classes: pa.Array, labels: pa.Array, context: ClassContext) -> NDArray[np.int64]:
    """Return one of `matching`'s outcomes for each row. A null class or label is UNSCORABLE."""
    known_names = pa.array(context.predicted_names[:MAX_CLASSES], pa.string())
    category_keys = np.zeros(1, CATEGORY_KEYS)[0]
    category_keys["classes"][: len(known_names)] = compute_category_keys(known_names)
    category_keys["class_aliases"][: len(known_names)] = spellings.compute_aliases(known_names)
    is_predicted = np.ones(len(classes), np.bool_)
    if context.score_kind == SINGLE_SIGMOID:
        is_predicted = ~pc.starts_with(classes.fill_null(""), spellings.NEGATION_PREFIX).to_numpy(zero_copy_only=False)
        classes = pc.replace_substring_regex(classes, f"^{spellings.NEGATION_PREFIX}", "")
    keys = [
        compute(each) for each in (classes, labels) for compute in (compute_category_keys, spellings.compute_aliases)
    ]
    outcomes = np.full(len(labels), matching.UNSCORABLE)
    rows = np.column_stack([*keys, is_predicted]).astype(np.int64)
    _match_rows(rows, context.score_kind, category_keys, *_build_spellings(context.configured_names), outcomes)
    return outcomes


@lru_cache
def _build_spellings(configured_names: tuple[str, ...]) -> tuple[np.void, spellings.SpellingTable]:
    settings = np.zeros(1, SETTINGS)[0]
    settings["class_namespace"] = spellings.compute_namespace(configured_names)
    return settings, spellings.build_spelling_table([configured_names])


@jit_kernel
def _match_rows(
    rows: NDArray[np.int64],
    score_kind: int,
    category_keys: np.void,
    settings: np.void,
    table: spellings.SpellingTable,
    outcomes: NDArray[np.int64],
) -> None:
    for index in range(len(rows)):
        class_key, class_alias, is_predicted = rows[index, 0], rows[index, 1], rows[index, 4] != 0
        label_key, label_alias = rows[index, 2], rows[index, 3]
        if not (class_key and label_key):
            continue
        if score_kind == MULTI_LABEL:
            outcomes[index] = matching.match_label_set(class_alias, label_alias)
        elif score_kind == SINGLE_SIGMOID:
            outcomes[index] = matching.match_single_class(is_predicted, class_alias, label_alias, table)
        elif label_alias == class_alias:
            outcomes[index] = matching.CORRECT
        elif label_alias % 2:  # or else it is a set of labels
            outcomes[index] = matching.match_label(
                as_int64(class_key), label_key, label_alias, settings, category_keys, table
            )
