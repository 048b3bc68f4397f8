"""An unexpected exception while one record is decoded rejects that record alone."""

import pyarrow as pa
import pytest

import driftwire
from driftwire.models.decoding.readers.predictions import PredictionReader
from tests.streams import make_predictions


@pytest.mark.parametrize("convert", [list, pa.Table.from_pylist], ids=["values", "table"])
def test_replay_rejects_only_the_records_that_raise(convert, monkeypatch):
    complete_record = PredictionReader.complete_record

    def complete_or_raise(reader, record, context):
        if record.model == "faulty":
            raise KeyError("\ud800")
        return complete_record(reader, record, context)

    monkeypatch.setattr(PredictionReader, "complete_record", complete_or_raise)
    records = [record | {"logits": None} for record in make_predictions([1.0] * 100)]
    for index in (0, 37, 38, 99):
        records[index] |= {"model": "faulty", "margin": None, "logits": [[1.0, 2.0], [3.0, 1.0]]}
    records[50]["timestamp"] = 10**10
    rejected = driftwire.replay(predictions=convert(records)).rejected.to_pylist()
    codes = {0: "internal", 37: "internal", 38: "internal", 50: "future", 99: "internal"}
    assert [(row["origin"], row["code"]) for row in rejected] == [(f"predictions[{i}]", c) for i, c in codes.items()]
    assert "KeyError" in rejected[0]["reason"]
