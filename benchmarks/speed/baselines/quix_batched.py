"""Quix Streams' consumer with manual batching: a margin histogram per model, with snapshots but no recovery."""

import time
from collections import defaultdict

import numpy as np

from benchmarks.speed.baselines.common import decode_prediction, parse_arguments
from benchmarks.speed.baselines.quix import create_application

MAX_MODELS = 5000  # as in the largest scenario
BIN_COUNT = 32
BINS_PER_MARGIN_UNIT = 4
BATCH_SIZE = 500  # chosen by hand: small batches stay in the CPU cache
SNAPSHOT_INTERVAL_SECONDS = 5  # the default commit interval of a Quix dataframe

broker, group_id, topic, progress = parse_arguments()
model_indices = defaultdict(lambda: len(model_indices))
histograms = np.zeros((MAX_MODELS, BIN_COUNT), np.int32)
# By default librdkafka stops fetching for a second whenever its queue is full.
app = create_application(broker, group_id, consumer_extra_config={"fetch.queue.backoff.ms": 10})

with app.get_consumer(auto_commit_enable=False) as consumer, app.get_producer() as producer:
    consumer.subscribe([topic])
    last_snapshot_time = time.monotonic()
    while True:
        batch = [decode_prediction(message.value()) for message in consumer.consume(BATCH_SIZE, timeout=0.1)]
        if not batch:
            continue
        margins = np.abs([prediction.margin for prediction in batch])
        bin_indices = np.minimum(margins * BINS_PER_MARGIN_UNIT, BIN_COUNT - 1).astype(int)
        np.add.at(histograms, ([model_indices[prediction.model] for prediction in batch], bin_indices), np.int32(1))
        progress[0] += len(batch)
        if time.monotonic() > last_snapshot_time + SNAPSHOT_INTERVAL_SECONDS:
            producer.produce(f"{group_id}.snapshots", histograms[: len(model_indices)].tobytes())
            producer.flush()
            positions = consumer.position(consumer.assignment())
            consumer.commit(offsets=[position for position in positions if position.offset >= 0])
            last_snapshot_time = time.monotonic()
