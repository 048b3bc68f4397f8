"""The evidence and the effect size that a change needs to open an incident."""

import math

from driftwire.models.concepts.detectors import alert_rate
from driftwire.models.concepts.state import CorpusState
from driftwire.models.false_alarms import FalseAlarmInterval
from driftwire.models.times import DAY, SECOND

# These constants were chosen on the streams in docs/methods/concepts.md.
_TESTS_PER_MENTION = 0.15  # the effective number of independent tests; consecutive runs overlap
_TESTS_PER_RARE_CONCEPT = 2  # the same for all scans of one concept
_MIN_TEST_COUNT = 20.0  # so that no test is at a level above 5%
_MAX_RATE_WINDOW = 4096  # documents, from which the recent document rate is estimated
_INCIDENT_COUNT_WEIGHT = 0.1  # in the effect multiplier
_MAX_EFFECT_MULTIPLIER = 2.2
_MIN_EXCESS = 0.2  # a long run with less is the slow turnover of news, which `gradual_change` judges


def compute_required_evidence(state: CorpusState, interval: FalseAlarmInterval) -> float:
    """Return the log of the number of tests in one false-alarm `interval`, in nats."""
    return _compute_log_test_count(state, interval, int(state.corpus["sample_mention_count"]) * _TESTS_PER_MENTION)


def compute_required_rare_evidence(state: CorpusState, interval: FalseAlarmInterval) -> float:
    """Like `compute_required_evidence`, for rare concepts. Each is scanned only a few times, so there are few tests."""
    return _compute_log_test_count(state, interval, state.get_monitored_count() * _TESTS_PER_RARE_CONCEPT)


def compute_effect_multiplier(incident_count: float) -> float:
    """Return the multiple of the minimum effect that a concept with this decayed `incident_count` needs."""
    return min(_MAX_EFFECT_MULTIPLIER, 1 + _INCIDENT_COUNT_WEIGHT * incident_count)


def compute_min_excess(state: CorpusState) -> float:
    """Return the least excess share of anomalous samples in a run. It is lower while the corpus has few incidents."""
    return _MIN_EXCESS * (1 - alert_rate.compute_surplus(state.corpus["alert_rate"]) / 2)


def _compute_log_test_count(state: CorpusState, interval: FalseAlarmInterval, past_test_count: float) -> float:
    """Scale the corpus's number of tests so far to one `interval`."""
    if interval.duration:
        document_count = _estimate_document_rate(state) * interval.duration
    else:
        document_count = interval.record_count or 0
    return math.log(max(_MIN_TEST_COUNT, past_test_count * document_count / int(state.corpus["document_count"])))


def _estimate_document_rate(state: CorpusState) -> float:
    """Return the greater of the corpus's overall and recent rates, in documents per microsecond."""
    corpus = state.corpus
    time, history_length = corpus["last_time"], int(corpus["history_length"])
    resolution = DAY if time % DAY == 0 else SECOND  # a timestamp at midnight probably gives only the date
    overall_rate = corpus["document_count"] / (time - corpus["first_time"] + resolution)
    recent_count = min(history_length // 2 + 1, _MAX_RATE_WINDOW)
    recent_rate = recent_count / (time - state.history.times[history_length - recent_count] + resolution)
    return float(max(overall_rate, recent_rate))
