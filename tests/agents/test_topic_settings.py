import json

import pytest

from driftwire.agents.kafka.topic_decoder import build_topic_decoders
from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.settings import load_settings
from driftwire.agents.worker.group_protocol import build_protocol_name, list_differences
from driftwire.agents.worker.shard_factory import ShardFactory
from driftwire.models.decoding.raw import Envelope
from driftwire.models.errors import DriftwireError
from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.runtime.state import pack_state, unpack_state
from driftwire.models.stream.keys import ShardKeys
from driftwire.models.stream.messages import EndOffsetMarker, SourcePartition, Tick
from driftwire.models.times import HOUR, MINUTE, SECOND
from tests.agents.command_line import get_error_message, get_json_output
from tests.models.stream.simulation import partition_records
from tests.streams import START, make_predictions, write_lines

RANKER_TABLE = {
    "model": "ranker",
    "fields": {"scores": "result"},
    "score_scale": "logits",
    "classes": ["skip", "click"],
}


def load_with_topics(topics, **keywords):
    return load_settings({"DRIFTWIRE_PREDICTIONS_TOPIC": "a, b,c"}, {"topics": topics} | keywords)


def test_each_topic_is_decoded_with_its_own_settings():
    decoders = build_topic_decoders(load_with_topics({"b": RANKER_TABLE}, model="general"), None)
    value, envelope = json.dumps({"result": [0.25, 0.75], "margin": None, "predicted": None}), Envelope("o", 0, ())
    results = {name: decoders[name].decode_values([value.encode()], lambda _: envelope) for name in "abc"}
    [row] = results["b"].batch.to_pylist()
    assert (row["model"], row["margin"], row["predicted"]) == ("ranker", 0.5, "click")
    assert [len(result.rejections) for result in results.values()] == [1, 0, 1]


@pytest.mark.parametrize(
    ("topics", "message"),
    [
        ({"d": {"model": "m"}}, r"\[topics.d\] names no input topic"),
        ({"team": {"scores": {"model": "m"}}}, r'quote a topic name that has dots, like \[topics."team.scores"\]'),
        ({"a": {"broker": "x"}}, "DRIFTWIRE_BROKER is not a setting here"),
        ({"a": {"silence": "soon"}}, r"`silence` in \[topics.a\] is wrong"),
        ({"a": {"classes": ["x", "y"]}}, r"set `model` in \[topics.a\]"),
        ({"a": RANKER_TABLE, "b": RANKER_TABLE | {"classes": ["x", "y"]}}, "different `classes`"),
        (["a"], "one table per topic"),
    ],
)
def test_an_invalid_table_names_the_cause(topics, message):
    with pytest.raises(DriftwireError, match=message):
        load_with_topics(topics)


def test_monitor_settings_apply_to_the_normalized_model_name():
    settings = load_with_topics({"b": RANKER_TABLE | {"model": "cafe\u0301"}})
    assert list(settings.get_config(MARGIN_MONITOR).get_options("caf\u00e9").classes) == ["skip", "click"]


def test_workers_must_agree_on_the_tables():
    base_name = build_protocol_name(load_with_topics({"a": {"model": "m"}}))
    for settings, expected in [
        (load_with_topics({"a": {"model": "other"}}), "[topics]"),
        (load_with_topics({"a": {"model": "m"}}, models={"m": {"silence": "1h"}}), "[models]"),
    ]:
        assert expected in list_differences(base_name, build_protocol_name(settings))


def test_replay_reads_a_file_with_the_settings_of_its_topic(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "driftwire.toml").write_text('predictions_topic = ["a", "b"]\n[topics.b]\nmodel = "ranker"\n')
    arguments = (
        "replay",
        "--predictions",
        write_lines(tmp_path / "p.jsonl", [{"margin": 1}]),
        "--overwrite",
        "--out",
        "r",
    )
    assert "names no `model`" in get_error_message(*arguments)
    assert "--topic c names no input topic" in get_error_message(*arguments, "--topic", "c")
    assert get_json_output(*arguments, "--topic", "b")["records"] == 1


def test_silence_is_set_by_model_then_by_topic():
    topics = {"b": {"silence": "1h"}, "c": {"silence": "0"}}
    [spec] = [spec for spec in get_monitor_specs() if spec.key == "model"]
    factory = ShardFactory(spec, load_with_topics(topics, models={"b2": {"silence": "30m"}}))
    shard, end_offsets = factory.create_shard(ShardKeys(0, 1)), []
    for topic in "abc":
        source, records = (
            SourcePartition(0, 0, topic),
            make_predictions([1] * 10, f"{topic}1") + make_predictions([1] * 10, f"{topic}2"),
        )
        shard.apply_messages(partition_records(spec, 1, source, records, 0, 20)[0])
        end_offsets.append((source, 20))
    shard.apply_messages([Tick(START * SECOND, MINUTE), EndOffsetMarker(shard.next_offset, end_offsets, 0)])
    state, shard = pack_state(shard.snapshot()), factory.create_shard(ShardKeys(0, 1))
    shard.restore(unpack_state(state))

    minutes_by_model = {
        alert.data.model: minute
        for minute in range(120)
        for alert in shard.apply_messages([Tick(START * SECOND + HOUR + minute * MINUTE, MINUTE)]).alerts
    }
    assert minutes_by_model == {"a1": 15, "a2": 15, "b1": 60, "b2": 30}
