"""The settings that kernels read, as one record per version. They are not stored: a restore applies current ones."""

from statistics import NormalDist

import numpy as np
import pyarrow as pa

from driftwire.models.margins.categories import compute_category_keys
from driftwire.models.margins.detectors.threshold import INTERVAL
from driftwire.models.margins.labels.spellings import compute_namespace
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.score_kinds.decision import KINDS_BY_NAME

_DEFAULT_SIGN_CLASSES = ("negative", "positive")
_MAX_RUN_LENGTH = 10**300  # records; near the limit of float64

SETTINGS = np.dtype(
    [
        ("sign_keys", np.uint32, 2),  # of the classes that a negative and a positive margin predict
        ("index_keys", np.uint32, 2),  # of the classes that a low and a high probability predict
        ("class_namespace", np.int64),  # in the spelling table
        ("classes_key", np.uint32),  # of the whole `classes` setting
        ("score_kind", np.uint8),
        ("false_alarm_interval", INTERVAL),
        ("margin_tolerance", np.float64),
        ("stepd_threshold", np.float64),  # a z-score, or zero if `false_alarm_every` decides
        ("retire_after", np.int64),
        ("max_label_delay", np.int64),
    ],
    align=True,
)


def get_sign_classes(classes: tuple[str, ...]) -> tuple[str, ...]:
    """Return the classes that a negative and a positive margin predict."""
    return classes if len(classes) == 2 else _DEFAULT_SIGN_CLASSES


def get_index_class(options: MarginOptions, index: int, *, is_class_id: bool) -> str:
    """Return the name of a class id, or else of the first or the second of two classes."""
    is_named = index < len(options.classes) and (is_class_id or len(options.classes) == 2)
    return options.classes[index] if is_named else str(index)


def create_settings(options: MarginOptions, *, alarms_enabled: bool) -> np.void:
    """Without `alarms_enabled`, thresholds are at their maximum whatever `options` say."""
    settings: np.void = np.zeros(1, SETTINGS)[0]
    settings["sign_keys"] = compute_category_keys(pa.array(get_sign_classes(options.classes), pa.string()))
    index_classes = [get_index_class(options, index, is_class_id=False) for index in range(2)]
    settings["index_keys"] = compute_category_keys(pa.array(index_classes, pa.string()))
    settings["class_namespace"] = compute_namespace(options.classes)
    settings["classes_key"] = compute_category_keys(pa.array(["\0".join(options.classes)], pa.string()))[0]
    settings["score_kind"] = KINDS_BY_NAME[options.score_kind]
    settings["margin_tolerance"] = options.margin_tolerance
    settings["retire_after"] = options.retire_after
    settings["max_label_delay"] = options.max_label_delay
    interval = settings["false_alarm_interval"]
    if alarms_enabled:
        interval["duration"] = options.false_alarm_every.duration or 0
        interval["record_count"] = min(options.false_alarm_every.record_count or 0, _MAX_RUN_LENGTH)
        if options.stepd_significance is not None:
            settings["stepd_threshold"] = -NormalDist().inv_cdf(options.stepd_significance)
    else:
        interval["record_count"] = _MAX_RUN_LENGTH
    return settings
