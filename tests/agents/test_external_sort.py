import numpy as np
import pyarrow as pa
import pytest

from driftwire.agents.batch import external_sort

BATCH_LENGTH, BATCH_COUNT = 50, 120


@pytest.mark.parametrize("time_count", [1, 200, 10**9])
def test_the_sort_is_stable_and_its_batches_are_bounded(time_count, monkeypatch):
    monkeypatch.setattr(external_sort, "MAX_RELEASE_BYTES", 20_000)
    rng, sorter, expected = np.random.default_rng(0), external_sort.ExternalSorter(), []
    for batch_index in range(BATCH_COUNT):
        stream_index, times = batch_index % 2, rng.integers(time_count, size=BATCH_LENGTH).tolist()
        texts = [f"{batch_index}/{index}" for index in range(BATCH_LENGTH)]
        sorter.add(stream_index, pa.record_batch({"time": times, "text": texts}))
        expected += [(time, stream_index, text) for time, text in zip(times, texts, strict=True)]
    batches = list(sorter.drain())
    expected.sort(key=lambda row: row[:2])
    assert [text for batch in batches for text in batch["text"].to_pylist()] == [text for *_, text in expected]
    assert max(batch.nbytes for batch in batches) < 25_000
