import numpy as np
import pytest

from driftwire.models.errors import DriftwireError
from driftwire.models.runtime.migrations import StateFormat, rename_keys
from driftwire.models.runtime.state import load_records, pack_state, to_columns, unpack_state

WINDOW = [("count", np.int64), ("sums", np.float32, 3)]
STORED = np.dtype([("flag", np.bool_), ("first", np.int64), ("second", np.int64), ("window", WINDOW)], align=True)


def make_stored_records():
    records = np.array([(True, 1, 2, (3, [4, 5, 6])), (False, 7, 8, (9, [10, 11, 12]))], STORED)
    return unpack_state(pack_state({"records": records}))["records"]


def test_reordered_fields_keep_their_values():
    dtype = np.dtype([("window", WINDOW[::-1]), ("second", np.int64), ("first", np.int64), ("flag", np.bool_)])
    loaded = load_records(make_stored_records(), dtype)
    assert (loaded["first"].tolist(), loaded["second"].tolist()) == ([1, 7], [2, 8])
    assert (loaded["window"]["count"].tolist(), loaded["window"]["sums"][1].tolist()) == ([3, 9], [10, 11, 12])


def test_an_unchanged_layout_keeps_its_alignment():
    assert load_records(make_stored_records(), STORED).dtype.isalignedstruct


@pytest.mark.parametrize(
    ("window", "message"),
    [
        ([*WINDOW, ("peak", np.float64)], "window.peak was added or removed"),
        (WINDOW[:1], "window.sums was added or removed"),
        ([WINDOW[0], ("sums", np.float32, 4)], r"window.sums is float32\[3\], but float32\[4\] is expected"),
        ([("count", np.int32), WINDOW[1]], "window.count is int64"),
    ],
)
def test_a_changed_layout_without_a_migration_is_refused(window, message):
    dtype = np.dtype([("flag", np.bool_), ("first", np.int64), ("second", np.int64), ("window", window)])
    with pytest.raises(DriftwireError, match=message):
        load_records(make_stored_records(), dtype)


@pytest.mark.parametrize("version", [1, 2])
def test_migrations_run_from_the_stored_version(version):
    def rename_first(state):
        return {"records": rename_keys(to_columns(state["records"]), first="oldest")}

    def keep_two_fields(state):
        return {"records": {"oldest": state["records"]["oldest"], "count": state["records"]["window"]["count"]}}

    state = {"records": make_stored_records()}
    stored = (state if version == 1 else rename_first(state)) | {"format": version}
    migrated = StateFormat("test", [rename_first, keep_two_fields]).migrate(stored)
    loaded = load_records(migrated["records"], np.dtype([("count", np.int64), ("oldest", np.int64)]))
    assert (migrated["format"], loaded.tolist()) == (3, [(3, 1), (9, 7)])


@pytest.mark.parametrize(("state", "message"), [({"format": 2}, "newer driftwire"), ({}, "no valid format")])
def test_an_unknown_version_is_refused(state, message):
    with pytest.raises(DriftwireError, match=message):
        StateFormat("test").migrate(state)
