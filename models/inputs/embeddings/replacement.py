"""Tells a replaced embedding model from a change of input, when the number of dimensions stays the same.

One model's embeddings share a mean and some directions of high variance, whatever the input. Another model's are as
unrelated to those as random vectors are.
"""

import math

import numpy as np

from driftwire.models.inputs.embeddings.channel import EmbeddingChannel
from driftwire.models.inputs.embeddings.sketches import (
    BIT_COUNT,
    WORD_COUNT,
    Sketches,
    fill_sketch,
    project,
    unpack_signs,
)
from driftwire.models.runtime.splitmix import GOLDEN_RATIO, mix_bits

# These are chosen by hand.
_MIN_DIMENSION_COUNT = 32  # with fewer, random vectors are often similar
_SAMPLE_SIZE = 32  # of the new embeddings, and of the random vectors
_REFERENCE_SIZE = 512
_MAX_VARIANCE_RATIO = 1.25  # to that of random vectors
_MIN_VARIANCE_RATIO = 1.6  # of the old embeddings, for the comparison to mean anything


def compute_relatedness(channel: EmbeddingChannel, onset_index: int) -> float:
    """Return how strongly the entries from `onset_index` relate to earlier ones. Below one, they are unrelated."""
    dimension_count, sketches = int(channel.header["dimension_count"]), channel.sketches
    if dimension_count < _MIN_DIMENSION_COUNT or onset_index < 2 * _SAMPLE_SIZE:
        return math.inf
    old_sample, reference = sketches[:_SAMPLE_SIZE], sketches[_SAMPLE_SIZE:onset_index][-_REFERENCE_SIZE:]
    signs = unpack_signs(reference).astype(np.float32)

    def compute_variance(sample: Sketches) -> float:
        return float((unpack_signs(sample).astype(np.float32) @ signs.T).var(1, dtype=np.float64).mean())

    random_variance = compute_variance(_sketch_random_vectors(dimension_count, channel.header["centre"]))
    if compute_variance(old_sample) < _MIN_VARIANCE_RATIO * random_variance:
        return math.inf
    return compute_variance(sketches[onset_index:][-_SAMPLE_SIZE:]) / (_MAX_VARIANCE_RATIO * random_variance)


def _sketch_random_vectors(dimension_count: int, centre: np.ndarray) -> Sketches:
    bits = mix_bits(np.arange(_SAMPLE_SIZE * dimension_count, dtype=np.uint64) * GOLDEN_RATIO + np.uint64(1))
    vectors = bits.view(np.int64).astype(np.float32).reshape(_SAMPLE_SIZE, dimension_count)
    vectors.flags.writeable = False
    sketches, scratch = np.zeros((_SAMPLE_SIZE, WORD_COUNT), np.uint64), np.zeros((2, BIT_COUNT), np.float32)
    scratch_centre = np.array(centre)
    for vector, sketch in zip(vectors, sketches, strict=True):
        project(vector, *scratch)
        fill_sketch(scratch[0], scratch_centre, sketch)
    return sketches
