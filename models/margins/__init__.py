"""Detects drift in classifiers from their margins, and from their labels where those arrive.

`monitor` is the entry point, and `batch_kernel` is the compiled loop that takes each record through these stages:

1. `registry`: find the slot of the record's model and version. `state` lists the arrays that slots index.
2. `labels`: drop duplicates, join labels with predictions, and calibrate confidence against accuracy.
3. `baseline`: score the prediction against the version's in-control distribution.
4. `patterns`: remove what cycles, batch jobs and repeated requests explain.
5. `detectors`: accumulate evidence of a change, and compare it with a threshold.
6. `incidents` and `windows`: turn alarms into findings, and predictions into summary rows.

`rollouts` compares a new version with the established one. `multi_label` runs stages 3 to 6 for each label.
"""
