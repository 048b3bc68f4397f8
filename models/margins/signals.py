"""The signals that are monitored. Each prediction has one standardised score per signal, at these indices."""

import numpy as np
from numpy.typing import NDArray

# Stored state is indexed by signal, so a change to this order needs a migration.
SIGNAL_NAMES = ("confidence", "spread", "novelty", "length", "class_bit_0", "class_bit_1", "class_bit_2", "class_bit_3")
SIGNAL_COUNT = len(SIGNAL_NAMES)
CONFIDENCE = 0  # the absolute margin, divided by its standard deviation if it has a variance
SPREAD = 1  # the distance of the confidence from its median rank
NOVELTY = 2  # the variance in excess of what the squared norm predicts
LENGTH = 3  # the squared norm, or else the variance
CLASS = 4  # this and the remaining signals are the low bits of the predicted class's code, as -1 or 1

type SignalVector = NDArray[np.float32]  # one value per signal
