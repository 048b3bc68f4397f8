"""Snapshots are loaded by field name, and those of earlier formats are migrated."""

import lzma
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.recfunctions import assign_fields_by_name

from driftwire.models.concepts import deduplication, state
from driftwire.models.errors import DriftwireError
from driftwire.models.runtime.state import pack_state, to_columns, unpack_state
from tests.compatibility.results import assert_same_values
from tests.models.concepts.streams import build_batch, create_monitor, generate_mixed_batch, select_windows

# Release 0.1.0 wrote this snapshot after SNAPSHOT_ROW rows of the mixed batch, with OPTIONS and the limits below.
FORMAT_1_PATH = Path(__file__).with_name("format_1.msgpack.xz")
SNAPSHOT_ROW = 9800
OPTIONS = {"concept_scores": ("fixed-cosine", "flexible-kl"), "retire_concepts_after": "40d", "neighbour_limit": 16}


@pytest.fixture
def monitor(monkeypatch):
    """A monitor that has processed SNAPSHOT_ROW rows."""
    monkeypatch.setattr(state, "BASE_HISTORY_ENTRIES", 10_000)
    monkeypatch.setattr(deduplication, "HORIZON", 100)
    monitor = create_monitor(**OPTIONS)
    monitor.observe(generate_mixed_batch()[:SNAPSHOT_ROW])
    return monitor


def copy_snapshot(monitor):
    return unpack_state(pack_state(monitor.snapshot()))


def restore_monitor(snapshot):
    monitor = create_monitor(**OPTIONS)
    monitor.restore(snapshot)
    return monitor


def process_remaining_rows(monitor):
    return monitor.observe(generate_mixed_batch()[SNAPSHOT_ROW:]), monitor.drain_statuses()


def convert_to_plain_values(value):
    """Replace arrays by lists, and NaN by -1."""
    if isinstance(value, np.ndarray):
        return (
            convert_to_plain_values(to_columns(value)) if value.dtype.names else np.nan_to_num(value, nan=-1).tolist()
        )
    if isinstance(value, dict):
        return {key: convert_to_plain_values(item) for key, item in value.items()}
    return value


def reverse_dtype(dtype):
    return np.dtype([(name, reverse_dtype(dtype[name])) for name in reversed(dtype.names)]) if dtype.names else dtype


def reverse_fields(records):
    reordered = np.zeros(len(records), reverse_dtype(records.dtype))
    assign_fields_by_name(reordered, records)
    return reordered


def test_a_format_1_snapshot_keeps_its_history_and_its_open_incidents(monitor):
    stored = unpack_state(lzma.decompress(FORMAT_1_PATH.read_bytes()))
    open_names = {name for name, case in stored["corpora"]["news"]["cases"]["cases"].items() if case["open"]}
    migrated = restore_monitor(stored)
    actual, expected = (copy_snapshot(each)["corpora"]["news"] for each in (migrated, monitor))
    assert expected["retired_statuses"] and expected["state"]["retired"]["keys"]
    for key in ("history", "vocabulary", "retired", "log_frequencies"):
        assert_same_values(*(convert_to_plain_values(corpus["state"][key]) for corpus in (actual, expected)))
    open_subjects = [finding["subject"] for finding in actual["incidents"]["findings"]["open"]]
    assert {subject["concept"] for subject in open_subjects} == open_names | {"Pandemic"}

    (actual_results, _), (expected_results, _) = map(process_remaining_rows, (migrated, monitor))
    assert actual_results.counts == expected_results.counts
    actual_scores, expected_scores = (
        [(window.concept, window.number, window.cosine, window.kl) for window in select_windows(results)]
        for results in (actual_results, expected_results)
    )
    assert_same_values([list(row) for row in actual_scores], [list(row) for row in expected_scores])
    resolved_names = {finding.subject.concept for finding in actual_results.findings if finding.change == "resolved"}
    assert resolved_names >= open_names


def test_the_order_of_stored_fields_does_not_matter(monitor):
    snapshot = copy_snapshot(monitor)
    corpus = snapshot["corpora"]["news"]
    stored = corpus["state"]
    for parent, key in ((stored, "corpus"), (stored, "concepts"), (stored["profiles"], "records")):
        parent[key] = reverse_fields(parent[key])
    corpus["retired_statuses"] = [dict(reversed(status.items())) for status in corpus["retired_statuses"]]
    assert process_remaining_rows(restore_monitor(snapshot)) == process_remaining_rows(monitor)


def test_the_order_of_stored_corpora_does_not_matter():
    batch = build_batch([["a"], ["b"]], corpus=["first", "second"])
    monitor = create_monitor()
    monitor.observe(batch)
    snapshot = copy_snapshot(monitor)
    snapshot["corpora"] = dict(reversed(snapshot["corpora"].items()))
    assert restore_monitor(snapshot).observe(batch).counts == {"repeated": 2}


def test_a_missing_field_is_an_error_that_names_it(monitor):
    snapshot = copy_snapshot(monitor)
    profiles = snapshot["corpora"]["news"]["state"]["profiles"]
    profiles["records"] = to_columns(profiles["records"])
    del profiles["records"]["sudden_change"]["statistic"]
    with pytest.raises(DriftwireError, match=r"sudden_change\.statistic"):
        restore_monitor(snapshot)
