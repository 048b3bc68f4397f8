"""Reduces each row of scores to the few numbers that decide its margin and class."""

import math

import numpy as np
from numpy.typing import NDArray

from driftwire.models.runtime.jit import jit_kernel

STATISTIC_COUNT = 6


@jit_kernel
def summarize_scores(
    offsets: NDArray[np.int64],
    scores: NDArray[np.float64],
    name_ranks: NDArray[np.int64],
    last_rows: NDArray[np.int64],
    are_probabilities: bool,
    probability_floor: float,
    statistics: NDArray[np.float64],
) -> None:
    """Fill `statistics[:, row]` with the top class, the top, runner-up and lowest scores, a sum, and the log-odds.

    A class is its `name_ranks` item or, if that is empty, its index in the row. The lower class wins a tie.
    `last_rows` has a -1 for each rank. The sum is that of Python's `sum`, less one if `are_probabilities`, and is NaN
    if the row has a NaN or repeats a name.
    """
    has_names = len(name_ranks) > 0
    for row in range(len(offsets) - 1):
        start, end = offsets[row], offsets[row + 1]
        top_class, top, runner_up, lowest = 0, -math.inf, -math.inf, math.inf
        total, compensation = -1.0 if are_probabilities else 0.0, 0.0
        for index in range(start, end):
            score, item_class = scores[index], index - start
            if has_names:
                item_class = name_ranks[index]
                if last_rows[item_class] == row:
                    total = math.nan
                last_rows[item_class] = row
            if score >= top:
                top_class = item_class if score > top or item_class < top_class else top_class
                top, runner_up = score, top
            elif score >= runner_up:
                runner_up = score
            lowest = score if score < lowest else lowest
            next_total = total + score  # Neumaier's summation
            compensation += (total - next_total) + score if abs(total) >= abs(score) else (score - next_total) + total
            total = next_total
        if end - start == 1 and has_names:  # as `compute_top_margin`
            runner_up = top if top < 1 - top else 1 - top
        elif end - start == 1:  # the score of the second of two classes
            first = 1 - top if are_probabilities and top < 1 else 0.0
            top_class = 1 if top > first else 0
            top, runner_up = (top, first) if top >= first else (first, top)
        odds = top if top > probability_floor else probability_floor
        odds /= runner_up if runner_up > probability_floor else probability_floor
        statistics[0, row], statistics[1, row], statistics[2, row] = top_class, top, runner_up
        statistics[3, row], statistics[4, row], statistics[5, row] = lowest, total + compensation, math.log(odds)
