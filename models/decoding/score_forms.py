"""The values of the columns `score_form` and `score_scale`. Shard logs hold them, so they never change.

The decoder sees one record at a time, so its margin is provisional wherever the scores could mean several things.
These columns tell the margin monitor what the record held, and the monitor decides for the whole version.
"""

(
    NO_FORM,  # a `margin`, a class alone, or the probabilities of several classes
    NUMBER,  # one number of unknown scale, which is also the row's margin
    UNIT_LIST,  # several numbers of unknown scale, all from 0 to 1
    LIST,  # several other numbers of unknown scale
    LOGITS,
    PROBABILITY,  # of the second of two classes
    NAMED_SCORE,  # one class and a probability, which `score_values` holds if it is below one half
    SCORE_AND_LABEL,  # the same, from a `label` that may instead be the true class
    SCORE_AND_INDICATOR,  # the same, where that `label` is 0, 1 or a boolean
) = range(FORM_COUNT := 9)

NO_SCALE, PROBABILITY_SCALE, LOGIT_SCALE, MARGIN_SCALE, CLASS_ID_SCALE = range(SCALE_COUNT := 5)
SCALES_BY_NAME = {
    "auto": NO_SCALE,
    "probabilities": PROBABILITY_SCALE,
    "logits": LOGIT_SCALE,
    "margins": MARGIN_SCALE,
    "class-ids": CLASS_ID_SCALE,
}
