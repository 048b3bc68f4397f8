"""Builds the rows of the `input_windows` table."""

import math

import numpy as np

from driftwire.models.inputs.rows import InputWindow
from driftwire.models.inputs.text.formats import FORMAT_BITS


def build_window_row(
    model: str, version: str, header: np.void, affected_share: float | None, *, is_warm: bool
) -> InputWindow:
    """`header` is the version's. Without `is_warm`, no alarm was possible, so there is no evidence or threshold."""
    _, count, duplicate_count, evidence, text, embedding = header["window"].item()
    text_count, length_sum, word_count, unfamiliar_count, format_counts = text
    embedding_count, searched_count, similarity_sum = embedding
    has_threshold = is_warm and math.isfinite(header["threshold"])
    return InputWindow(
        model=model,
        version=version,
        number=int(header["window_count"]),
        started=int(header["window"]["start_time"]),
        ended=int(header["max_time"]),
        records=count,
        texts=text_count,
        embeddings=embedding_count,
        mean_length=length_sum / text_count if text_count else None,
        unfamiliar_share=unfamiliar_count / word_count if word_count else None,
        neighbour_similarity=similarity_sum / searched_count if searched_count else None,
        duplicate_share=duplicate_count / count,
        affected_share=affected_share,
        evidence=evidence if has_threshold else None,
        threshold=float(header["threshold"]) if has_threshold else None,
        formats={name: int(format_counts[bit]) for name, bit in FORMAT_BITS.items() if format_counts[bit]},
    )
