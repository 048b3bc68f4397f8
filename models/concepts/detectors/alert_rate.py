"""A token bucket that steers a corpus towards one incident in `mentions_per_alert` mentions.

Mentions add tokens, and each incident spends one. A change that proves lasting gets its token back, so that real
changes do not make the corpus less sensitive. The bucket suppresses nothing: its level only moves the minimum effect,
and is negative while the corpus exceeds its target rate.
"""

import numpy as np

from driftwire.models.concepts.array_types import create_record_dtype
from driftwire.models.runtime.jit import jit_internal, jit_kernel

# These constants were chosen on the streams in docs/methods/concepts.md.
TOKENS_PER_ALERT_INTERVAL = 0.75  # for every `mentions_per_alert` mentions; allows for a deficit and for refunds
MAX_TOKENS = 6.0  # the limit of both surplus and deficit; a small corpus must reach its level within a few alerts
INITIAL_TOKENS = 3.0
_SURPLUS_DIVISOR = 3  # a full bucket lowers the minimum effect by a third
_DEFICIT_DIVISOR = 9  # the largest deficit raises it by a ninth
_RARE_EFFECT_RATIO, _RARE_EFFECT_OFFSET, _MIN_RARE_EFFECT = 1.5, 8.5, 2.0  # so 5 at a minimum effect of 9

STATE = create_record_dtype(alert_tokens="f8")
type AlertRateState = np.void


@jit_internal
def add_tokens(state: AlertRateState, token_count: float) -> None:
    state["alert_tokens"] = min(MAX_TOKENS, state["alert_tokens"] + token_count)


def spend_token(state: AlertRateState) -> None:
    state["alert_tokens"] = max(-MAX_TOKENS, state["alert_tokens"] - 1)


def refund_token(state: AlertRateState) -> None:
    state["alert_tokens"] = min(MAX_TOKENS, state["alert_tokens"] + 1)


def compute_surplus(state: AlertRateState) -> float:
    """Return the surplus as a fraction of its limit; 0 if there is a deficit."""
    return max(0.0, float(state["alert_tokens"]) / MAX_TOKENS)


@jit_kernel
def compute_min_effect(state: AlertRateState, configured_min_effect: float) -> float:
    divisor = _SURPLUS_DIVISOR if state["alert_tokens"] > 0 else _DEFICIT_DIVISOR
    return float(configured_min_effect * (1 - state["alert_tokens"] / MAX_TOKENS / divisor))


@jit_internal
def compute_min_rare_effect(min_effect: float) -> float:
    """Convert the result of `compute_min_effect` to the scale of `rare_change`."""
    return max(_MIN_RARE_EFFECT, _RARE_EFFECT_RATIO * min_effect - _RARE_EFFECT_OFFSET)
