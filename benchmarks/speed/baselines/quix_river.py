"""Quix Streams' stateful dataframe, with River's ADWIN for each model in durable state."""

import pickle

from quixstreams.state.rocksdb import RocksDBOptions
from river.drift import ADWIN

from benchmarks.speed.baselines.common import decode_prediction, parse_arguments
from benchmarks.speed.baselines.quix import MsgspecDeserializer, create_application

broker, group_id, topic, progress = parse_arguments()


def detect_drift(prediction, state):
    """`state` is scoped to the message key, which is the model."""
    detector = state.get("adwin") or ADWIN()
    detector.update(abs(prediction.margin))
    state.set("adwin", detector)
    progress[0] += 1
    return detector.drift_detected


app = create_application(broker, group_id, rocksdb_options=RocksDBOptions(dumps=pickle.dumps, loads=pickle.loads))
frame = app.dataframe(app.topic(topic, value_deserializer=MsgspecDeserializer(decode_prediction)))
frame = frame.filter(detect_drift, stateful=True).apply(lambda prediction: {"model": prediction.model})
frame.to_topic(app.topic(f"{group_id}.alerts"))
app.run()
