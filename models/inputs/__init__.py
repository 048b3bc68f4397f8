"""The input monitor: `input` incidents from predictions' texts and embeddings.

`monitor` passes rows, through `registry`, to a `version` monitor for each model version. That runs `batch_kernel`,
which adds them to the `text` and `embeddings` channels, and `incidents` tracks what their detectors find.
docs/methods/inputs.md describes the method.

- A record's *number* counts the records of its version before it.
- An *entry* is a record in a channel's history. A recent near-duplicate has none.
- A *candidate* is a detection, and a *change* is a candidate that is tracked, with a *profile* that classifies entries.
"""
