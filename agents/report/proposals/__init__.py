"""Proposes changes to a vocabulary from the stored results: merge two tags, split one, or retire one.

`collection` is the entry point. `contexts` reads the evidence, `merges`, `splits` and `retirements` each find one kind
of `proposal`, and `mapping_export` writes them as a mapping file. docs/methods/concepts.md describes the rules.
"""
