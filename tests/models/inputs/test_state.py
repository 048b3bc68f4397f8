from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from driftwire.models.runtime.state import pack_state, unpack_state
from tests.models.inputs.streams import (
    NEW_TOPIC,
    collect_findings,
    create_batch,
    create_monitor,
    draw_topics,
    generate_embeddings,
    generate_texts,
    get_topic_words,
    list_openings,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_results_do_not_depend_on_batches_snapshots_or_shards(rng):
    count = 12_000
    topics = draw_topics(rng, count, 3000, 7000, 0.1)
    texts = generate_texts(rng, topics)
    texts[8000:11_000] = [text.upper() for text in texts[8000:11_000]]
    models, labels = rng.choice(["a", "b"], count), np.where(rng.random(count) < 0.3, "1", None)
    batch = create_batch(
        texts, generate_embeddings(rng, topics, 32), model=models, margin=rng.normal(1, 1, count), label=labels
    )
    expected = create_monitor(store_excerpts=True).observe(batch)

    monitor, findings, rows = create_monitor(store_excerpts=True), [], []
    boundaries = [0, 1, 2, *sorted(rng.integers(3, count, 25)), count]
    for start, end in pairwise(boundaries):
        results = monitor.observe(batch[start:end])
        findings, rows = findings + results.findings, rows + results.rows
        source, monitor = monitor, create_monitor(store_excerpts=True)
        if start % 2:
            monitor.restore(unpack_state(pack_state(source.snapshot())))
        else:
            monitor.copy_keys(source, {"a", "b"})
    assert len(list_openings(findings)) >= 4
    assert findings == expected.findings
    assert sorted(rows, key=lambda row: row[:3]) == sorted(expected.rows, key=lambda row: row[:3])
    alone = collect_findings(batch.filter(pa.array(models == "a")), store_excerpts=True)
    assert alone == [finding for finding in findings if finding.subject.model == "a"]


@pytest.mark.parametrize("store_excerpts", [False, True])
def test_only_terms_of_many_different_texts_are_stored_or_shown(rng, store_excerpts):
    topics = draw_topics(rng, 3000, 1500, 3000, 0.1)
    texts = generate_texts(rng, topics)
    for index in np.flatnonzero(topics == NEW_TOPIC):
        texts[index] = f"4111111111111111 alice@example.org intranet.corp/payroll 555 0199 {texts[index]}"
    texts[1600:1900:10] = ["My name is Rumpelstiltskin and this is my complaint"] * 30
    texts[2900:2903] = [f"Zanzibar {text}" for text in texts[2900:2903]]
    monitor = create_monitor(store_excerpts=store_excerpts)
    results = monitor.observe(create_batch(texts))
    stored = (pack_state(monitor.snapshot()) + repr(results).encode()).lower()
    assert get_topic_words(NEW_TOPIC)[0].encode() in stored
    for secret in (b"41111111", b"alice", b"intranet", b"payroll", b"555 0199", b"rumpelstiltskin", b"zanzibar"):
        assert (secret in stored) == store_excerpts
    assert ("excerpt" in results.findings[-1].explanation["examples"][0]) == store_excerpts


def test_accept_makes_the_present_the_reference(rng):
    texts = generate_texts(rng, draw_topics(rng, 6000, 1500, 4000, 0.1))
    batch, monitor = create_batch(texts), create_monitor()
    monitor.accept(monitor.observe(batch[:2000]).findings[0].subject)
    assert not monitor.observe(batch[2000:4000]).findings
    assert monitor.observe(batch[4000:]).findings[0].explanation["change"] == "vanished_topic"


def test_a_reference_replaces_the_warm_up(rng):
    reference = create_batch(generate_texts(rng, draw_topics(rng, 1000)))
    live = create_batch(generate_texts(rng, draw_topics(rng, 100, 0, 100, 0.5)), start=0, version=["v2"] * 100)
    monitor = create_monitor(reference)
    assert int(monitor.observe(live).findings[0].trigger_id) < 50
    assert [(status.records, status.needed) for status in monitor.drain_statuses()] == [(100, 0)]
    assert not collect_findings(live)


def test_a_repeated_id_counts_once(rng):
    batch, monitor = create_batch(generate_texts(rng, draw_topics(rng, 300))), create_monitor()
    monitor.observe(batch)
    assert monitor.observe(batch).counts["duplicate"] == 300
    assert monitor.drain_statuses()[0].records == 300


def test_state_follows_the_input_and_is_bounded(rng):
    monitor = create_monitor(store_excerpts=True)

    def measure_state():
        return len(pack_state(monitor.snapshot()))

    empty_size = measure_state()
    monitor.observe(create_batch(margin=[1.0] * 100, label=["1"] * 100))
    assert measure_state() == empty_size
    monitor.observe(create_batch(["A first text"] * 10))
    assert measure_state() < 40_000
    texts = generate_texts(rng, draw_topics(rng, 5000))
    long_texts = [" ".join(rng.choice(texts[:500], 30).tolist()) for _ in range(1500)]
    monitor.observe(create_batch(texts * 4 + long_texts, generate_embeddings(rng, draw_topics(rng, 21_500), 16), 10))
    assert measure_state() < 3_500_000


def test_arbitrary_characters_raise_nothing(rng):
    alphabet = [*"aZ09 .@/<>&;#'’?\\u\0\n", "é", "Ã", "©", "中", "ก", "я", "😀", "\ufffd", "\uffff"]
    texts = ["".join(rng.choice(np.array(alphabet, object), rng.integers(0, 1 + index // 50))) for index in range(3000)]
    monitor = create_monitor(false_alarm_every="50")
    results = monitor.observe(create_batch([*texts, "中" * 8192, "a b " * 2048]))
    assert len(results.rows) == 12 and results.findings


def test_an_id_from_another_source_is_no_repeat(rng):
    batch, monitor = create_batch(generate_texts(rng, draw_topics(rng, 300))), create_monitor()
    for source_key in (1, 2, 2):
        source_keys = pa.repeat(pa.scalar(source_key, pa.uint32()), len(batch))
        monitor.observe(batch.append_column("source_key", source_keys))
    assert monitor.drain_statuses()[0].records == 600
