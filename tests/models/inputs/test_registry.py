import numpy as np
import pyarrow as pa
import pytest

from driftwire.models.margins.monitor import MarginMonitor
from driftwire.models.margins.options import MarginOptions
from driftwire.models.runtime.state import pack_state, unpack_state
from driftwire.models.times import DAY, MINUTE
from tests.models.inputs.streams import collect_findings, create_batch, create_monitor, draw_topics, generate_texts


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_idle_versions_and_models_are_evicted_and_their_incidents_resolved(rng):
    texts = generate_texts(rng, draw_topics(rng, 3000, 900, 1000, 1))
    monitor = create_monitor(max_versions=2, max_models=1)
    results = monitor.observe(create_batch(texts, version=["a"] * 1000 + ["b"] * 500 + ["c"] * 1500))
    assert results.counts == {"too_many_versions": 501}
    assert (results.findings[-1].change, results.findings[-1].trigger_id) == ("resolved", "2001")
    assert monitor.observe(create_batch(["x"], model="other")).counts == {"too_many_models": 1}
    assert not monitor.observe(create_batch(["x"], model="other", start=8, time_step=DAY)).counts
    assert monitor.get_record_counts() == {"other": 1}


def test_a_real_model_loses_nothing_to_one_off_names(rng):
    models = np.array([f"name{index}" for index in range(1400)])
    is_real = (np.arange(1400) >= 100) & (np.arange(1400) % 4 > 0)
    models[is_real] = "real"
    batch = create_batch(generate_texts(rng, draw_topics(rng, 1400, 1000, 1400, 0.5)), model=models)
    monitor = create_monitor(max_models=50)
    results = monitor.observe(batch)
    assert results.findings and results.findings == collect_findings(batch.filter(pa.array(is_real)))
    assert monitor.get_record_counts()["real"] == is_real.sum()
    assert {(loss.cause, loss.key == "real") for loss in results.losses} == {("evicted", False)}


def test_a_version_for_each_record_is_pooled_as_the_margin_monitor_pools_it(rng):
    versions = [f"build{index}" if index < 1000 or index % 2 else "stable" for index in range(1200)]
    batch = create_batch(
        generate_texts(rng, draw_topics(rng, 1200, 700, 1200, 0.5)), version=versions, margin=rng.normal(size=1200)
    )
    monitor, margin_monitor = create_monitor(max_versions=3), MarginMonitor(MarginOptions(max_versions=3))
    results = monitor.observe(batch)
    assert results.findings[0].subject.version == "(other)"
    assert results.losses == margin_monitor.observe(batch).losses
    counts, expected = (
        {row.version: row.records for row in each.drain_statuses()} for each in (monitor, margin_monitor)
    )
    assert counts == expected and counts["stable"] == 91


def test_versions_late_records_and_labels_do_not_depend_on_batch_lengths(rng):
    count = 3000
    numbers, is_label = np.arange(count), rng.random(count) < 0.1
    versions = np.where((numbers < 1500) & (rng.random(count) < 0.4), "old", "new")
    texts = np.where(is_label, None, generate_texts(rng, draw_topics(rng, count)))
    batch = create_batch(texts, time_step=MINUTE, version=versions, label=np.where(is_label, "1", None))
    times = batch["time"].to_numpy() - 5 * MINUTE * (rng.random(count) < 0.05)
    batch = batch.set_column(0, "time", pa.array(times))

    def process_batches(length):
        monitor = create_monitor(retire_after="10h")
        results = [monitor.observe(batch.slice(start, length)) for start in range(0, count, length)]
        state = unpack_state(pack_state(monitor.snapshot()))["models"]["m"]
        usage = {name: version["usage"] for name, version in state["versions"].items()}
        rows = sorted(repr(row) for each in results for row in each.rows)
        return sum(each.counts["late"] for each in results), state["record_count"], usage, rows

    late_count, record_count, usage, _ = expected = process_batches(50)
    assert late_count > 100 and record_count == count - is_label.sum() and list(usage) == ["new"]
    assert process_batches(300) == expected
