"""A `feed` incident opens when most of a model's labels cannot be used, and resolves when most can."""

import math
from dataclasses import dataclass
from enum import IntEnum

from driftwire.models.incidents.findings import FEED_KIND, Subject
from driftwire.models.incidents.lifecycle import OpenFindings
from driftwire.models.margins.labels import sampling
from driftwire.models.margins.labels.usage import (
    PAST_DELAY,
    UNSCORABLE,
    USED,
    LabelUsage,
    compute_used_share,
    start_period,
)
from driftwire.models.margins.options import MarginOptions
from driftwire.models.times import DAY

# These are chosen by hand.
_MIN_Z_SCORE = 3  # of a majority of labels, either way; the gap between the two prevents flapping
_MAX_SAMPLED_COUNT = 2000  # a period that has no majority by then is discarded
_MIN_EXPECTED_MATCH_COUNT = 5  # had the labels been for the oldest predictions, before their ids are blamed
_MIN_LABEL_COUNT = 1000  # to conclude that almost none are used
_MAX_UNMATCHED_DURATION = 3 * DAY  # without a first match, if the sample is too small to show why
_MIN_USED_SHARE, _MIN_DAILY_USED_COUNT = 0.01, 100  # a sample below both is too small
_RECOVERY_FACTOR = 2  # by which it must then exceed one of them


class Problem(IntEnum):
    """Stored state depends on these values. An explanation's `reason` is the name in lower case."""

    NONE = 0
    UNSCORABLE = 1
    PAST_DELAY = 2
    NO_PREDICTION = 3
    UNKNOWN_MODEL = 4
    SAMPLE_TOO_SMALL = 5


@dataclass(slots=True)
class LabelContext:
    """What a review needs of one model."""

    model: str
    prediction_count: int
    usage: LabelUsage
    delays: sampling.LabelDelays
    options: MarginOptions


def get_subject(model: str) -> Subject:
    """`topic` names the stream, and distinguishes this incident from the model's silence."""
    return Subject(FEED_KIND, model=model, topic="labels")


def review_labels(context: LabelContext, findings: OpenFindings) -> None:
    """Open, update or resolve the incident. An accepted one is raised again only once its problem has changed."""
    usage, subject = context.usage, get_subject(context.model)
    usage["is_review_due"] = False
    problem = _diagnose_problem(context, findings.time - int(usage["start_time"]))
    if problem is None:
        if usage["sampled_label_count"] >= _MAX_SAMPLED_COUNT:
            start_period(usage, findings.time)
        return
    if problem == Problem.NONE:
        resolve_if_open(context.model, findings, f"The labels of model {context.model} are usable again.")
    elif problem != usage["problem"]:
        label_count = int(usage["label_count"])
        used_count = min(int(usage["found_counts"][USED]), label_count)
        summary = (
            f"Model {context.model} could use {used_count:,} of its latest {label_count:,} labels: "
            f"{_describe_problem(problem, context.options)}."
        )
        explanation = {"problem": "labels", "reason": problem.name.lower(), "labels": label_count, "used": used_count}
        if findings.get(subject) is None:
            findings.open(findings.create(subject, usage["start_time"], "warning", summary, explanation))
        else:
            findings.update(subject, summary=summary, explanation=explanation)
    usage["problem"] = problem
    start_period(usage, findings.time)


def resolve_if_open(model: str, findings: OpenFindings, reason: str) -> None:
    if findings.get(get_subject(model)) is not None:
        findings.resolve(get_subject(model), reason)


def _diagnose_problem(context: LabelContext, duration: int) -> Problem | None:
    """Return None if the period's labels are not yet conclusive."""
    usage = context.usage
    label_count, sampled_counts = int(usage["label_count"]), usage["sampled_found_counts"].tolist()
    unmatched_count = max(int(usage["sampled_label_count"]) - sum(sampled_counts), 0)
    z_score = _compute_z_score(sampled_counts[USED], sum(sampled_counts[UNSCORABLE:]) + unmatched_count)
    if z_score < -_MIN_Z_SCORE:
        if unmatched_count <= max(sampled_counts[UNSCORABLE:]):
            return _choose_found_problem(sampled_counts)
        if not context.prediction_count:
            return Problem.UNKNOWN_MODEL
        return Problem.NO_PREDICTION if duration >= DAY or _is_longer_delay_excluded(context) else None

    found_counts = usage["found_counts"].tolist()
    if label_count >= _MIN_LABEL_COUNT and not found_counts[USED]:
        if _compute_z_score(0, sum(found_counts)) < -_MIN_Z_SCORE:
            return _choose_found_problem(found_counts)
        if not context.delays["required_lifetime"] and duration >= _MAX_UNMATCHED_DURATION:
            return Problem.NO_PREDICTION
    if _is_sample_too_small(context, duration):
        return Problem.SAMPLE_TOO_SMALL if label_count >= _MIN_LABEL_COUNT and duration >= DAY else None
    return Problem.NONE if z_score > _MIN_Z_SCORE else None


def _compute_z_score(used_count: int, unused_count: int) -> float:
    """Return the statistic of a sign test."""
    return (used_count - unused_count) / math.sqrt(max(used_count + unused_count, 1))


def _choose_found_problem(found_counts: list[int]) -> Problem:
    return Problem.UNSCORABLE if found_counts[UNSCORABLE] >= found_counts[PAST_DELAY] else Problem.PAST_DELAY


def _is_longer_delay_excluded(context: LabelContext) -> bool:
    """Return whether some of the labels would have matched the sample, however old their predictions are."""
    horizon_count = context.prediction_count / context.options.prediction_horizon
    expected_count = context.usage["label_count"] * sampling.MIN_BUDGET / horizon_count
    return bool(horizon_count <= 1 or expected_count >= _MIN_EXPECTED_MATCH_COUNT)


def _is_sample_too_small(context: LabelContext, duration: int) -> bool:
    """The sample is judged at the size that it reaches once it has adapted to the labels' delay."""
    usage, required_lifetime = context.usage, int(context.delays["required_lifetime"])
    if not required_lifetime:
        return False
    share = max(sampling.LABELLED_BUDGET / required_lifetime, compute_used_share(usage))
    factor = _RECOVERY_FACTOR if usage["problem"] == Problem.SAMPLE_TOO_SMALL else 1
    daily_count = share * int(usage["label_count"]) * DAY / max(duration, 1)
    return share < factor * _MIN_USED_SHARE and daily_count < factor * _MIN_DAILY_USED_COUNT


def _describe_problem(problem: Problem, options: MarginOptions) -> str:
    return {
        Problem.UNSCORABLE: "most name no class that it predicts; set `classes` to the names that the labels use",
        Problem.PAST_DELAY: (
            f"most arrive more than {options.max_label_delay} after their predictions; raise DRIFTWIRE_MAX_LABEL_DELAY"
        ),
        Problem.NO_PREDICTION: (
            "most match no prediction; give each label its prediction's `id`, "
            "unless those predictions precede monitoring or are of an evicted version"
        ),
        Problem.UNKNOWN_MODEL: (
            "no prediction with a score or a class has that model name; give each label its prediction's `model`"
        ),
        Problem.SAMPLE_TOO_SMALL: (
            "few predictions are still retained when their labels arrive; "
            f"raise DRIFTWIRE_PREDICTION_HORIZON from {options.prediction_horizon}"
        ),
    }[problem]
