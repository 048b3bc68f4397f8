from datetime import timedelta

import numpy as np
import pytest

from driftwire.models.concepts.options import ConceptOptions
from driftwire.models.decoding.options import InputOptions
from driftwire.models.errors import InvalidOptionError
from driftwire.models.margins.options import MarginOptions
from driftwire.models.times import DAY


@pytest.mark.parametrize("options_type", [MarginOptions, ConceptOptions])
def test_a_false_alarm_interval_is_written_as_in_the_settings(options_type):
    for value in ("30d", timedelta(days=30)):
        assert options_type(false_alarm_every=value).false_alarm_every.duration == 30 * DAY
    for value in ("35000", 35_000, np.int64(35_000)):
        assert options_type(false_alarm_every=value).false_alarm_every.record_count == 35_000


def test_sequences_become_tuples():
    for classes in (["ham", "spam"], np.array(["ham", "spam"]), "ham, spam"):
        assert MarginOptions(classes=classes).classes == ("ham", "spam")


@pytest.mark.parametrize(
    ("options_type", "name", "value"),
    [
        (MarginOptions, "a_distance_n", 0),
        (MarginOptions, "a_distance_n", 200.5),
        (MarginOptions, "margin_tolerance", float("nan")),
        (MarginOptions, "margin_detector", "adwin"),
        (MarginOptions, "false_alarm_every", None),
        (MarginOptions, "false_alarm_every", 0),
        (MarginOptions, "retire_after", 7),
        (MarginOptions, "retire_after", timedelta(days=-1)),
        (ConceptOptions, "fixed_bin", "0"),
        (ConceptOptions, "concept_scores", ["cosine"]),
        (InputOptions, "fields", {"id": ""}),
    ],
)
def test_a_wrong_value_is_refused_on_construction(options_type, name, value):
    with pytest.raises(InvalidOptionError, match=f"^{name} is wrong"):
        options_type(**{name: value})
