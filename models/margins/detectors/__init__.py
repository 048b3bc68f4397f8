"""Sequential change detectors: `cusum`, `rank_scan` and `a_distance` for margins, and `accuracy` for labels.

Each of those has a state dtype and these functions, and uses no state but its own:

- `update(state, ...)` takes one observation.
- `get_evidence(state)` returns the test statistic.
- `reset(state)` discards the evidence.

Evidence is on the scale of a log-likelihood ratio, and `threshold` derives its limit from `false_alarm_every`. The
A-distance has another scale, and so its own `compute_threshold`. `selection` runs the margin detector that
`margin_detector` names. `class_mix` tests the share of each class, and `second_change` runs during an incident.
"""
