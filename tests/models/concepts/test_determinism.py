"""Results depend on a corpus's own documents and their order, and on nothing else."""

from itertools import pairwise
from random import Random

import pyarrow as pa
import pytest

from driftwire.models.concepts import deduplication, state
from driftwire.models.errors import DriftwireError
from driftwire.models.runtime.state import pack_state, unpack_state
from driftwire.models.times import DAY, Duration
from tests.models.concepts.streams import (
    MIXED_DOCUMENT_COUNT,
    build_batch,
    create_monitor,
    drain_statuses_by_concept,
    generate_mixed_batch,
    generate_news,
    make_step,
    merge_results,
    select_opened,
)

OPTIONS = {
    "concept_scores": ("fixed-cosine", "flexible-cosine", "flexible-kl"),
    "retire_concepts_after": Duration(40 * DAY),
    "neighbour_limit": 16,
}


@pytest.fixture(autouse=True)
def shorten_history(monkeypatch):
    monkeypatch.setattr(state, "BASE_HISTORY_ENTRIES", 10_000)


def run_in_slices(batch, boundaries, *, restarts=False):
    monitor, parts = create_monitor(**OPTIONS), []
    for start, end in pairwise([0, *sorted(boundaries), len(batch)]):
        parts.append(monitor.observe(batch[start:end]))
        if restarts:
            packed, monitor = pack_state(monitor.snapshot()), create_monitor(**OPTIONS)
            monitor.restore(unpack_state(packed))
    return merge_results(parts), monitor.drain_statuses()


def test_the_stream_contains_every_kind_of_event():
    results, _ = run_in_slices(generate_mixed_batch(), [])
    assert {"context", "renamed"} <= {finding.explanation["change"] for finding in select_opened(results)}
    assert {finding.subject.concept for finding in select_opened(results, "corpus")} == {None, "Pandemic"}
    assert results.counts.keys() >= {"late", "repeated_with_other_tags"}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("restarts", [False, True])
def test_batch_boundaries_and_snapshots_change_nothing(seed, restarts):
    random = Random(seed)
    expected, expected_statuses = run_in_slices(generate_mixed_batch(), [])
    triggers = [int(finding.trigger_id) + random.choice((0, 1)) for finding in random.sample(expected.findings, 10)]
    boundaries = [*triggers, *random.sample(range(MIXED_DOCUMENT_COUNT), 20 if restarts else 300), *range(4130, 4150)]
    assert run_in_slices(generate_mixed_batch(), boundaries, restarts=restarts) == (expected, expected_statuses)


def test_other_corpora_change_nothing():
    expected, _ = run_in_slices(generate_mixed_batch(), [])
    other = build_batch(generate_news(5000, seed=9, retail_probability=make_step(2000)), corpus="other")
    count = MIXED_DOCUMENT_COUNT
    row_iterators = [iter(range(count))] * count + [iter(range(count, count + 5000))] * 5000
    Random(0).shuffle(row_iterators)
    batch = pa.concat_batches([generate_mixed_batch(), other]).take([next(iterator) for iterator in row_iterators])
    interleaved, _ = run_in_slices(batch, [777, 9000])
    assert [finding for finding in interleaved.findings if finding.subject.corpus == "news"] == expected.findings
    assert [window for window in interleaved.rows if window.corpus == "news"] == expected.rows
    assert any(finding.subject.corpus == "other" for finding in interleaved.findings)


def test_an_incident_is_decided_at_its_trigger():
    ids = generate_mixed_batch()["id"].to_pylist()
    for finding in select_opened(run_in_slices(generate_mixed_batch(), [])[0])[:4]:
        row = ids.index(finding.trigger_id)
        monitor = create_monitor(**OPTIONS)
        assert finding not in monitor.observe(generate_mixed_batch()[:row]).findings
        assert finding in monitor.observe(generate_mixed_batch()[row : row + 1]).findings


def test_state_does_not_grow_with_the_stream(monkeypatch):
    monkeypatch.setattr(deduplication, "HORIZON", 1000)
    stream = [[*tags, f"story {index // 10}"] for index, tags in enumerate(generate_news(12 * 4096))]
    batch, monitor, sizes = build_batch(stream), create_monitor(**OPTIONS), []
    for start in range(0, len(batch), 4096):
        monitor.observe(batch[start : start + 4096])
        monitor.drain_statuses()
        sizes.append(len(pack_state(monitor.snapshot())))
    assert sizes[-1] < 1.25 * sizes[2]


def test_patterns_may_change_across_a_restart():
    batch, first = (
        build_batch(generate_news(4000, retail_probability=make_step(3000))),
        create_monitor(watch=("sport*",)),
    )
    first.observe(batch[:2900])
    first.drain_statuses()
    second = create_monitor(ignore=("music*",))
    second.restore(unpack_state(pack_state(first.snapshot())))
    assert [finding.subject.concept for finding in select_opened(second.observe(batch[2900:]))] == ["Amazon"]
    assert "music 0" not in drain_statuses_by_concept(second)


def test_a_snapshot_of_a_newer_format_is_rejected():
    with pytest.raises(DriftwireError, match="format 99"):
        create_monitor().restore(create_monitor().snapshot() | {"format": 99})
