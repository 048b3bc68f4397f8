import numpy as np
import pytest

from driftwire.models.runtime.hash_table import ENTRY
from driftwire.models.runtime.recent_ids import store_entry


def test_an_index_out_of_bounds_raises():
    with pytest.raises(IndexError):
        store_entry(np.zeros(1, ENTRY)[0], np.zeros(3, np.int64), 3, np.uint64(1), 0)
