"""How the model does on groups of records: its confidence, its classes and its labelled accuracy.

Scores are read by the margin monitor's rules in `score_kinds`, with the oldest records of the log as their evidence.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.explanation import GroupOutcomes
from driftwire.models.inputs.options import InputOptions
from driftwire.models.inputs.records import MAX_RECORD_COUNT, RecordLog, decode_string
from driftwire.models.margins.categories import CATEGORY_KEYS, MAX_CLASSES, OTHER_CLASS_NAME, find_code
from driftwire.models.margins.labels import matching
from driftwire.models.margins.labels.spellings import SpellingTable, build_spelling_table
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.score_kinds import decision, reading
from driftwire.models.margins.settings import create_settings
from driftwire.models.runtime.jit import as_int64, jit_kernel

_MAX_CLASS_COUNT = 5  # that a group lists; chosen by hand

_OUTCOME = np.dtype([("class_key", np.uint32), ("is_labelled", np.bool_), ("is_correct", np.bool_)], align=True)


class Outcomes:
    """The class and the correctness of each prediction that `log` holds, after `record_count` records."""

    def __init__(self, log: RecordLog, record_count: int, options: InputOptions) -> None:
        self._log, self._outputs = log, log.outputs[:record_count].view(np.uint8).copy().view(log.outputs.dtype)
        self._options, settings, spellings = _build_settings(options)
        self._outcomes = np.zeros(len(self._outputs), _OUTCOME)
        self._state = np.zeros(1, decision.SCORE_KIND_STATE)[0]
        indices = np.arange(max(record_count - MAX_RECORD_COUNT, 0), record_count) % MAX_RECORD_COUNT
        indices = indices[(~np.isnan(self._outputs["margin"]) | (self._outputs["predicted"] != 0))[indices]]
        if len(indices):
            keys = np.zeros(1, CATEGORY_KEYS)[0]
            _read_outputs(self._outputs, indices, self._state, settings, keys, spellings, self._outcomes)

    def summarise_group(self, numbers: NDArray[np.int64]) -> GroupOutcomes:
        indices = numbers % MAX_RECORD_COUNT
        outcomes, margins = self._outcomes[indices], np.abs(self._outputs["margin"][indices])
        keys, first_indices, counts = np.unique(outcomes["class_key"], return_index=True, return_counts=True)
        counts[keys == 0] = 0
        classes: dict[str, float] = {}
        for rank in np.argsort(-counts, kind="stable")[: min(_MAX_CLASS_COUNT, np.count_nonzero(counts))]:
            name = self._get_class_name(indices[first_indices[rank]])
            classes[name] = round(classes.get(name, 0) + float(counts[rank] / counts.sum()), 4)
        margins, labelled_count = margins[~np.isnan(margins)], int(outcomes["is_labelled"].sum())
        return GroupOutcomes(
            records=len(numbers),
            mean_margin=round(float((margins / len(margins)).sum()), 4) if len(margins) else None,
            classes=classes,
            labelled=labelled_count,
            accuracy=round(int(outcomes["is_correct"].sum()) / labelled_count, 4) if labelled_count else None,
        )

    def _get_class_name(self, index: int) -> str:
        sent_name = None
        if sent_key := self._log.outputs["predicted"][index]:
            codes = np.flatnonzero(self._log.class_keys == sent_key)
            sent_name = decode_string(self._log.class_names[codes[0]]) if len(codes) else OTHER_CLASS_NAME
        return reading.get_class_name(self._state, self._options, self._outputs[index], sent_name)


@lru_cache
def _build_settings(options: InputOptions) -> tuple[MarginOptions, np.void, SpellingTable]:
    margin_options = MarginOptions(classes=options.classes, score_kind=options.score_kind)
    settings = create_settings(margin_options, alarms_enabled=False)
    return margin_options, settings, build_spelling_table([options.classes])


@jit_kernel
def _read_outputs(
    outputs: NDArray[np.void],
    indices: NDArray[np.int64],
    state: decision.ScoreKindState,
    settings: np.void,
    category_keys: np.void,
    spellings: SpellingTable,
    outcomes: NDArray[np.void],
) -> None:
    """Rewrite the `outputs` at `indices`, which are oldest first, and fill their `outcomes`."""
    for index in indices:
        state["label_set_count"] += outputs[index]["label"] != 0 and outputs[index]["label_alias"] % 2 == 0
    state["has_early_rows"] = True  # so that a few predictions are decided too
    for index in indices[: decision.DECISION_COUNT]:
        decision.update_decision(state, as_int64(settings["score_kind"]), outputs[index])

    for index in indices:
        row = outputs[index]
        reading.rewrite_row(state, settings, row, 0)
        class_key = row["predicted"] if row["predicted"] else settings["sign_keys"][as_int64(row["margin"] > 0)]
        outcomes[index]["class_key"] = class_key
        code = find_code(category_keys["classes"], class_key)
        if code < MAX_CLASSES:
            category_keys["classes"][code], category_keys["class_aliases"][code] = class_key, row["predicted_alias"]

    for index in indices:
        row, outcome = outputs[index], outcomes[index]
        if row["label"]:
            predicted_key = row["label_set_key"] if state["kind"] == decision.MULTI_LABEL else outcome["class_key"]
            packed = matching.pack_prediction(as_int64(predicted_key), 0, not row["predicted"], row["margin"] > 0)
            label_key, label_alias = as_int64(row["label"]), as_int64(row["label_alias"])
            if label_alias == row["predicted_alias"]:  # the class may have no code
                label_key = as_int64(row["predicted"])
            result = reading.match_label_by_kind(
                state, packed, label_key, label_alias, settings, category_keys, spellings
            )
            outcome["is_labelled"], outcome["is_correct"] = result != matching.UNSCORABLE, result == matching.CORRECT
