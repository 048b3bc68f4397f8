"""Online MMD with an RBF kernel (Cobb, Van Looveren and Klaise, 2022), updated for each embedding."""

import numpy as np

from benchmarks.speed.baselines.common import create_decoder, parse_arguments
from benchmarks.speed.baselines.consumer import consume_topic

REFERENCE_SIZE = 700
WINDOW_SIZE = 100


class OnlineMmd:
    """The first rows of `points` are the reference, and the rest a ring buffer of the latest unit vectors."""

    def __init__(self):
        self.points = None
        self.count = 0
        self.reference_sums = np.zeros(WINDOW_SIZE, np.float32)
        self.window_kernel = np.zeros((WINDOW_SIZE, WINDOW_SIZE), np.float32)

    def update_statistic(self, embedding):
        """Return the squared MMD, without its constant term for the reference."""
        vector = np.array(embedding, np.float32)
        if self.points is None:
            self.points = np.zeros((REFERENCE_SIZE + WINDOW_SIZE, len(vector)), np.float32)
        slot = (self.count - REFERENCE_SIZE) % WINDOW_SIZE
        self.points[self.count if self.count < REFERENCE_SIZE else REFERENCE_SIZE + slot] = vector
        self.count += 1
        kernel = np.exp(self.points @ vector - 1)
        kernel[REFERENCE_SIZE + slot] = 0
        self.reference_sums[slot] = kernel[:REFERENCE_SIZE].sum()
        self.window_kernel[slot] = self.window_kernel[:, slot] = kernel[REFERENCE_SIZE:]
        within_window = self.window_kernel.sum() / (WINDOW_SIZE * (WINDOW_SIZE - 1))
        return within_window - 2 * self.reference_sums.sum() / (REFERENCE_SIZE * WINDOW_SIZE)


decode, detector = create_decoder(), OnlineMmd()
consume_topic(lambda value: detector.update_statistic(decode(value).embedding), *parse_arguments())
