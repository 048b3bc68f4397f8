import re

import numpy as np
import pytest

from driftwire.models.errors import DriftwireError
from driftwire.models.experiments.genre_shift.domains import Domain
from driftwire.models.experiments.genre_shift.lost_case import recoveries
from driftwire.models.experiments.genre_shift.protocol import ProtocolOptions, ShiftResult, run_protocol
from tests.models.classifiers.corpora import generate_reviews, get_column


def create_domain(topic):
    rows = generate_reviews(topic, 600)
    return Domain.from_examples(topic, get_column(rows, "text"), get_column(rows, "label"))


def test_a_miss_counts_as_the_maximum_delay_and_an_early_alarm_is_excluded():
    first_alarms = {"CW": np.array([499, 500, 598, 2000])}
    result = ShiftResult("task", "a", "b", "abrupt", {}, first_alarms, np.zeros(0), np.zeros(0))
    assert result.compute_mean_delay("CW") == (1 + 99 + 1500) / 3
    assert (result.count_false_alarms("CW"), result.count_misses("CW")) == (1, 1)


def test_margins_decrease_according_to_the_type_of_shift():
    results = run_protocol({"reviews": [create_domain("film"), create_domain("pan")]}, ProtocolOptions())
    quarter_means = {
        result.shift: result.mean_margins[-1].reshape(4, 500).mean(axis=1)
        for result in results
        if result.source == "film"
    }
    source_mean, target_mean = quarter_means["abrupt"][:2]
    target_shares = {
        shift: (source_mean - means) / (source_mean - target_mean) for shift, means in quarter_means.items()
    }
    assert np.allclose(target_shares["none"], 0, atol=0.06)
    assert np.allclose(target_shares["abrupt"], [0, 1, 1, 1], atol=0.06)
    assert np.allclose(target_shares["gradual"], [0, 1 / 6, 3 / 6, 5 / 6], atol=0.06)


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda: ProtocolOptions(trials=0), "trials must be an integer of at least 1, not 0"),
        (lambda: ProtocolOptions(n=2, tiles=3), "tiles must be an integer from 2 to 2, not 3"),
        (lambda: ProtocolOptions(epsilon=3), "epsilon must be from 0 to 2, not 3"),
        (lambda: run_protocol({}), "tasks must be a non-empty dictionary"),
        (lambda: run_protocol({"reviews": ["film"]}), "tasks['reviews'] must be a non-empty list of Domains"),
        (lambda: Domain.from_examples("film", ["a"], []), "examples and labels must have the same length, not 1 and 0"),
        (lambda: recoveries({}), "domains must be a non-empty dictionary"),
        (lambda: recoveries({"news": (["A b"], [["O"]])}), "domains['news']: sentences[0] must be a list of tokens"),
    ],
)
def test_invalid_arguments_are_rejected(call, expected_message):
    with pytest.raises(DriftwireError, match=re.escape(expected_message)):
        call()
