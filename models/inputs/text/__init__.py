"""Texts as hashed terms: the tokenizer, the history of recent texts, and what is detected from it."""
