"""The worker's records in Kafka keep the field names with which earlier releases wrote them."""

import json

import msgspec
import pytest

from driftwire.agents.worker.checkpoints import Manifest
from driftwire.agents.worker.identity import Identity


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (
            Manifest(next_offset=7, chunk_keys=["0/7/1-ab/0"], uncompressed_size=90),
            {"next": 7, "pieces": ["0/7/1-ab/0"], "size": 90, "stored_offset": 0, "layout_id": ""},
        ),
        (
            Identity(group_uuid="g", database_uuid="d", pinned_settings={"shards": 4}),
            {"group": "g", "database": "d", "pinned": {"shards": 4}, "layout_id": ""},
        ),
    ],
)
def test_a_record_is_encoded_with_its_stored_field_names(record, expected):
    assert json.loads(msgspec.json.encode(record)) == expected
