"""The text of a version's score kind, and of the warning for each ambiguity, in the `models` table."""

from functools import cache

from driftwire.models.decoding import score_forms as forms
from driftwire.models.margins.score_kinds import decision

_POSITIVE_CLASS_PROBABILITY = "positive-class probability"
_DESCRIPTION_BY_SCALE = {
    forms.PROBABILITY_SCALE: "probabilities",
    forms.LOGIT_SCALE: "logits",
    forms.MARGIN_SCALE: "signed margins",
    forms.CLASS_ID_SCALE: "class ids",
}
_DESCRIPTION_BY_FORM = {
    forms.NO_FORM: "signed margins",
    forms.NUMBER: "signed margins",
    forms.UNIT_LIST: "probabilities",
    forms.LIST: "logits",
    forms.LOGITS: "logits",
    forms.PROBABILITY: _POSITIVE_CLASS_PROBABILITY,
    decision.PROBABILITIES: "probabilities",
    decision.CLASS_ONLY: "classes only",
}
WARNING_BY_AMBIGUITY = {
    decision.MIXED_RANGE: "Some of its scores are unlike the others: set `score_scale` to say what they are.",
    decision.MIXED_LAYOUT: (
        "Some of its records have one score for each sample and others several: set `score_layout` to `batch` if each "
        "item of a list is a sample, or else to `sample`."
    ),
    decision.LOW_TOP_SCORES: (
        "Most of its single scores are too low for a top class: set `score_kind` to `binary` or `multi-label`, or to "
        "`multi-class` if that is right."
    ),
    decision.MAY_BE_MULTI_LABEL: "Its outputs or labels may be multi-label: set `score_kind` to say whether they are.",
}


@cache
def describe_scores(kind: int, scale: int, form: int) -> str:
    if kind == decision.MULTI_LABEL:
        return "multi-label logits" if form in (forms.LOGITS, forms.LIST) else "independent sigmoids"
    if kind in (decision.BINARY, decision.SINGLE_SIGMOID):
        return _POSITIVE_CLASS_PROBABILITY
    if forms.NAMED_SCORE <= form <= forms.SCORE_AND_INDICATOR:
        return "top-class probability"
    if scale == forms.PROBABILITY_SCALE and form in (forms.NUMBER, forms.PROBABILITY):
        return _POSITIVE_CLASS_PROBABILITY
    return _DESCRIPTION_BY_SCALE.get(scale) or _DESCRIPTION_BY_FORM[form]
