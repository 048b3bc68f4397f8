"""The margin monitor's settings. docs/classifiers.md describes each."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from driftwire.models.false_alarms import ONCE_A_YEAR, FalseAlarmInterval
from driftwire.models.options import Options
from driftwire.models.times import DAY, Duration

MAX_TILES = 32


class PredictionOptions(Options, frozen=True, kw_only=True):
    """The settings that the input monitor has too."""

    SHARED: ClassVar[tuple[str, ...]] = ("prediction_horizon", "max_models")

    false_alarm_every: FalseAlarmInterval = ONCE_A_YEAR
    classes: tuple[str, ...] = ()  # in the order of the scores; for a signed margin, negative first
    score_kind: Literal["auto", "binary", "multi-class", "multi-label"] = "auto"  # by default, from the warm-up
    warning_loss: Annotated[float, Meta(gt=0, le=1)] = 0.03  # of accuracy
    critical_loss: Annotated[float, Meta(gt=0, le=1)] = 0.10
    prediction_horizon: Annotated[int, Meta(ge=1, le=100_000_000)] = 20_000  # for duplicates and labels
    max_models: Annotated[int, Meta(ge=1, le=100_000)] = 10_000
    max_versions: Annotated[int, Meta(ge=1, le=1000)] = 64  # of one model
    retire_after: Duration = Duration(7 * DAY)  # zero disables eviction by idle time


class MarginOptions(PredictionOptions, frozen=True, kw_only=True):
    margin_detector: Literal["cusum", "rank-scan", "a-distance"] = "cusum"
    margin_tolerance: Annotated[float, Meta(ge=0, le=3)] = 0.05  # a shift to ignore, in standard deviations
    a_distance_n: Annotated[int, Meta(ge=MAX_TILES, le=10_000)] = 200
    a_distance_tiles: Annotated[int, Meta(ge=2, le=MAX_TILES)] = 3
    a_distance_tiling: Literal["quantile", "uniform"] = "quantile"
    a_distance_epsilon: Annotated[float, Meta(gt=0, lt=2)] | None = None  # by default, from `false_alarm_every`
    stepd_significance: Annotated[float, Meta(gt=0, lt=0.5)] | None = None  # by default, from `false_alarm_every`
    max_label_delay: Duration = Duration(30 * DAY)  # for labels beyond `prediction_horizon`
