import numpy as np
import pytest

from driftwire.models.inputs.embeddings import sketches


@pytest.mark.parametrize("dimension_count", [8, 100, 384, 768, 4096])
def test_hamming_distance_estimates_the_angle(dimension_count):
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=dimension_count) + rng.normal(size=(20, dimension_count))).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors.flags.writeable = False
    bits, scratch = np.zeros((20, sketches.WORD_COUNT), np.uint64), np.zeros((3, sketches.BIT_COUNT), np.float32)
    for vector, sketch in zip(vectors, bits, strict=True):
        sketches.project(vector, scratch[0], scratch[1])
        sketches.fill_sketch(scratch[0], scratch[2], sketch)
    distances = np.zeros(20, np.int32)
    sketches.add_distances(bits, bits[0], distances)
    assert distances[1:] / sketches.BIT_COUNT == pytest.approx(np.arccos(vectors[1:] @ vectors[0]) / np.pi, abs=0.07)
