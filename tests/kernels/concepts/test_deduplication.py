import pyarrow as pa

from driftwire.models.concepts.deduplication import DUPLICATE, DUPLICATE_WITH_OTHER_TAGS, UNIQUE, classify_documents
from driftwire.models.runtime.recent_ids import RecentIds


def classify_ids(recent_ids, corpus_index, ids, tag_lists=None):
    columns = {"id": list(ids), "concepts": tag_lists or [["tag"]] * len(ids), "source_key": pa.nulls(len(ids))}
    batch = pa.record_batch(columns)
    return classify_documents(recent_ids, corpus_index, batch).tolist()


def test_a_duplicate_s_tags_are_compared_in_any_order():
    classes = classify_ids(RecentIds(10), 0, "aaa", [["x", "y"], ["y", "x"], ["x"]])
    assert classes == [UNIQUE, DUPLICATE, DUPLICATE_WITH_OTHER_TAGS]


def test_an_id_expires_after_the_horizon_of_its_own_corpus():
    recent_ids = RecentIds(3)
    assert classify_ids(recent_ids, 0, "abc") == [UNIQUE] * 3
    assert classify_ids(recent_ids, 1, "abcdef") == [UNIQUE] * 6
    assert classify_ids(recent_ids, 0, "ada") == [DUPLICATE, UNIQUE, UNIQUE]
