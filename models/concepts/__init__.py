"""Detects changes in a concept's context: the other concepts, or *neighbours*, that its documents are tagged with.

`monitor` routes documents to a `corpus_monitor` for each corpus. That runs `batch_kernel`, in which the `detectors`
emit signals, and `incidents` evaluates the signals in Python. docs/methods/concepts.md describes the method.

- A *tag* is a string in a document, and a *concept* is all spellings of one tag. Kernels use integer concept ids.
- A *mention* is one concept in one document.
- A concept's *samples* are its documents outside bulk loads. Change detection uses only those.
"""
