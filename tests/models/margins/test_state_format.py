"""Stored state does not depend on the order of fields or shift directions. tests/compatibility covers format 1."""

import numpy as np
import pytest

from driftwire.models.errors import DriftwireError
from driftwire.models.margins.detectors.shift_directions import SHIFT_DIRECTIONS
from driftwire.models.runtime.state import pack_state, to_columns, unpack_state
from tests.models.margins.streams import create_batch, create_monitor, generate_margins, list_openings

MARGINS = generate_margins(np.random.default_rng(0), (500, 4), (500, 3))
CUT_INDEX = 510  # after the shift, and before its alarm


def create_snapshot():
    monitor = create_monitor()
    assert monitor.observe(create_batch(MARGINS[:CUT_INDEX], label="1")).findings == []
    return unpack_state(pack_state(monitor.snapshot()))


def continue_from(state):
    monitor = create_monitor()
    monitor.restore(state)
    results = monitor.observe(create_batch(MARGINS[CUT_INDEX:], label="1", first_id=CUT_INDEX))
    assert list_openings(results)
    return results


def reverse_fields(value):
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = to_columns(value)
    return {key: reverse_fields(value[key]) for key in reversed(value)} if isinstance(value, dict) else value


def get_cusum_state(state):
    return state["registry"]["versions"]["detectors"]["cusum"]


def test_fields_are_loaded_by_name():
    assert continue_from(reverse_fields(create_snapshot())) == continue_from(create_snapshot())


def test_sums_are_loaded_by_direction_and_size():
    state, order = create_snapshot(), np.random.default_rng(1).permutation(len(SHIFT_DIRECTIONS))
    cusum = get_cusum_state(state)
    cusum["direction_names"] = [cusum["direction_names"][index] for index in order]
    for name in ("variances", "allowances", "sums", "projections"):
        cusum["states"][name] = cusum["states"][name][..., order]
    cusum["shift_sizes"].reverse()
    cusum["states"]["sums"] = cusum["states"]["sums"][:, ::-1].copy()
    assert continue_from(state) == continue_from(create_snapshot())


@pytest.mark.parametrize(("axis", "label"), [("direction_names", "confidence=-2"), ("shift_sizes", 0.1)])
def test_a_changed_direction_or_size_needs_a_migration(axis, label):
    state = create_snapshot()
    get_cusum_state(state)[axis][0] = label
    with pytest.raises(DriftwireError, match=r"needs a migration: the shift (direction|size) .* was added or removed"):
        create_monitor().restore(state)


def test_direction_names_are_unique():
    assert len({direction.name for direction in SHIFT_DIRECTIONS}) == len(SHIFT_DIRECTIONS)
