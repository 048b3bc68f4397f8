import math

import numpy as np
import pyarrow as pa
import pytest

from driftwire.models.errors import InvalidOptionError
from driftwire.models.margins.a_distance import ADistance
from driftwire.models.margins.monitor import MarginMonitor
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.rank_scan import RankScan
from driftwire.models.margins.stepd import Stepd
from tests.models.margins.streams import create_batch

DETECTOR_TYPES = [ADistance, RankScan, Stepd]


@pytest.mark.parametrize(
    ("detector_type", "name", "value"),
    [
        *((ADistance, "n", value) for value in (0, 200.5, "200", True, None)),
        *((ADistance, "tiles", value) for value in (1, 33, 3.0)),
        *((ADistance, "epsilon", value) for value in (-0.1, 2.5, math.nan, "0.3")),
        *((ADistance, "tiling", value) for value in ("even", None)),
        *((RankScan, "false_alarm_every", value) for value in (0, 1, math.inf, math.nan, "30d")),
        *((Stepd, "window", value) for value in (0, 2.5)),
        *((Stepd, "drift", value) for value in (0, 1, math.nan, None)),
    ],
)
def test_an_invalid_parameter_is_named_with_its_value(detector_type, name, value):
    with pytest.raises(InvalidOptionError) as raised:
        detector_type(**{name: value})
    assert raised.value.name == name and str(raised.value).endswith(f"got {value!r}")


def test_there_are_no_more_tiles_than_values():
    with pytest.raises(InvalidOptionError, match=r"tiles .* from 2 to 4, got 5"):
        ADistance(n=4, tiles=5)


@pytest.mark.parametrize("detector_type", DETECTOR_TYPES)
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, math.nan], "got nan at index 1"),
        ([math.inf], "got inf at index 0"),
        ([1, None], r"got \[1, None\]"),
        (["1", "0"], r"got \['1', '0'\]"),
        ([1j], r"got \[1j\]"),
        ([[1], [0, 1]], "one-dimensional"),
        (np.ones((3, 1)), r"got the shape \(3, 1\)"),
    ],
)
def test_invalid_values_are_refused_and_leave_the_state_unchanged(detector_type, values, message):
    detector, valid_values = detector_type(), np.arange(400) % 7 * (np.arange(400) < 300) > 0
    with pytest.raises(InvalidOptionError, match=message):
        detector.update_many(values)
    assert (detector.update_many(valid_values) == detector_type().update_many(valid_values)).all()


@pytest.mark.parametrize("detector_type", DETECTOR_TYPES)
@pytest.mark.parametrize("value", [[1, 0], math.nan, None, "1"])
def test_update_takes_one_finite_number(detector_type, value):
    with pytest.raises(InvalidOptionError):
        detector_type().update(value)


@pytest.mark.parametrize("detector_type", DETECTOR_TYPES)
@pytest.mark.parametrize("values", [[], (True, False), pa.array([1, 0]), np.array([1, 0.0], object)])
def test_any_numeric_sequence_is_accepted(detector_type, values):
    assert len(detector_type().update_many(values)) == len(values)


def test_a_value_beyond_float32_is_refused():
    with pytest.raises(InvalidOptionError, match=r"finite float32, got 1e\+300"):
        ADistance().update(1e300)


def test_an_outcome_is_zero_or_one():
    with pytest.raises(InvalidOptionError, match=r"correct .* got -1 at index 1"):
        Stepd().update_many([1, -1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": {"margin_detector": "cusum"}}, "options is wrong: expected MarginOptions, got dict"),
        ({"overrides": [MarginOptions()]}, "overrides is wrong: .* got list"),
        ({"overrides": {7: MarginOptions()}}, "overrides is wrong: .* got 7"),
        ({"overrides": {"spam": {}}}, r"overrides\['spam'\] is wrong: .* got dict"),
        ({"reference": "predictions.jsonl"}, "reference is wrong"),
        ({"reference": create_batch([1.0, math.inf])}, "reference is wrong: .*margin"),
    ],
)
def test_the_monitor_validates_its_arguments(arguments, message):
    with pytest.raises(InvalidOptionError, match=message):
        MarginMonitor(**{"options": MarginOptions()} | arguments)
