"""The detectors that run in the batch kernel, and the significance tests that confirm their signals.

`sudden_change`, `gradual_change`, `renames` and `bulk_loads` share one interface:

- `STATE` is the dtype of the detector's own state. A record of zeros is a new detector.
- `update_state(state, ...)` takes the next observation. It returns whether to signal, or in `renames` a deadline.
- `get_evidence(state)`, in all but `renames`, returns the statistic that is compared with the threshold.
- `reset_state(state, ...)`, in the two detectors of change, starts again from a new baseline.

`new_neighbours` and `rare_change` have no state. These detectors are cheap prefilters on effect size; `significance`
controls the false-alarm rate. `alert_rate` adapts the minimum effect to the corpus's rate of incidents.
"""
