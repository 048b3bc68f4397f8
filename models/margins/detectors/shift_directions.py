"""The directions in signal space along which the CUSUM tests for a shift.

The directions and their weights were chosen by hand, with the data of docs/methods/margins.md in view. Falling
confidence and rising novelty usually cost accuracy, so they have most of the weight.
"""

from typing import NamedTuple

from driftwire.models.margins.signals import CLASS, CONFIDENCE, LENGTH, NOVELTY, SIGNAL_COUNT, SIGNAL_NAMES, SPREAD


class ShiftDirection(NamedTuple):
    weight: float  # relative share of the false alarms, among the directions that a version has the signals for
    components: dict[int, float]  # by signal; not normalised

    @property
    def name(self) -> str:
        """Identifies the direction in stored state, as in "confidence=-1,spread=0.5"."""
        return ",".join(f"{SIGNAL_NAMES[signal]}={value:g}" for signal, value in sorted(self.components.items()))


def _create_pair(weight: float, signal: int, size: float, common: dict[int, float]) -> list[ShiftDirection]:
    """Return two directions that share `weight` and the `common` components, and move `signal` up and down."""
    return [ShiftDirection(weight / 2, common | {signal: sign * size}) for sign in (1, -1)]


SHIFT_DIRECTIONS = (
    ShiftDirection(10, {CONFIDENCE: -1}),
    ShiftDirection(1, {CONFIDENCE: 1}),
    ShiftDirection(1, {CONFIDENCE: -1, SPREAD: 0.5}),
    *_create_pair(5, CLASS, 0.5, {CONFIDENCE: -1}),
    *_create_pair(0.3, SPREAD, 1, {}),
    *_create_pair(0.5, CLASS, 1, {}),
    *(direction for signal in range(CLASS + 1, SIGNAL_COUNT) for direction in _create_pair(0.1, signal, 1, {})),
    *_create_pair(8, LENGTH, 0.5, {CONFIDENCE: -1}),
    *_create_pair(8, LENGTH, 1.2, {CONFIDENCE: -1}),
    *_create_pair(2, LENGTH, 1, {}),
    ShiftDirection(20, {NOVELTY: 1}),
    ShiftDirection(1, {NOVELTY: -1}),
    ShiftDirection(30, {NOVELTY: 1, CONFIDENCE: -0.5}),
    ShiftDirection(10, {NOVELTY: 0.7, CONFIDENCE: -1}),
    ShiftDirection(2, {NOVELTY: 1, CONFIDENCE: 0.6}),
    *_create_pair(20, LENGTH, 0.6, {NOVELTY: 1, CONFIDENCE: -0.5}),
    *_create_pair(8, LENGTH, 0.7, {NOVELTY: 1}),
    *_create_pair(8, CLASS, 0.6, {NOVELTY: 1, CONFIDENCE: -0.5}),
)
