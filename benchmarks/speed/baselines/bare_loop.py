"""The lower bound on latency: consumes, and immediately produces an alert for each margin near zero."""

import asyncio

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from benchmarks.speed.baselines.common import decode_prediction, parse_arguments

ALERT_THRESHOLD = 0.1  # the latency scenario's smallest unshifted margin; about half of the shifted ones are below it


async def main(broker, group_id, topic, progress):
    consumer = AIOKafkaConsumer(topic, bootstrap_servers=broker, group_id=group_id, auto_offset_reset="earliest")
    async with consumer, AIOKafkaProducer(bootstrap_servers=broker, acks="all") as producer:
        while True:
            for batch in (await consumer.getmany(timeout_ms=1000)).values():
                for record in batch:
                    prediction = decode_prediction(record.value)
                    if abs(prediction.margin) < ALERT_THRESHOLD:
                        alert = {"data": {"model": prediction.model, "trigger_id": prediction.id}}
                        await producer.send(f"{group_id}.alerts", msgspec.json.encode(alert))
                progress[0] += len(batch)


asyncio.run(main(*parse_arguments()))
