import pytest

from driftwire.models.concepts.detectors.alert_rate import (
    STATE,
    add_tokens,
    compute_min_effect,
    compute_min_rare_effect,
    compute_surplus,
    spend_token,
)
from tests.kernels.concepts.builders import create_record


@pytest.mark.parametrize(
    ("tokens", "min_effect", "surplus", "rare_effect"),
    [(6, 6, 1, 2), (3, 7.5, 0.5, 2.75), (0, 9, 0, 5), (-3, 9.5, 0, 5.75), (-6, 10, 0, 6.5)],
)
def test_the_level_moves_the_minimum_effect(tokens, min_effect, surplus, rare_effect):
    state = create_record(STATE, alert_tokens=tokens)
    assert (compute_min_effect(state, 9.0), compute_surplus(state)) == pytest.approx((min_effect, surplus))
    assert compute_min_rare_effect(float(min_effect)) == rare_effect


def test_the_level_is_bounded_in_both_directions():
    state = create_record(STATE)
    add_tokens(state, 100.0)
    spend_token(state)
    assert state["alert_tokens"] == 5
    for _ in range(100):
        spend_token(state)
    add_tokens(state, 0.5)
    assert state["alert_tokens"] == -5.5
