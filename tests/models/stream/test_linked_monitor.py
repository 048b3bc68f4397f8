from itertools import pairwise
from random import Random

import pytest

from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.runtime.state import pack_state, unpack_state
from driftwire.models.stream.messages import Tick
from driftwire.models.times import HOUR
from tests.models.stream.simulation import collect_results, create_shard, decode_records
from tests.streams import START
from tests.text_streams import generate_text_predictions

COUNT, ONSET = 4200, 3000
CHANGE = range(ONSET, COUNT)


def build_batch(records):
    return MARGIN_MONITOR.conform_batch(decode_records("predictions", records).batch)


def process_in_slices(batch, boundaries):
    """Restore the shard from a snapshot after each slice."""
    shard, outputs = create_shard(MARGIN_MONITOR), []
    for start, end in pairwise([0, *boundaries, len(batch)]):
        outputs += shard.pipeline.replay([batch.slice(start, end - start)])
        state, shard = pack_state(shard.snapshot()), create_shard(MARGIN_MONITOR)
        shard.restore(unpack_state(state))
    return collect_results(outputs)


@pytest.mark.parametrize("share", [0.15, 1])
def test_one_change_of_input_and_output_pages_once_for_any_batches(share):
    """All times after the onset are equal, so only the records' order can order the findings."""
    records = generate_text_predictions(0, COUNT, topic=CHANGE, low_confidence=CHANGE, share=share)
    for record in records[ONSET:]:
        record["timestamp"] = START + 60 * (ONSET + 100)
    chat_records = [record | {"model": "chat", "margin": None} for record in records]
    batch = build_batch([record for pair in zip(chat_records, records, strict=True) for record in pair])
    rows, alerts = process_in_slices(batch, [])
    boundaries = sorted(Random(0).sample(range(2 * ONSET, 2 * ONSET + 600), 8))
    assert process_in_slices(batch, boundaries) == (rows, alerts)

    events = [alert.data for alert in alerts.values() if alert.data.model == "router"]
    latest = {event.kind: event for event in events}
    assert latest.keys() == {"input", "margin"}
    assert latest["margin"].cause == latest["input"].incident
    assert len({event.incident for event in events if event.severity != "info"}) == 1
    assert {alert.data.kind for alert in alerts.values() if alert.data.model == "chat"} == {"input"}


def test_a_model_that_sends_only_text_is_watched_for_silence():
    shard = create_shard(MARGIN_MONITOR)
    shard.pipeline.process_batch(build_batch([{"model": "chat", "text": "hello"}] * 10))
    [alert] = shard.apply_messages([Tick(START * 10**6 + hour * HOUR, HOUR) for hour in range(2)]).alerts
    assert (alert.data.kind, alert.data.model) == ("feed", "chat")
